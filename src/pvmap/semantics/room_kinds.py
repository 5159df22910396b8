"""The kinds of room that pvmap tells apart."""

# The ten commonest in NYUv2. Keyframes store probabilities in this order.
ROOM_KINDS = (
    "bedroom", "kitchen", "living room", "bathroom", "dining room", "office", "home office",
    "classroom", "bookstore", "playroom",
)  # fmt: skip

# What people also call some kinds.
ROOM_SYNONYMS = {
    "hall": "corridor",
    "hallway": "corridor",
    "lounge": "living room",
    "sitting room": "living room",
    "study": "office",
}
