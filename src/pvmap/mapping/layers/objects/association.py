"""Matches the objects of a search with those that were there before, so that ids last."""

from collections.abc import Sequence

import numpy as np

from pvmap.mapping.layers.objects.records import MapObject

SLACK_M = 0.05  # around each box, so that flat things have a volume
MIN_SHARED = 0.3  # of the smaller box, between objects of one class
MIN_IOU = 0.5  # between objects of different classes
PART_OF = 0.7  # of an old box that lies in a new one, for it to have merged into that


def predecessors(fresh: Sequence[MapObject], old: Sequence[MapObject]) -> list[list[MapObject]]:
    """Returns for each new object the old one whose id it takes, and any that have merged into it.

    Pairs are matched greedily by their boxes' intersection over union. One whose class has changed
    must be in much the same place, as a thing that is put on a table is inside the table's box.
    """
    found: list[list[MapObject]] = [[] for _ in fresh]
    if not (fresh and old):
        return found
    (low, high), (old_low, old_high) = _bounds(fresh)[:, :, None], _bounds(old)
    shared = (np.minimum(high, old_high) - np.maximum(low, old_low)).clip(0).prod(axis=-1)
    new_m3, old_m3 = (high - low).prod(axis=-1), (old_high - old_low).prod(axis=-1)
    ious = shared / (new_m3 + old_m3 - shared)
    is_alike = np.equal.outer([t.label for t in fresh], [t.label for t in old])
    is_match = is_alike & (shared > MIN_SHARED * np.minimum(new_m3, old_m3)) | (ious > MIN_IOU)
    pairs = np.argwhere(is_match)[np.argsort(-ious[is_match], kind="stable")].tolist()
    left = dict(enumerate(old))
    for new, earlier in pairs:
        if not found[new] and earlier in left:
            found[new].append(left.pop(earlier))
    for new, earlier in pairs:
        if earlier in left and shared[new, earlier] > PART_OF * old_m3[earlier]:
            found[new].append(left.pop(earlier))
    return found


def succeeding(thing: MapObject, earlier: Sequence[MapObject]) -> MapObject:
    """Returns the thing with the id of its first predecessor, and the history of them all."""
    first, *others = earlier
    merged = {*(t.id for t in others), *(id for t in earlier for id in t.merged_ids)}
    stamps_ns = (t.first_seen_ns for t in (*earlier, thing) if t.first_seen_ns is not None)
    history = {"merged_ids": tuple(sorted(merged)), "first_seen_ns": min(stamps_ns)}
    return thing.model_copy(update={"id": first.id, **history})


def _bounds(things: Sequence[MapObject]) -> np.ndarray:
    slack = np.array([[-SLACK_M], [SLACK_M]])
    return np.stack([thing.corners + slack for thing in things], axis=1)
