"""Plumbing that any part may use: files, threads, signals, progress and compilation."""
