"""Dense semantic mapping from an RGB-D camera."""
