# One run that has added to the map.

uint32 number
string recording  # its name, if the run played one
string started    # as in ISO 8601, if it is known
uint32 keyframes
bool dropped
