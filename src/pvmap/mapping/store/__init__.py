"""The map on disk: map.db, its records, and the folder around it."""
