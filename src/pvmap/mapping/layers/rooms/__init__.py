"""The rooms of a map: how storeys are divided, how rooms are named, and what is where."""
