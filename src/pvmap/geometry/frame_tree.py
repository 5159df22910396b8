"""The TF tree, given as a mapping from each frame to its parent."""

from collections.abc import Mapping


def ancestry(parents: Mapping[str, str], frame: str) -> list[str]:
    """Returns the frame and its ancestors, up to the root or until they repeat."""
    frames = [frame]
    while (parent := parents.get(frames[-1])) is not None and parent not in frames:
        frames.append(parent)
    return frames
