"""Tracks which surfaces the recent keyframes have seen."""

from dataclasses import dataclass, field

import numpy as np

from pvmap.keyframes.thumbnail import Thumbnail

CELL_M = 0.1
RANGE_M = 5.0  # further away, a thumbnail's points are too sparse and noisy to hit a cell twice
MAX_AGE = 32  # keyframes; odometry drifts, and old places deserve another look
BITS = 21  # for each of a cell's three indices, which are packed into one integer


@dataclass(frozen=True, eq=False)
class Coverage:
    """The set of coarse 3D cells in which one or more views have seen a surface."""

    cells: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # sorted
    ages: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))  # in keyframes

    @classmethod
    def of(cls, thumbnail: Thumbnail) -> "Coverage":
        near = (thumbnail.depth > 0) & (thumbnail.depth < RANGE_M)
        x, y, z = np.floor(thumbnail.points_in(np.eye(4)) / CELL_M).astype(np.int64).T
        codes = np.sort((x + (y << BITS) + (z << 2 * BITS))[near.T])
        cells = codes[np.diff(codes, prepend=codes[:1] - 1) > 0]  # several times as fast as unique
        return cls(cells, np.zeros(len(cells), np.uint8))

    def share_outside(self, known: "Coverage") -> float:
        """Returns the share of these cells that are not in `known`."""
        after, at = (np.searchsorted(known.cells, self.cells, side) for side in ("right", "left"))
        return np.count_nonzero(after == at) / max(len(self.cells), 1)

    def updated_with(self, new: "Coverage") -> "Coverage":
        """Returns the union with a new keyframe's cells, without the oldest cells."""
        kept = self.ages < MAX_AGE
        cells, rows = np.unique(np.concatenate([new.cells, self.cells[kept]]), return_index=True)
        return Coverage(cells, np.concatenate([new.ages, self.ages[kept] + 1])[rows])
