"""Groups of topics that a node publishes together."""
