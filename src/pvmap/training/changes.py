"""What fine-tuning changed, in figures that stay fair when the masks are the old model's own."""

from typing import Any

import numpy as np

from pvmap.semantics.classes import UNKNOWN, ClassTable
from pvmap.training.fine_tuning import is_new
from pvmap.training.loss import UNLABELLED
from pvmap.training.validation import Predictions


def changes(
    before: Predictions, after: Predictions, old: ClassTable, classes: ClassTable
) -> dict[str, Any]:
    """Scores the new model on each new class, on the corrected points, and on all other points.

    Each part has its `share` of the points and a `score`, in per cent, or None if it is empty. The
    score is the IoU for a new class, and the accuracy for the others. An unlabelled point counts as
    having the old model's label, so a new class that spills over it is seen.
    """
    old_best, _ = _best_channels(before)
    best, targets = _best_channels(after)
    was, now = old.translation_to(classes)[old.ids[old_best]], classes.ids[best]
    wanted = np.where(targets == UNLABELLED, was, classes.ids[targets])
    new_ids = classes.ids[is_new(classes, old)]

    def part(points: np.ndarray, also_scored: np.ndarray | bool = False) -> dict[str, float] | None:
        if not points.any():
            return None
        right = (now == wanted)[points | also_scored]
        return {"share": 100 * float(points.mean()), "score": 100 * float(right.mean())}

    return {
        "new classes": {classes.names[id]: part(wanted == id, now == id) for id in new_ids},
        "corrected": part((wanted != was) & ~np.isin(wanted, new_ids)),
        "uncorrected": part((wanted == was) & (wanted != UNKNOWN)),
    }


def _best_channels(predicted: Predictions) -> np.ndarray:
    """Returns the predicted and the true channels of all examples, stacked along axis 0."""
    return np.stack([(s.argmax(dim=-1).numpy(), t.numpy()) for s, t in predicted], axis=1)
