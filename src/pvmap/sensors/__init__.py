"""From raw camera output to registered frames: lenses, pairing and masks."""
