"""Data sets, loss, recipes and metrics."""
