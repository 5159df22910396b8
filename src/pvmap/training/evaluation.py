"""Scoring a model as it is deployed: the real segmenter, at the labels' own size."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import numpy as np

from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.semantics.classes import ClassTable, nyu40
from pvmap.training.metrics import ConfusionMatrix, near_boundaries
from pvmap.training.missing_classes import MissingClasses


class Evaluation:
    """Accumulates predictions against the ground truth, and reports the metrics.

    Classes are matched by name, and predicting one that the truth's table lacks counts as a miss.
    """

    def __init__(self, predicted_classes: ClassTable, true_classes: ClassTable) -> None:
        self._translation = predicted_classes.translation_to(true_classes)
        if not self._translation.any():
            raise InputError("The model and the labels have no class name in common.")
        self._missing = MissingClasses(predicted_classes, true_classes)
        as_nyu = true_classes.translation_to(nyu40())[true_classes.ids]
        if as_nyu.tolist() == true_classes.ids.tolist() == nyu40().ids.tolist():
            true_classes = nyu40()  # however it is spelt, so that the 37 and 13 are scored too
        self._all, self._boundary = ConfusionMatrix(true_classes), ConfusionMatrix(true_classes)

    def add(self, truth: np.ndarray, labels: np.ndarray, confidence: np.ndarray) -> None:
        self._all.add(truth, self._translation[labels], confidence)
        self._missing.add(truth)
        if truth.ndim == 2:  # a cloud's points have no neighbouring pixels
            self._boundary.add(near_boundaries(truth), self._translation[labels], confidence)

    def report(self) -> dict[str, Any]:
        """Returns the calibration error, the missing classes and the scores of each class set."""
        if not self._all:
            raise InputError("There is no labelled pixel to score.")
        boundary = self._boundary.scores_by_class_set() if self._boundary else {}
        return {
            "calibration_error": self._all.calibration_error,
            "missing_classes": self._missing.report(),
            "classes": {
                name: asdict(scores)
                | {"boundary_iou": boundary[name].mean_iou if name in boundary else None}
                for name, scores in self._all.scores_by_class_set().items()
            },
        }


def evaluate(
    segmenter: Segmenter, frames: Iterable[tuple[Frame, np.ndarray]], classes: ClassTable
) -> dict[str, Any]:
    """Segments each (frame, labels) pair, and returns the report of the scores over all."""
    evaluation = Evaluation(segmenter.classes, classes)
    for frame, truth in frames:
        evaluation.add(truth, *segmenter.segment(frame).label_image())
    return evaluation.report()
