"""The semantic voxel map: Bayesian label fusion, its storage, and the layers derived from it."""
