"""The separate things in a map: how they are found, described and approached."""
