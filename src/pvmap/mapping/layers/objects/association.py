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
    new_boxes, old_boxes = _bounds(fresh), _bounds(old)
    rows, columns = _overlapping(new_boxes, old_boxes)
    (low, high), (old_low, old_high) = new_boxes[:, rows], old_boxes[:, columns]
    shared = (np.minimum(high, old_high) - np.maximum(low, old_low)).prod(axis=-1)
    new_m3, old_m3 = (high - low).prod(axis=-1), (old_high - old_low).prod(axis=-1)
    ious = shared / (new_m3 + old_m3 - shared)
    is_alike = np.take([t.label for t in fresh], rows) == np.take([t.label for t in old], columns)
    is_match = is_alike & (shared > MIN_SHARED * np.minimum(new_m3, old_m3)) | (ious > MIN_IOU)
    pairs = np.column_stack([rows, columns, shared > PART_OF * old_m3])[is_match]
    best_first = pairs[np.argsort(-ious[is_match], kind="stable")].tolist()
    left = dict(enumerate(old))
    for new, earlier, _ in best_first:
        if not found[new] and earlier in left:
            found[new].append(left.pop(earlier))
    for new, earlier, is_part in best_first:
        if earlier in left and is_part:
            found[new].append(left.pop(earlier))
    return found


def succeeding(thing: MapObject, earlier: Sequence[MapObject]) -> MapObject:
    """Returns the thing with the id of its first predecessor, and the history of them all."""
    first, *others = earlier
    merged = {*(t.id for t in others), *(id for t in earlier for id in t.merged_ids)}
    stamps_ns = (t.first_seen_ns for t in (*earlier, thing) if t.first_seen_ns is not None)
    history = {"merged_ids": tuple(sorted(merged)), "first_seen_ns": min(stamps_ns)}
    return thing.model_copy(update={"id": first.id, **history})


def _overlapping(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns the indices of the pairs that overlap. A whole map has too many to test at once."""
    pairs = [
        (row, column)
        for row, (low, high) in enumerate(boxes.swapaxes(0, 1))
        for column in np.flatnonzero(((low < others[1]) & (high > others[0])).all(axis=1))
    ]
    return np.array(pairs, int).reshape(-1, 2).T


def _bounds(things: Sequence[MapObject]) -> np.ndarray:
    slack = np.array([[-SLACK_M], [SLACK_M]])
    return np.stack([thing.corners + slack for thing in things], axis=1)
