"""RGB-D SLAM, which estimates the camera's pose. Start reading at `system.Slam.track`."""
