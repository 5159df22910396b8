"""Fuses keyframes into voxels: the distance field, the labelled surface on it, and free space."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pvmap.common.threads import TwoThreads
from pvmap.geometry.frustum import Frustum
from pvmap.geometry.poses import Pose
from pvmap.mapping.store.keyframe import Jump, Keyframe
from pvmap.mapping.store.map_file import Header
from pvmap.mapping.store.observation import Observation
from pvmap.mapping.store.pager import Pager
from pvmap.mapping.voxels import free_space, labels, surface, tsdf
from pvmap.mapping.voxels.chunk import CHUNK_BITS, NO_DISTANCES, SIDE, Chunk, Key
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
        self._threads = TwoThreads()  # chunks are independent within each step of fusion
        self._departed = labels.departed_table(len(header.classes))

    def keys_in(self, frustum: Frustum, pose: Pose, margin_m: float = 0.0) -> np.ndarray:
        """Returns the keys of all chunks that a keyframe with this frustum can change."""
        margin_m += max(MARGIN_VOXELS * self._header.voxel_size_m, MARGIN_M)
        return frustum.cubes(pose, self._side_m, margin_m)

    def fuse(self, seen: Observation, keyframe: Keyframe) -> Changes:
        """Integrates an observation at its keyframe's pose."""
        pose, size_m = keyframe.T_map_camera, self._header.voxel_size_m
        readings = readings_of(seen.depth_mm, seen.pinhole, seen.movers, seen.max_range_m, size_m)
        touched = self._integrate(readings, self.keys_in(seen.frustum, pose), pose)
        changes = Changes(keyframe.id)
        self._update_surface(touched, seen, readings, pose, changes)
        if keyframe.jump.size_m:
            self._remove_copies(seen, readings, pose, keyframe.jump, changes)
        return changes

    def _integrate(self, readings: Readings, keys: np.ndarray, pose: Pose) -> dict[Key, np.ndarray]:
        """Updates free space and the distance field, and returns the voxels that it touched."""
        rotation = pose[:3, :3].astype(np.float32)
        position = pose[:3, 3] / self._header.voxel_size_m
        corners = ((SIDE * keys - position) @ pose[:3, :3]).astype(np.float32)
        jobs = {
            "near": (self._blocks_near, readings, keys, rotation, position),
            "cells": (free_space.observe, corners, rotation.T @ free_space.CELL_OFFSETS, readings),
        }
        near, cells = self._threads.starmap(operator.call, jobs).values()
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

        calls, offsets = {}, rotation.T @ tsdf.VOXEL_OFFSETS
        block_corners = corners[:, None] + tsdf.BLOCK_OFFSETS.T @ rotation
        for index, is_near in enumerate(has_readings[visible].tolist()):
            if (chunk := chunks[index]).has_field or is_near:
                of_chunk = chunk.field(), near[index], cells[index], block_corners[index]
                calls[visible_keys[index]] = *of_chunk, offsets, readings
        results = self._threads.starmap(tsdf.integrate, calls)
        return {key: voxels for key, (voxels, has_changed) in results.items() if has_changed}

    def _update_surface(
        self,
        touched: dict[Key, np.ndarray],
        seen: Observation,
        readings: Readings,
        pose: Pose,
        changes: Changes,
    ) -> None:
        """Moves the voxels' records onto the field's zero crossing, and updates their labels."""
        chunks = {key: self.chunks.get(key) for key in touched}
        known = {key: chunk.distances for key, chunk in chunks.items()}
        cameras, calls = self._camera_in(touched, pose), {}
        for key, chunk in chunks.items():
            around = self._distances_around(key, known)
            calls[key] = chunk.distances, around, chunk.rows, touched[key], cameras[key]
        found = self._threads.starmap(surface.extract, calls)

        # Records leave their cells in all chunks first, since the surface may cross a border.
        self._departed.rows.fill(0)
        view = readings, seen.colours, seen.costs, changes.keyframe, self._header.fusion == "plain"
        labelling = {}
        for key, (samples, left, fresh) in found.items():
            self._remove(key, chunk := chunks[key], left, changes)
            if len(samples):
                chunk.make_room(fresh)
                records = chunk.voxels, chunk.costs, chunk.rows, chunk.size
                labelling[key] = *records, samples, key, self._departed, cameras[key], *view
        for key, size in self._threads.starmap(labels.label, labelling).items():
            chunks[key].size = size
        changes.seen = list(labelling)
        for key in chunks:
            self.chunks.changed(key)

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

    def _distances_around(self, key: Key, known: dict[Key, np.ndarray]) -> tuple[np.ndarray, ...]:
        """Returns the distances of a chunk's six neighbours, and adds them to those known."""
        (x, y, z), region = key, self._region
        around = [(x + i, y + j, z + k) for i, j, k in FACES]
        for each in around:
            if each not in known:
                chunks = region.around if region and each not in region.keys else self.chunks
                known[each] = chunks.get(each).distances if each in chunks.sizes else NO_DISTANCES
        return tuple([known[each] for each in around])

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
        keys = map(tuple, self.keys_in(seen.frustum, pose, 2 * jump.size_m).tolist())
        for key, camera_at in self._camera_in(filter(self.chunks.sizes.get, keys), pose).items():
            chunk = self.chunks.get(key)
            cells = hidden_copies(
                chunk.voxels[: chunk.size], camera_at, rotation, readings, seen.costs,
                jump.keyframe, jump_voxels,
            )  # fmt: skip
            if len(cells):
                self._remove(key, chunk, cells, changes)
                self.chunks.changed(key)

    def _camera_in(self, keys: Iterable[Key], pose: Pose) -> dict[Key, tuple[float, float, float]]:
        """Returns the camera's position in each chunk, in the units of a voxel's position."""
        x, y, z = (pose[:3, 3] / self._side_m * POSITIONS).tolist()
        return {
            (i, j, k): (x - i * POSITIONS, y - j * POSITIONS, z - k * POSITIONS) for i, j, k in keys
        }
