"""Panoptic quality (Kirillov et al., 2019) of a map's voxels, against true surface points."""

from collections import Counter

import numpy as np
from scipy.spatial import KDTree

from pvmap.semantics.classes import STRUCTURE, nyu40

NAMES = nyu40().names
STUFF = [id for id, name in NAMES.items() if name in STRUCTURE]
REACH_M = 0.05
MIN_TRUE_VOXELS = 50
CLASS_SHIFT = 32  # a segment's key holds its class above its instance


def truth_of(centres, truth):
    """Returns the label and instance of the nearest true point to each centre, or 0 for void.

    `truth` maps "points", "labels" and "instances" to arrays.
    """
    tree = KDTree(truth["points"], balanced_tree=False)
    distances_m, rows = tree.query(centres, distance_upper_bound=REACH_M)
    near = np.isfinite(distances_m)
    return truth["labels"][rows * near] * near, truth["instances"][rows * near] * near


class PanopticQuality:
    """Sums matches by class over any number of rooms.

    A segment is the voxels of one stuff class, or those that share a thing class and an id.
    """

    def __init__(self):
        self.tp, self.fp, self.fn, self.iou = Counter(), Counter(), Counter(), Counter()

    def add(self, true_labels, true_instances, labels, objects):
        """Scores one room. Each argument has one entry for each voxel."""
        true, predicted = _segments(true_labels, true_instances), _segments(labels, objects)
        _, rows, sizes = np.unique(true, return_inverse=True, return_counts=True)
        true[sizes[rows] < MIN_TRUE_VOXELS] = 0
        true_sizes, sizes = Counter(true.tolist()), Counter(predicted.tolist())
        overlaps = Counter(zip(true.tolist(), predicted.tolist(), strict=True))
        missed, spurious = set(true_sizes) - {0}, set(sizes) - {0}
        for (theirs, ours), shared in overlaps.items():
            if theirs and (label := theirs >> CLASS_SHIFT) == ours >> CLASS_SHIFT:
                iou = shared / (true_sizes[theirs] + sizes[ours] - shared - overlaps[0, ours])
                if iou > 0.5:
                    self.tp[label] += 1
                    self.iou[label] += iou
                    missed.remove(theirs)
                    spurious.remove(ours)
        self.fn.update(key >> CLASS_SHIFT for key in missed)
        self.fp.update(key >> CLASS_SHIFT for key in spurious if overlaps[0, key] <= sizes[key] / 2)

    @property
    def labels(self):
        """The classes that have a true or a predicted segment."""
        return sorted(self.tp + self.fp + self.fn)

    def scores(self, labels):
        """Returns PQ, SQ and RQ in per cent, each averaged over those of `labels` that occur."""
        rows = []
        for label in set(labels) & set(self.labels):
            tp, iou = self.tp[label], self.iou[label]
            count = tp + (self.fp[label] + self.fn[label]) / 2
            rows.append((iou / count, iou / max(tp, 1), tp / count))
        return 100 * np.mean(rows, axis=0) if rows else np.full(3, np.nan)

    def summary(self):
        """Returns PQ, SQ and RQ for each set of classes."""
        things = [label for label in self.labels if label not in STUFF]
        return {
            "All classes": self.scores(self.labels),
            "Things": self.scores(things),
            "Stuff": self.scores(STUFF),
            # A class that is only ever predicted scores 0, however few its segments.
            "Classes that the rooms hold": self.scores(self.tp + self.fn),
            "Things that the rooms hold": self.scores(set(things) & set(self.tp + self.fn)),
        }


def print_tables(qualities):
    """Prints Markdown tables, with columns for each named `PanopticQuality`."""

    def line(*cells):
        print(f"| {' | '.join(cells)} |")

    def joined(scores):
        return " / ".join("-" if np.isnan(score) else f"{score:.1f}" for score in scores)

    line("PQ / SQ / RQ", *qualities)
    line(*["---"] * (1 + len(qualities)))
    summaries = [quality.summary() for quality in qualities.values()]
    for title in summaries[0]:
        line(title, *(joined(summary[title]) for summary in summaries))
    print()
    line("PQ / SQ / RQ (TP, FP, FN)", *qualities)
    line(*["---"] * (1 + len(qualities)))
    for id in sorted({label for quality in qualities.values() for label in quality.labels}):
        cells = (
            f"{joined(q.scores([id]))} ({q.tp[id]}, {q.fp[id]}, {q.fn[id]})"
            for q in qualities.values()
        )
        line(NAMES[id], *cells)


def _segments(labels, instances):
    """Returns a key for each voxel's segment, or 0 for no class and for a thing without an id."""
    is_stuff = np.isin(labels, STUFF)
    keys = labels.astype(np.int64) << CLASS_SHIFT | np.where(
        is_stuff, 0, instances.astype(np.int64)
    )
    return keys * (is_stuff | (labels > 0) & (instances > 0))
