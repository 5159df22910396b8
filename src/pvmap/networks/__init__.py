"""The neural networks that label frames and point clouds or find which way is up."""
