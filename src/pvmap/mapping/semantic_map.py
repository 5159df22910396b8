"""The stage that fuses labelled clouds into one map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pvmap.classes import ClassTable
from pvmap.errors import InputError
from pvmap.geometry.labelled_cloud import LabelledCloud
from pvmap.geometry.poses import Pose, motion_between, transform
from pvmap.mapping.bayes import likeliest, log_likelihood, posterior
from pvmap.mapping.voxel_table import REACH, VoxelTable, centres_of, keys_of
from pvmap.settings import MapSettings

SUBMAP_RADIUS_M = 1.0  # poses drift too little over this distance for a correction to matter


@dataclass(frozen=True, eq=False)
class Voxels:
    """A map as it is read, a row for each voxel."""

    centres: np.ndarray
    colours: np.ndarray  # uint8 RGB, as the camera saw them
    labels: np.ndarray  # class ids
    confidence: np.ndarray  # the label's posterior probability
    views: np.ndarray  # how many keyframes saw it

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True, eq=False)
class Submap:
    """The evidence of consecutive keyframes, which moves with the first of them."""

    anchor: int  # that keyframe's id
    T_grid_anchor: Pose  # the grid is the map's as it then was, so that merging blurs nothing
    voxels: VoxelTable


class SemanticMap:
    def __init__(self, classes: ClassTable, settings: MapSettings | None = None) -> None:
        self.classes, self.settings = classes, settings or MapSettings()
        self.keyframe_poses: list[Pose] = []  # T_map_sensor, by keyframe id
        self._submaps: list[Submap] = []
        self._open: Submap | None = None
        self._merged = VoxelTable(len(classes))  # the sum of all submaps, kept up to date

    def __len__(self) -> int:
        return len(self._merged)

    def fuse(self, cloud: LabelledCloud, T_map_sensor: Pose) -> None:
        """Adds a keyframe. A voxel is updated once, by the mean of the points that fall in it."""
        self._check_reach(T_map_sensor)
        range_m = np.sqrt(np.einsum("ij,ij->i", cloud.points, cloud.points))
        near = np.flatnonzero((range_m > 0) & (range_m <= self.settings.max_range_m))
        points, probabilities, colours = (
            values.take(near, axis=0)
            for values in (cloud.points, cloud.probabilities, cloud.colours)
        )
        seen = VoxelTable(len(self.classes))
        seen.add(self._keys_of(transform(T_map_sensor, points)), probabilities, colours)

        evidence, colours = log_likelihood(seen.class_sums), seen.mean_colours
        self._submap_for(T_map_sensor).voxels.add(seen.keys, evidence, colours)
        self._merged.add(seen.keys, evidence, colours)
        self.keyframe_poses.append(T_map_sensor)

    def move_keyframes(self, corrected_poses: Sequence[Pose]) -> None:
        """Carries the evidence along to a new pose for each keyframe, as after a loop closure."""
        merged = VoxelTable(len(self.classes))
        for submap in self._submaps:
            T_map_grid = corrected_poses[submap.anchor] @ np.linalg.inv(submap.T_grid_anchor)
            voxels = submap.voxels
            centres = transform(T_map_grid, centres_of(voxels.keys, self.settings.voxel_size_m))
            merged.absorb(voxels, self._keys_of(centres))
        self._merged, self._open, self.keyframe_poses = merged, None, list(corrected_poses)

    def voxels(self) -> Voxels:
        channels, confidence = likeliest(self._merged.class_sums)
        return Voxels(
            centres_of(self._merged.keys, self.settings.voxel_size_m),
            self._merged.mean_colours.round().astype(np.uint8),
            self.classes.ids[channels],
            confidence,
            self._merged.counts.copy(),
        )

    def labels_at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class id and its posterior at each point (n, 3); 0 and 0 where there is no voxel."""
        rows = self._merged.rows_of(self._keys_of(points))
        labels, confidence = np.zeros(len(rows), np.uint8), np.zeros(len(rows), np.float32)
        channels, confidence[rows >= 0] = likeliest(self._merged.class_sums[rows[rows >= 0]])
        labels[rows >= 0] = self.classes.ids[channels]
        return labels, confidence

    def distributions(self) -> np.ndarray:
        """Each voxel's probability of each class, in the order of `voxels` and the class table."""
        return posterior(self._merged.class_sums)

    def _keys_of(self, points: np.ndarray) -> np.ndarray:
        return keys_of(points, self.settings.voxel_size_m)

    def _submap_for(self, pose: Pose) -> Submap:
        if not self._open or motion_between(self._open.T_grid_anchor, pose)[0] > SUBMAP_RADIUS_M:
            self._open = Submap(len(self.keyframe_poses), pose, VoxelTable(len(self.classes)))
            self._submaps.append(self._open)
        return self._open

    def _check_reach(self, pose: Pose) -> None:
        reach_m = REACH * self.settings.voxel_size_m - self.settings.max_range_m
        if not np.abs(pose[:3, 3]).max() < reach_m:
            raise InputError(
                f"A pose at {pose[:3, 3].round(1)} is outside the map, which reaches "
                f"{reach_m:.0f} m from the origin. Give poses in metres, in a local frame."
            )
