"""The nodes. Each is a thin wrapper of one stage."""
