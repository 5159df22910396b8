"""The separate things in a map: how they are described, kept up to date and approached."""
