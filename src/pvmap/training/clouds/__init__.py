"""Training the spherical network."""
