"""Voxels in memory, and the compiled kernels that update them."""
