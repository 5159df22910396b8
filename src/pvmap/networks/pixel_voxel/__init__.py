"""The Pixel-Voxel network of Zhao et al., for RGB-D frames, and its runtimes."""
