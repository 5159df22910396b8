"""Chooses camera poses in a cloud's free space, by a greedy set cover of its surface."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import Pose, make_pose
from pvmap.mapping.voxels.arrays import cube_keys
from pvmap.pipeline.cloud_views.panoramas import (
    FIELDS,
    OVERLAPS,
    PITCHES,
    ROTATIONS,
    TARGET_M,
    Panorama,
)

LATTICE_M = 0.7  # between the places that are tried
CLEARANCE_M, MAX_CLEARANCE_M = 0.4, 1.6  # from a place to the nearest surface
ENCLOSED = 0.75  # of the enclosure on a surface's other side, for a side to be a front too
# The network was trained on photographs from about this height and pitch.
EYE_M, EYE_SPREAD_M, PITCH_DEGREES, PITCH_SPREAD_DEGREES = 1.5, 0.7, 15, 40
SATISFIED = 0.7  # the share of a target's need that one perfect view meets
MIN_GAIN_SHARE, MIN_GAINS = 0.01, (3, 12)  # of all targets for one more view, within these numbers


class Viewpoints(NamedTuple):
    """The poses (T_cloud_camera) of views that cover a cloud."""

    photographs: list[Pose]  # whose views look like those that people take of a room
    others: list[Pose]  # which show what those leave out

    @classmethod
    def of(cls, points: np.ndarray, normals: np.ndarray, wanted: np.ndarray) -> Self:
        """Covers the `wanted` points of a cloud that has z up, and is at the scale of a room."""
        rows = np.unique(cube_keys(points, TARGET_M), return_index=True)[1]
        points, normals, need = points[rows], normals[rows], wanted[rows].astype(np.float32)
        places = _free_places(points[wanted[rows]], KDTree(points))
        panoramas = [Panorama.of(place, points, normals) for place in places]
        fronts = list(_fronts(panoramas, len(points)))
        least = float(np.clip(MIN_GAIN_SHARE * need.sum(), *MIN_GAINS))
        qualities = [each.quality * front for each, front in zip(panoramas, fronts, strict=True)]
        inside = [each.means(front) ** 4 for each, front in zip(panoramas, fronts, strict=True)]
        likeness = [_likeness(each) * by for each, by in zip(panoramas, inside, strict=True)]
        photographs = list(_cover(panoramas, qualities, likeness, need, least))
        return cls(photographs, list(_cover(panoramas, fronts, inside, need // 1, least)))


def _free_places(points: np.ndarray, surface: KDTree) -> np.ndarray:
    """Returns the nodes of a lattice that are near the points, and clear of the surface."""
    cells = np.unique(np.rint(points / LATTICE_M), axis=0)
    for axis in np.eye(3):
        cells = np.unique(np.vstack([cells + step * axis for step in range(-2, 3)]), axis=0)
    clearances_m = surface.query(places := (LATTICE_M * cells).astype(np.float32))[0]
    return places[(clearances_m > CLEARANCE_M) & (clearances_m < MAX_CLEARANCE_M)]


def _fronts(panoramas: Sequence[Panorama], count: int) -> Iterator[np.ndarray]:
    """Yields for each panorama which of its targets it sees from the front.

    A bare cloud does not say which side of a wall is the room's. But a place in a room is more
    enclosed than one outside it.
    """
    enclosures = np.zeros((count, 2))  # the greatest on each side of each target
    sides = [(each.cosines > 0).astype(np.int8) for each in panoramas]
    for each, side in zip(panoramas, sides, strict=True):
        np.maximum.at(enclosures, (each.targets, side), each.filled.mean())
    is_front = enclosures >= ENCLOSED * enclosures[:, ::-1]
    return (is_front[each.targets, side] for each, side in zip(panoramas, sides, strict=True))


def _likeness(panorama: Panorama) -> np.ndarray:
    """Returns for each direction how much its view is like a photograph, up to 1."""
    off_height = (panorama.height_m - EYE_M) / EYE_SPREAD_M
    off_pitch = (PITCHES - PITCH_DEGREES) / PITCH_SPREAD_DEGREES
    sharp = panorama.filled * panorama.means(panorama.quality)
    return sharp**2 / (1 + off_height**2 + off_pitch**2)


def _cover(
    panoramas: Sequence[Panorama],
    qualities: Sequence[np.ndarray],
    weights: Sequence[np.ndarray],
    need: np.ndarray,
    least: float,
) -> Iterator[Pose]:
    """Yields the view that meets most need, again and again, and lowers `need` by it.

    Each panorama has a quality for each of its targets, and a weight for each direction.
    """
    # Gains only fall, so a place is looked at again only when its last gain is the best.
    queue = [(-np.inf, index, weight) for index, weight in enumerate(weights)]
    while queue:
        _, index, weight = heapq.heappop(queue)
        seen, quality = panoramas[index], qualities[index]
        gains = weight * seen.totals(quality * need[seen.targets])
        if gains[best := gains.argmax()] <= least:
            continue
        if not queue or gains[best] >= -queue[0][0]:
            need[seen.targets] *= 1 - SATISFIED * quality * FIELDS[best, seen.pixels]
            weight = weight * (1 - OVERLAPS[best])  # the same picture again would tell nothing new
            yield make_pose(seen.place, Rotation.from_matrix(ROTATIONS[best].T))
        heapq.heappush(queue, (-gains[best], index, weight))
