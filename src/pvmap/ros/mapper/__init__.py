"""The parts of the mapper's node: what comes in, where it is placed, and the open map."""
