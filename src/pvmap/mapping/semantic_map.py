"""The stage that fuses labelled clouds into one map."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from pvmap.classes import ClassTable
from pvmap.errors import InputError
from pvmap.geometry.corrections import MAIN_PIECE, Corrections
from pvmap.geometry.labelled_cloud import LabelledCloud
from pvmap.geometry.poses import Pose, motion_between, transform
from pvmap.geometry.trajectory import Trajectory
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

    stamp_ns: int  # that keyframe's
    T_odom_anchor: Pose
    T_grid_odom: Pose  # the grid is the map's as it then was, so that merging blurs nothing
    voxels: VoxelTable


class SemanticMap:
    def __init__(self, classes: ClassTable, settings: MapSettings | None = None) -> None:
        self.classes, self.settings = classes, settings or MapSettings()
        self._keyframes, self._corrections = Trajectory(), Corrections()
        self._submaps: list[Submap] = []
        self._pieces: dict[int, VoxelTable] | None = None  # the sums of their submaps

    def __len__(self) -> int:
        return len(self._merged())

    @property
    def keyframes(self) -> dict[int, Trajectory]:
        """In each piece."""
        return self._corrections.applied_to(self._keyframes)

    def fuse(self, cloud: LabelledCloud, T_odom_sensor: Pose) -> None:
        """Adds a keyframe. A voxel is updated once, by the mean of the points that fall in it."""
        submap = self._submap_for(cloud.stamp_ns, T_odom_sensor)
        T_map_sensor = submap.T_grid_odom @ T_odom_sensor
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
        submap.voxels.add(seen.keys, evidence, colours)
        self._keyframes.append(cloud.stamp_ns, T_odom_sensor)
        if self._pieces is not None:
            self._pieces[self._piece_of(submap)].add(
                self._placed(submap, seen.keys), evidence, colours
            )

    def correct(self, corrections: Corrections) -> bool:
        """Carries the evidence along with its keyframes, as after a loop closure, if any moved."""
        stamps_ns = [submap.stamp_ns for submap in self._submaps]
        pairs = zip(corrections.at(stamps_ns), self._corrections.at(stamps_ns), strict=True)
        moved = not all(np.allclose(new, old, atol=1e-6) for new, old in pairs)
        self._corrections, self._pieces = corrections, None if moved else self._pieces
        return moved

    def voxels(self, piece: int = MAIN_PIECE) -> Voxels:
        merged = self._merged(piece)
        channels, confidence = likeliest(merged.class_sums)
        return Voxels(
            centres_of(merged.keys, self.settings.voxel_size_m),
            merged.mean_colours.round().astype(np.uint8),
            self.classes.ids[channels],
            confidence,
            merged.counts.copy(),
        )

    def labels_at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class id and its posterior at each point (n, 3); 0 and 0 where there is no voxel."""
        rows = self._merged().rows_of(self._keys_of(points))
        labels, confidence = np.zeros(len(rows), np.uint8), np.zeros(len(rows), np.float32)
        channels, confidence[rows >= 0] = likeliest(self._merged().class_sums[rows[rows >= 0]])
        labels[rows >= 0] = self.classes.ids[channels]
        return labels, confidence

    def distributions(self) -> np.ndarray:
        """Each voxel's probability of each class, in the order of `voxels` and the class table."""
        return posterior(self._merged().class_sums)

    def _keys_of(self, points: np.ndarray) -> np.ndarray:
        return keys_of(points, self.settings.voxel_size_m)

    def _merged(self, piece: int = MAIN_PIECE) -> VoxelTable:
        if self._pieces is None:
            self._pieces = defaultdict(lambda: VoxelTable(len(self.classes)))
            for submap in self._submaps:
                keys = self._placed(submap, submap.voxels.keys)
                self._pieces[self._piece_of(submap)].absorb(submap.voxels, keys)
        return self._pieces[piece]

    def _piece_of(self, submap: Submap) -> int:
        return int(self._corrections.at(submap.stamp_ns)[1])

    def _placed(self, submap: Submap, keys: np.ndarray) -> np.ndarray:
        T_map_grid = self._corrections.at(submap.stamp_ns)[0] @ np.linalg.inv(submap.T_grid_odom)
        return self._keys_of(transform(T_map_grid, centres_of(keys, self.settings.voxel_size_m)))

    def _submap_for(self, stamp_ns: int, pose: Pose) -> Submap:
        T_map_odom, piece = self._corrections.at(stamp_ns)
        for last in self._submaps[-1:]:
            shift_m, turn_deg = motion_between(
                self._corrections.at(last.stamp_ns)[0] @ pose, T_map_odom @ pose
            )
            rigid = piece == self._piece_of(last) and shift_m < 0.02 and turn_deg < 0.5
            if rigid and motion_between(last.T_odom_anchor, pose)[0] <= SUBMAP_RADIUS_M:
                return last
        self._submaps.append(Submap(stamp_ns, pose, T_map_odom, VoxelTable(len(self.classes))))
        return self._submaps[-1]

    def _check_reach(self, pose: Pose) -> None:
        reach_m = REACH * self.settings.voxel_size_m - self.settings.max_range_m
        if not np.abs(pose[:3, 3]).max() < reach_m:
            raise InputError(
                f"A pose at {pose[:3, 3].round(1)} is outside the map, which reaches "
                f"{reach_m:.0f} m from the origin. Give poses in metres, in a local frame."
            )
