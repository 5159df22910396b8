"""Describes instances as objects: their boxes, their best views, and when they were seen."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import Pose, make_pose
from pvmap.mapping.layers.instances.graphs import members_of
from pvmap.mapping.layers.instances.segmentation import Segmentation
from pvmap.mapping.layers.objects.records import MapObject, OrientedBox, rounded
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.semantics.classes import ClassTable

YAWS = np.radians(np.arange(0, 90, 2))
SAMPLES = 500  # of an object's voxels, to fit its box to
CORE_PERCENTILES = 2, 98
STRAY_M, STRAY_SHARE = 0.05, 0.03  # how far beyond those a voxel is a stray
ALIGNMENT = 1.0  # the weight of the normals beside the logarithm of the box's area
SEEN_SHARE = 0.2  # of what the fullest view shows, for a view to count as having seen a thing
NEAR_ENOUGH_M = 1.5  # from nearer, a view is no better


class Found(NamedTuple):
    """An object that has no id yet, and the rows of its voxels in the searched area."""

    thing: MapObject
    rows: np.ndarray
    is_listed: bool


def describe(found: Segmentation, classes: ClassTable) -> Iterator[Found]:
    """Yields the regions that are separate things as objects."""
    graph, members, size_m = found.graph, members_of(found.of_voxels), found.graph.voxel_size_m
    for region in np.flatnonzero(found.verdicts.is_separate):
        rows, kind = members[region], classes.classes[found.verdicts.channels[region]]
        points = found.area.centres[rows].astype(float)
        level, normals = points @ found.T_level_map[:3, :3].T, graph.normals[graph.of_voxels[rows]]
        box, is_inside = upright_box(level, normals, size_m, found.T_level_map.T)
        low, high = points[is_inside].min(axis=0), points[is_inside].max(axis=0)
        shown = found.regions.sightings.in_views[[region]].toarray()[0]
        sightings = np.flatnonzero(shown >= SEEN_SHARE * shown.max())
        thing = MapObject(
            id=0,
            label=kind.id,
            name=kind.name,
            centre=rounded((low + high) / 2),
            size=rounded(high - low + size_m),
            confidence=round(float(found.verdicts.confidence[region]), 3),
            keyframe=_best_view((low + high) / 2, shown, found.keyframes).id,
            box=box,
            first_seen_ns=found.keyframes[sightings[0]].stamp_ns,
            last_seen_ns=found.keyframes[sightings[-1]].stamp_ns,
        )
        yield Found(thing, rows[is_inside], found.verdicts.is_listed[region])


def upright_box(
    points: np.ndarray, normals: np.ndarray, voxel_size_m: float, T_map_level: Pose
) -> tuple[OrientedBox, np.ndarray]:
    """Returns the box that best fits level points and their normals, and which points it holds.

    By the plan alone, a cabinet of which two sides were seen would get a box along its diagonal.
    """
    step = len(points) // SAMPLES + 1
    turns = np.exp(-1j * YAWS)[:, None]
    plans, facing = (turns * (each[::step, :2] @ (1, 1j)) for each in (points, normals))
    starts, ends = np.percentile([plans.real.T, plans.imag.T], CORE_PERCENTILES, axis=1)
    spans_m = ends - starts + voxel_size_m
    best = int(np.argmin(np.log(spans_m.prod(axis=0)) - ALIGNMENT * (facing**4).real.mean(axis=1)))
    plan = (turns[best] * (points[:, :2] @ (1, 1j))).view(float).reshape(-1, 2)
    reach_m = STRAY_M + (0.5 + STRAY_SHARE) * spans_m[:, best]
    is_inside = (np.abs(plan - (starts + ends)[:, best] / 2) <= reach_m).all(axis=1)
    bottom, top = np.percentile(points[:, 2], CORE_PERCENTILES)
    is_inside &= points[:, 2] <= top + STRAY_M + STRAY_SHARE * (top - bottom)  # legs are few too

    is_across = np.ptp(plan[is_inside], axis=0).argmax()
    yaw = Rotation.from_euler("z", YAWS[best] - np.pi / 2 * is_across)
    turned = points[is_inside] @ yaw.as_matrix()
    low, high = turned.min(axis=0), turned.max(axis=0)
    T_level_box = make_pose(yaw.apply((low + high) / 2), yaw)
    return OrientedBox.at(T_map_level @ T_level_box, (high - low).clip(voxel_size_m)), is_inside


def _best_view(centre: np.ndarray, shown: np.ndarray, keyframes: Sequence[Keyframe]) -> Keyframe:
    """Returns the keyframe that shows most of a thing from nearest. `shown` counts its voxels."""
    cameras = np.array([keyframe.T_map_camera[:3, 3] for keyframe in keyframes])
    distances_m = np.linalg.norm(cameras - centre, axis=1).clip(NEAR_ENOUGH_M)
    return keyframes[int(np.argmax(shown**2 / distances_m))]
