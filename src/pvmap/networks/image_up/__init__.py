"""Finding which way is up in camera images, and turning them upright."""
