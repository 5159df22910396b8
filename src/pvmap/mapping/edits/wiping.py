"""Wipes an erased or cropped place out of a volume, without making it look free."""

from collections.abc import Iterable, Iterator, Set
from itertools import compress

import numpy as np

from pvmap.common.packing import unpack
from pvmap.geometry.poses import Pose, transform
from pvmap.mapping.edits.anchor import Poses
from pvmap.mapping.edits.records import Edit, Erasure
from pvmap.mapping.layers.columns import FLOOR_CLASSES
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import Header
from pvmap.mapping.store.observation import Observation
from pvmap.mapping.store.pager import Pager
from pvmap.mapping.voxels import free_space
from pvmap.mapping.voxels.arrays import cube_keys
from pvmap.mapping.voxels.chunk import CELL_VOXELS, SIDE, SPACE_SIDE, Chunk, Key, cells_of
from pvmap.mapping.voxels.free_space import CELL_OFFSETS, ERASED, FREE, HOLDS_MOVER, UNKNOWN
from pvmap.mapping.voxels.preprocessing import readings_of
from pvmap.mapping.voxels.tsdf import BLOCK_OFFSETS, VOXEL_OFFSETS

# The centres of a chunk's voxels from its corner: by cell, and in the order of the distance field.
CENTRES = np.indices((SIDE,) * 3).reshape(3, -1).T + 0.5
FIELD_CENTRES = (BLOCK_OFFSETS.T[:, None] + VOXEL_OFFSETS.T).reshape(-1, 3)
CLEARING_VIEWS = 2  # as in fusion: one view may be noisy, or misplaced


def contents(voxels: np.ndarray, space: np.ndarray) -> np.ndarray:
    """Returns where a chunk has a surface and then where a mover, in voxels from its corner."""
    return np.vstack([CENTRES[cells_of(voxels)], CELL_OFFSETS.T[space == HOLDS_MOVER]])


class Wipe:
    """An erasure, at the place to which the keyframes' poses have taken it."""

    def __init__(self, erasure: Erasure, poses: Poses, header: Header) -> None:
        self.erasure, self._size_m = erasure, header.voxel_size_m
        self._is_floor = np.isin([c.name.casefold() for c in header.classes.classes], FLOOR_CLASSES)
        self.T_box_map = np.linalg.inv(erasure.anchor.move(poses) @ erasure.box.pose)
        self._half_m = np.array(erasure.box.size) / 2
        self._mask = unpack(erasure.mask)["mask"] if erasure.mask else None

    def takes(self, points: np.ndarray) -> np.ndarray:
        """Tells for each point (n, 3) of the map whether it is wiped."""
        in_box = transform(self.T_box_map, points)
        is_inside = (np.abs(in_box) <= self._half_m).all(axis=1)
        if self._mask is not None:
            places = ((in_box[is_inside] / self._half_m + 1) / 2 * self._mask.shape).astype(int)
            is_inside[is_inside] = self._mask[*np.minimum(places, np.add(self._mask.shape, -1)).T]
        return is_inside != self.erasure.is_crop

    def is_beside(self, points: np.ndarray, margin_m: float = 0.0) -> np.ndarray:
        """Tells for each point whether it is cropped, and neither over nor under the box."""
        beyond_m = np.abs(transform(self.T_box_map, points)) - self._half_m
        return (beyond_m[..., :2] > margin_m).any(axis=-1) & self.erasure.is_crop

    def keys_among(self, keys: Iterable[Key]) -> set[Key]:
        """Returns those of the chunks that it may change."""
        keys, side_m = list(keys), SIDE * self._size_m
        centres = transform(self.T_box_map, (np.reshape(keys, (-1, 3)) + 0.5) * side_m)
        beyond_m = np.abs(centres) - self._half_m
        reach_m = side_m / 2 * np.abs(self.T_box_map[:3, :3]).sum(axis=1)
        if self.erasure.is_crop:
            return set(compress(keys, (beyond_m > -reach_m).any(axis=1)))
        return set(compress(keys, (beyond_m < reach_m).all(axis=1)))

    def removes(self, key: Key) -> bool:
        """Whether it leaves nothing of a chunk, whatever that holds."""
        side_m = SIDE * self._size_m
        return bool(self.is_beside((np.array(key) + 0.5) * side_m, side_m))

    def steps(
        self, chunks: Pager, keys: Set[Key], views: Iterable[tuple[Observation, Pose]]
    ) -> Iterator[None]:
        """Wipes the chunks one by one. Where a surface was is free only if views saw through it."""
        gone: dict[Key, np.ndarray] = {}
        for key in sorted(keys):
            if not self.removes(key):
                gone[key] = self._wipe(key, chunks)
            if key not in gone or not (chunks.sizes[key] or chunks.get(key).space.any()):
                chunks.discard(key)
            yield None
        gone = {key: within for key, within in gone.items() if len(within)}
        if self.erasure.is_crop or not gone:
            return
        points = np.vstack([within + SIDE * np.array(key) for key, within in gone.items()])
        counts = np.zeros(len(points), int)
        for seen, pose in views:
            counts += self._is_seen_through(points, seen, pose)
            yield None
        ends = np.cumsum([len(within) for within in gone.values()])
        states = np.split(_states(points, counts >= CLEARING_VIEWS), ends[:-1])
        for (key, within), each in zip(gone.items(), states, strict=True):
            chunks.get(key).space[_space_cells(within)] = each
            chunks.changed(key)
            yield None

    def _wipe(self, key: Key, chunks: Pager) -> np.ndarray:
        """Empties a chunk's share of the place, and returns where obstacles were in it."""
        old, corner, size_m = chunks.get(key), SIDE * np.array(key), self._size_m
        within = contents(old.voxels[: old.size], old.space)
        is_taken = self.takes(points := (corner + within) * size_m)
        rows = np.flatnonzero(~is_taken[: old.size])
        new = Chunk(old.voxels[rows], old.costs[rows], old.tsdf, old.space)
        if new.has_field:
            new.tsdf[:, self.takes((corner + FIELD_CENTRES) * size_m)] = 0
        if self.erasure.is_crop:
            new.space[self.takes((corner + CELL_OFFSETS.T) * size_m)] = UNKNOWN
        is_taken[: old.size] &= ~self._is_floor[old.voxels["channel"][: old.size]]
        new.space[_space_cells(within[is_taken & ~self.is_beside(points)])] = ERASED
        chunks.put(key, new)
        return within[is_taken]

    def _is_seen_through(self, points: np.ndarray, seen: Observation, pose: Pose) -> np.ndarray:
        """`points` are in voxels from the map's origin."""
        size_m = self._size_m
        readings = readings_of(seen.depth_mm, seen.pinhole, seen.movers, seen.max_range_m, size_m)
        offsets = ((points - pose[:3, 3] / size_m) @ pose[:3, :3]).T.astype(np.float32, order="C")
        return free_space.observe(np.zeros((1, 3), np.float32), offsets, readings)[0] == FREE


def uncropped(
    keyframes: Iterable[Keyframe], edits: Iterable[Edit], poses: Poses, header: Header
) -> list[Keyframe]:
    """Returns the keyframes that were not taken beside a crop's box."""
    kept = list(keyframes)
    for crop in (edit for edit in edits if isinstance(edit, Erasure) and edit.is_crop):
        cameras = np.reshape([keyframe.T_map_camera[:3, 3] for keyframe in kept], (-1, 3))
        beside = Wipe(crop, poses, header).is_beside(cameras)
        kept = [k for k, out in zip(kept, beside, strict=True) if not (out and crop.is_about(k))]
    return kept


def _states(points: np.ndarray, is_clear: np.ndarray) -> np.ndarray:
    """Returns for each erased point what its cell of free space holds, by a vote of all in it.

    No ray passes a ghost's feet by a clear margin, so the cell over them has a vote too.
    """
    cells, rows = np.unique(cube_keys(points, CELL_VOXELS), return_inverse=True)
    votes = np.bincount(rows, 2 * is_clear - 1)
    above = np.append(votes[1:] * (np.diff(cells) == 1), 0)
    return np.select([votes > 0, votes + above > 0], [FREE, UNKNOWN], ERASED)[rows]


def _space_cells(within: np.ndarray) -> np.ndarray:
    return (within // CELL_VOXELS).astype(int) @ (SPACE_SIDE**2, SPACE_SIDE, 1)
