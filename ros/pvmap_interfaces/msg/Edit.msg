# An edit of the map.

uint32 number  # by which it can be undone
string text    # what it does
string state   # "applied", "waiting" for the mapper, or "no such object" any more
