"""The voxel map: Bayesian label fusion and export."""
