"""Fuses keyframes into voxels: the distance field, the labelled surface on it, and free space."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pvmap.geometry.frustum import Frustum
from pvmap.geometry.poses import Pose
from pvmap.mapping.store.keyframe import Jump, Keyframe
from pvmap.mapping.store.map_file import Header
from pvmap.mapping.store.observation import Observation
from pvmap.mapping.store.pager import Pager
from pvmap.mapping.voxels import free_space, labels, surface, tsdf
from pvmap.mapping.voxels.chunk import BLOCK_VOXELS, CHUNK_BITS, NO_DISTANCES, SIDE, Chunk, Key
from pvmap.mapping.voxels.clearing import hidden_copies
from pvmap.mapping.voxels.preprocessing import readings_of
from pvmap.mapping.voxels.readings import Readings

BLOCKS = SIDE // tsdf.BLOCK  # along a chunk's edge
POSITIONS = 1 << CHUNK_BITS  # likewise
FACES = (-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1)
MARGIN_VOXELS, MARGIN_M = 4, 0.15  # around a frustum: for the truncation, and the camera itself


class Region(NamedTuple):
    """Some chunks that are being made anew, and the volume's chunks that they will lie among."""

    keys: set[Key]
    around: Pager


@dataclass
class Changes:
    """The chunks whose surface one keyframe updated, and the cells that it emptied in each."""

    keyframe: int
    seen: list[Key] = field(default_factory=list)
    emptied: dict[Key, np.ndarray] = field(default_factory=dict)


class Volume:
    """A sparse voxel grid that holds a series of keyframes, fused at one set of poses."""

    def __init__(self, chunks: Pager, header: Header, region: Region | None = None) -> None:
        """With a region, it holds and changes only that region's chunks."""
        self.chunks, self._header, self._region = chunks, header, region
        self._side_m = SIDE * header.voxel_size_m
        self._touched = np.empty((SIDE**3, 3), np.int32)
        self._scratch = np.empty((5, BLOCK_VOXELS), np.int32)
        self._departed = labels.departed_table(len(header.classes))

    def keys_in(self, frustum: Frustum, pose: Pose, margin_m: float = 0.0) -> np.ndarray:
        """Returns the keys of all chunks that a keyframe with this frustum can change."""
        margin_m += max(MARGIN_VOXELS * self._header.voxel_size_m, MARGIN_M)
        return frustum.cubes(pose, self._side_m, margin_m)

    def fuse(self, seen: Observation, keyframe: Keyframe) -> Changes:
        """Integrates an observation at its keyframe's pose."""
        pose, size_m = keyframe.T_map_camera, self._header.voxel_size_m
        readings = readings_of(seen.depth_mm, seen.pinhole, seen.movers, seen.max_range_m, size_m)
        keys = self.keys_in(seen.frustum, pose)
        touched = self._integrate(readings, keys, pose)

        # Records leave their cells in all chunks first, since the surface may cross a border.
        changes, found = Changes(keyframe.id), []
        self._departed.rows.fill(0)
        for key, (chunk, voxels) in touched.items():
            around, camera_at = self._distances_around(key), self._camera_in(key, pose)
            samples, left, fresh = surface.extract(
                chunk.distances, around, chunk.rows, voxels, camera_at
            )
            self._remove(key, chunk, left, changes)
            found.append((key, chunk, samples, fresh, camera_at))
        plain = self._header.fusion == "plain"
        for key, chunk, samples, fresh, camera_at in found:
            if len(samples):
                chunk.make_room(fresh)
                chunk.size = labels.label(
                    chunk.voxels, chunk.costs, chunk.rows, chunk.size, samples, key,
                    self._departed, camera_at, readings, seen.colours,
                    seen.costs, keyframe.id, plain,
                )  # fmt: skip
                changes.seen.append(key)
            self.chunks.changed(key)

        if keyframe.jump.size_m:
            self._remove_copies(seen, readings, pose, keyframe.jump, changes)
        return changes

    def _integrate(
        self, readings: Readings, keys: np.ndarray, pose: Pose
    ) -> dict[Key, tuple[Chunk, np.ndarray]]:
        """Updates free space and the distance field, and returns the voxels that it touched."""
        rotation = pose[:3, :3].astype(np.float32)
        position = pose[:3, 3] / self._header.voxel_size_m
        corners = ((SIDE * keys - position) @ pose[:3, :3]).astype(np.float32)
        cells = free_space.observe(corners, rotation.T @ free_space.CELL_OFFSETS, readings)
        near = self._blocks_near(readings, keys, rotation, position)
        has_readings = np.any(near, axis=1)
        visible = np.flatnonzero((cells.any(axis=1) | has_readings) & self._holds(keys))
        if not len(visible):
            return {}
        cells, near, corners = cells[visible], near[visible], corners[visible]
        visible_keys = list(map(tuple, keys[visible].tolist()))
        chunks = [self.chunks.get(key) for key in visible_keys]
        spaces = np.array([chunk.space for chunk in chunks])
        for index in np.flatnonzero(free_space.update(spaces, cells)).tolist():
            chunks[index].space[:] = spaces[index]
            self.chunks.changed(visible_keys[index])

        touched, offsets = {}, rotation.T @ tsdf.VOXEL_OFFSETS
        block_corners = corners[:, None] + tsdf.BLOCK_OFFSETS.T @ rotation
        for index, is_near in enumerate(has_readings[visible].tolist()):
            key, chunk = visible_keys[index], chunks[index]
            if is_near and not chunk.has_field:
                chunk.add_field()
            if chunk.has_field:
                count = tsdf.integrate(
                    chunk.tsdf, near[index], cells[index], block_corners[index], offsets, readings,
                    self._touched, self._scratch,
                )  # fmt: skip
                if count > 0:
                    touched[key] = chunk, self._touched[:count].copy()
                elif count == 0:
                    self.chunks.changed(key)
        return touched

    def _blocks_near(
        self, readings: Readings, keys: np.ndarray, rotation: np.ndarray, position: np.ndarray
    ) -> np.ndarray:
        """Returns, for each key, a mask of the chunk's blocks that are near a reading."""
        low, (x, y, z) = keys.min(axis=0), np.ptp(keys, axis=0) + 1
        marks = np.zeros((BLOCKS * x, BLOCKS * y, BLOCKS * z), bool)
        T_box_camera = np.column_stack([rotation, position - SIDE * low]).astype(np.float32)
        tsdf.mark_blocks(readings, T_box_camera, marks)
        by_chunk = marks.reshape(x, BLOCKS, y, BLOCKS, z, BLOCKS).transpose(0, 2, 4, 1, 3, 5)
        return by_chunk[tuple((keys - low).T)].reshape(len(keys), -1)

    def _distances_around(self, key: Key) -> tuple[np.ndarray, ...]:
        x, y, z = key
        return tuple([self._distances((x + i, y + j, z + k)) for i, j, k in FACES])

    def _distances(self, key: Key) -> np.ndarray:
        region = self._region
        chunks = region.around if region and key not in region.keys else self.chunks
        return chunks.get(key).distances if key in chunks.sizes else NO_DISTANCES

    def _holds(self, keys: np.ndarray) -> np.ndarray | bool:
        region = self._region
        return not region or np.array([key in region.keys for key in map(tuple, keys.tolist())])

    def _remove(self, key: Key, chunk: Chunk, cells: np.ndarray, changes: Changes) -> None:
        if len(cells):
            chunk.size = labels.remove(
                chunk.voxels, chunk.costs, chunk.rows, chunk.size, cells, key, self._departed
            )
            earlier = changes.emptied.get(key)
            changes.emptied[key] = cells if earlier is None else np.append(earlier, cells)

    def _remove_copies(
        self, seen: Observation, readings: Readings, pose: Pose, jump: Jump, changes: Changes
    ) -> None:
        rotation, jump_voxels = pose[:3, :3].T.copy(), jump.size_m / self._header.voxel_size_m
        for key in map(tuple, self.keys_in(seen.frustum, pose, 2 * jump.size_m).tolist()):
            if self.chunks.sizes.get(key):
                chunk = self.chunks.get(key)
                cells = hidden_copies(
                    chunk.voxels[: chunk.size], self._camera_in(key, pose), rotation, readings,
                    seen.costs, jump.keyframe, jump_voxels,
                )  # fmt: skip
                if len(cells):
                    self._remove(key, chunk, cells, changes)
                    self.chunks.changed(key)

    def _camera_in(self, key: Key, pose: Pose) -> tuple[float, float, float]:
        """Returns the camera's position in the units of a voxel's position in this chunk."""
        x, y, z = (pose[:3, 3] / self._side_m).tolist()
        return (x - key[0]) * POSITIONS, (y - key[1]) * POSITIONS, (z - key[2]) * POSITIONS
