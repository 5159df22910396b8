"""TF's frames, as a table of each one's parent."""

from collections.abc import Mapping


def lineage(parents: Mapping[str, str], frame: str) -> list[str]:
    """The frame and its ancestors, up to the root or until they repeat."""
    frames = [frame]
    while (parent := parents.get(frames[-1])) is not None and parent not in frames:
        frames.append(parent)
    return frames
