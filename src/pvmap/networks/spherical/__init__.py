"""The spherical interpolated convolutional network of Wang et al., for point clouds."""
