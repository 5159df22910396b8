"""Voxels as plain arrays, which is how readers of a map get them."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from pvmap.mapping.voxels.bayes import NEW_VIEW_WEIGHT
from pvmap.mapping.voxels.chunk import CERTAIN, VOXEL, Key, cells_of, centres_of

NEAR_VOXELS = 2  # the surface is thinner than the noise of the points that lie on it


@dataclass(frozen=True, eq=False)
class Voxels:
    """A set of voxels as parallel arrays, with a row for each voxel."""

    centres: np.ndarray  # (n, 3) float32 metres
    colours: np.ndarray  # (n, 3) uint8 RGB, as the camera saw them
    labels: np.ndarray  # uint8 class ids
    confidence: np.ndarray  # float32: the label's posterior probability
    views: (
        np.ndarray
    )  # float32: how well it has been seen, from 1 for once, up to 8; 0 for only doubtfully
    keyframes: np.ndarray  # the id of the last keyframe that saw it
    normals: np.ndarray  # (n, 3) int8, of length UNIT, towards free space; zeros if unknown
    objects: np.ndarray  # uint32: the id of the object that it is part of, or 0
    raw_labels: np.ndarray  # the class ids by each voxel's own evidence alone

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    @classmethod
    def of_chunk(cls, key: Key, records: np.ndarray, ids: np.ndarray, voxel_size_m: float) -> Self:
        """Decodes a chunk's VOXEL records. `ids` gives the class id of each channel."""
        is_judged = records["judged_confidence"] > 0
        confidence = np.where(is_judged, records["judged_confidence"], records["confidence"])
        return cls(
            centres_of(key, cells_of(records), voxel_size_m),
            np.column_stack([records[colour] for colour in ("red", "green", "blue")]),
            ids[np.where(is_judged, records["judged_channel"], records["channel"])],
            confidence / np.float32(CERTAIN),
            records["weight"] / np.float32(NEW_VIEW_WEIGHT),
            records["keyframe"].copy(),
            np.column_stack([records[f"normal_{axis}"] for axis in "xyz"]),
            records["object"].copy(),
            ids[records["channel"]],
        )

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        """Concatenates sets of voxels. With no parts, it returns an empty set."""
        parts = [cls.of_chunk((0, 0, 0), np.zeros(0, VOXEL), np.zeros(0, np.uint8), 1.0), *parts]
        return cls(*(np.concatenate([getattr(p, c.name) for p in parts]) for c in fields(cls)))

    def labels_at(self, points: np.ndarray, voxel_size_m: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the nearest voxel's class id and confidence at each point (n, 3), or zeros."""
        tree = KDTree(self.centres, balanced_tree=False)
        distances_m, rows = tree.query(points, distance_upper_bound=NEAR_VOXELS * voxel_size_m)
        held, rows = np.isfinite(distances_m), rows.clip(max=len(self) - 1)
        return self.labels[rows] * held, self.confidence[rows] * held

    def thinned(self, cube_m: float) -> Self:
        """Downsamples to one voxel for each cube: that with the most views times confidence."""
        order = np.argsort(-self.views * self.confidence, kind="stable")
        return self[order[np.unique(cube_keys(self.centres, cube_m)[order], return_index=True)[1]]]


def cube_keys(points: np.ndarray, cube_m: float) -> np.ndarray:
    """Returns an integer key for each point's cube, unique for 2^21 cubes along each axis."""
    return np.floor(points / cube_m).astype(np.int64) @ (1 << 42, 1 << 21, 1)
