"""A small network that finds a point cloud's up direction and unit of length."""
