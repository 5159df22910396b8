"""Fuses keyframes into voxels: integrates the surfaces that they see, and clears free space."""

from dataclasses import dataclass, field
from itertools import pairwise

import cv2
import numpy as np

from pvmap.geometry.poses import Pose, transform
from pvmap.mapping.refinement import Refinement
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.mapping.store.map_file import Header
from pvmap.mapping.store.observation import MM_PER_M, Observation
from pvmap.mapping.store.pager import Pager
from pvmap.mapping.voxels.bayes import VIEW_UNITS
from pvmap.mapping.voxels.chunk import CHUNK_BITS, FINE_BITS, SIDE, Chunk, Key
from pvmap.mapping.voxels.clearing import clear, free_depth
from pvmap.mapping.voxels.integration import integrate
from pvmap.mapping.voxels.sampling import on_surfaces, sample_voxels

EVEN_ODDS = round(VIEW_UNITS * np.log(2))
LABEL_BLEED = np.ones((7, 7), np.uint8)
AROUND_MOVERS = np.ones((5, 5), np.uint8)  # a label's outline is not exact


@dataclass
class Changes:
    """The chunks that one keyframe updated, and the cells that it cleared in each."""

    keyframe: int
    seen: list[Key] = field(default_factory=list)
    emptied: dict[Key, np.ndarray] = field(default_factory=dict)


class Volume:
    """A sparse voxel grid that holds a series of keyframes, fused at one set of poses."""

    def __init__(self, chunks: Pager, header: Header) -> None:
        self.chunks, self._header = chunks, header

    def fuse(self, seen: Observation, keyframe: Keyframe) -> Changes:
        """Integrates an observation at its keyframe's pose, and clears what it sees through."""
        pose, voxel_mm = keyframe.T_map_camera, self._header.voxel_size_m * MM_PER_M
        fine_per_mm = (1 << FINE_BITS) / voxel_mm
        T_fine_mm = fine_per_mm * pose[:3] * (1, 1, 1, MM_PER_M)
        samples, keys, ends = sample_voxels(
            seen.depth_mm,
            self._usable_pixels(seen),
            seen.max_range_m * MM_PER_M,
            seen.pinhole,
            T_fine_mm,
        )
        changes, plain = Changes(keyframe.id), self._header.fusion == "plain"
        x, y, z = T_fine_mm[:, 3].tolist()

        def camera_in(key: Key) -> tuple[float, float, float]:
            return (
                x - (key[0] << CHUNK_BITS),
                y - (key[1] << CHUNK_BITS),
                z - (key[2] << CHUNK_BITS),
            )

        changes.seen = list(map(tuple, keys.tolist()))
        for key, (start, end) in zip(changes.seen, pairwise([0, *ends.tolist()]), strict=True):
            chunk, part = self.chunks.get(key), samples[start:end]
            chunk.make_room(part["cell"])
            chunk.size = integrate(
                chunk.voxels, chunk.costs, chunk.rows, chunk.size, part, camera_in(key),
                seen.depth_mm, seen.colours, seen.costs, keyframe.id, plain,
            )  # fmt: skip
            self.chunks.changed(key)

        free_mm, R_mm_fine = free_depth(seen.depth_mm), pose[:3, :3].T.copy() / fine_per_mm
        jump = (keyframe.jump.keyframe, keyframe.jump.size_m * MM_PER_M)
        for key in self._in_view(seen, pose, free_mm.max() / MM_PER_M + 2 * keyframe.jump.size_m):
            chunk = self.chunks.get(key)
            emptied, changed = clear(
                chunk.voxels, chunk.costs, chunk.rows, chunk.size, camera_in(key), R_mm_fine,
                free_mm, seen.pinhole, seen.costs, keyframe.id, voxel_mm, jump,
            )  # fmt: skip
            if changed:
                chunk.size -= len(emptied)
                changes.emptied[key] = emptied
                self.chunks.changed(key)
        return changes

    def refine(self, key: Key, old: Chunk, refinement: Refinement) -> None:
        """Replaces a rebuilt chunk by the old one with refined class evidence."""
        self.chunks.put(
            key, refinement.refined(old, self.chunks.get(key), key, self._header.classes)
        )

    def _usable_pixels(self, seen: Observation) -> np.ndarray:
        """Masks out flying pixels, pixels just behind an outline, and moving classes."""
        usable = on_surfaces(seen.depth_mm) & ~_behind_outlines(seen.depth_mm)
        for channel in seen.moving_channels:
            moves = cv2.dilate((seen.costs[..., channel] < EVEN_ODDS).view(np.uint8), AROUND_MOVERS)
            usable &= (
                cv2.resize(moves, usable.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) == 0
            )
        return usable

    def _in_view(self, seen: Observation, pose: Pose, far_m: float) -> list[Key]:
        """Returns the keys of the existing chunks that may intersect the view frustum."""
        (fx, fy, cx, cy), (height, width) = seen.pinhole, seen.depth_mm.shape
        left, right, top, bottom = -cx / fx, (width - cx) / fx, -cy / fy, (height - cy) / fy
        side_m, far_m = SIDE * self._header.voxel_size_m, min(far_m, seen.max_range_m)
        corners = [(0, 0, 0), *((x, y, 1) for x in (left, right) for y in (top, bottom))]
        reach = np.floor(transform(pose, far_m * np.array(corners)) / side_m).astype(int)
        keys = np.indices(np.ptp(reach, axis=0) + 1).reshape(3, -1).T + reach.min(axis=0)
        inwards = np.array(
            [(1, 0, -left), (-1, 0, right), (0, 1, -top), (0, -1, bottom), (0, 0, -1)]
        )
        inwards = inwards @ pose[:3, :3].T
        inside = ((keys + 0.5) * side_m - pose[:3, 3]) @ inwards.T + (0, 0, 0, 0, far_m)
        touching = (inside > -side_m / 2 * np.abs(inwards).sum(axis=1)).all(axis=1)
        return [key for key in map(tuple, keys[touching].tolist()) if key in self.chunks.sizes]


def _behind_outlines(depth_mm: np.ndarray) -> np.ndarray:
    """Marks the background next to an outline, onto which the foreground's label may bleed."""
    nearest_mm = cv2.erode(depth_mm - np.uint16(1), LABEL_BLEED)  # holes wrap to far away
    return nearest_mm < depth_mm - depth_mm // 4
