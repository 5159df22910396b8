"""The Pixel-Voxel network and its inference."""
