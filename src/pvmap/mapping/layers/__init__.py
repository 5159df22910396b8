"""What is derived from the voxels: the occupancy grid and the objects."""
