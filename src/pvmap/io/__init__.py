"""File formats: images, calibration, pose lists and point clouds."""
