"""A small network that tells which way is up in a cloud, and what its unit is."""
