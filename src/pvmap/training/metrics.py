"""Pixel accuracy, mean accuracy and mean IoU (Zhao et al., section 4.3), and calibration error."""

from dataclasses import dataclass

import cv2
import numpy as np

from pvmap.semantics.classes import SUN_RGBD_CLASSES, UNKNOWN, ClassTable, nyu13_groups, nyu40

CALIBRATION_BINS = 15
BOUNDARY_REACH = 1 / 160  # of the image's width: 4 pixels at 640


@dataclass(frozen=True)
class Scores:
    """Segmentation metrics in per cent. Means are over the classes that occur in the truth."""

    pixel_accuracy: float
    mean_accuracy: float
    mean_iou: float
    accuracy: dict[str, float]
    iou: dict[str, float]


def near_boundaries(truth: np.ndarray) -> np.ndarray:
    """Returns the labels, with all pixels unlabelled except those near where two classes meet."""
    side = 2 * max(round(BOUNDARY_REACH * truth.shape[1]), 1) + 1
    window = np.ones((side, side), np.uint8)
    # Subtracting 1 wraps the unlabelled 0 round, so that it is neither highest nor lowest.
    lowest = cv2.erode(truth - np.uint8(1), window) + np.uint8(1)
    highest = cv2.dilate(truth, window)
    return truth * (lowest != highest)


class ConfusionMatrix:
    """Counts predicted class ids against true ones, where the truth is known."""

    def __init__(self, classes: ClassTable) -> None:
        self.classes = classes
        self._confusion = np.zeros((256, 256), np.int64)  # by true id, then by predicted id
        self._overconfidence = np.zeros(CALIBRATION_BINS)

    def __bool__(self) -> bool:
        return bool(self._confusion.any())

    def add(self, truth: np.ndarray, labels: np.ndarray, confidence: np.ndarray) -> None:
        known = truth != UNKNOWN
        truth, labels, confidence = truth[known], labels[known], confidence[known]
        pairs = truth.astype(np.intp) * 256 + labels
        self._confusion += np.bincount(pairs, minlength=256 * 256).reshape(256, 256)
        bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        self._overconfidence += np.bincount(bins, confidence - (truth == labels), CALIBRATION_BINS)

    @property
    def calibration_error(self) -> float:
        """The expected calibration error (Guo et al., ICML 2017), from 0 to 1."""
        return float(np.abs(self._overconfidence).sum() / self._confusion.sum())

    def scores_by_class_set(self) -> dict[str, Scores]:
        """Returns scores keyed by the number of classes. NYU-40 also gives its 37 and 13."""
        names = self.classes.names
        sets = [names]
        if names == nyu40().names:
            sets.append({id: name for id, name in names.items() if id <= SUN_RGBD_CLASSES})
            sets.append(nyu13_groups())
        occurring = (groups for groups in sets if self._confusion[list(groups)].any())
        return {str(len(set(groups.values()))): self._grouped(groups) for groups in occurring}

    def _grouped(self, group_of_id: dict[int, str]) -> Scores:
        """Returns the scores after merging class ids into named groups."""
        names = np.array(list(dict.fromkeys(group_of_id.values())))
        member = np.array([names == group_of_id.get(id, "") for id in range(256)], np.int64)
        by_true_group = member.T @ self._confusion
        confusion, true_counts = by_true_group @ member, by_true_group.sum(axis=1)
        occurs = true_counts > 0
        hits, true_counts = confusion.diagonal()[occurs], true_counts[occurs]
        accuracy = 100 * hits / true_counts
        iou = 100 * hits / (true_counts + confusion.sum(axis=0)[occurs] - hits)
        return Scores(
            pixel_accuracy=float(100 * hits.sum() / true_counts.sum()),
            mean_accuracy=float(accuracy.mean()),
            mean_iou=float(iou.mean()),
            accuracy=dict(zip(names[occurs].tolist(), accuracy.tolist(), strict=True)),
            iou=dict(zip(names[occurs].tolist(), iou.tolist(), strict=True)),
        )
