"""The kinds of room that pvmap tells apart."""

# The ten commonest in NYUv2. Keyframes store probabilities in this order.
ROOM_KINDS = (
    "bedroom", "kitchen", "living room", "bathroom", "dining room", "office", "home office",
    "classroom", "bookstore", "playroom",
)  # fmt: skip
