"""What is derived from the voxels: the occupancy grids, the overview and the objects."""
