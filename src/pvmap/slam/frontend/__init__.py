"""The SLAM front end, which tracks the camera by aligning each frame to the anchors near it."""
