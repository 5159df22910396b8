"""A robot that lives in a generated flat, and never takes the same path twice."""

from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
from mapping.maps import ANSWERS, share_in_place
from scenes import BOX, Sensor, box, camera_pose, flat

from pvmap.geometry.camera import Camera
from pvmap.geometry.up import SURE, Up
from pvmap.mapping.layers.grid import FREE as FREE_CELL
from pvmap.mapping.rebuild import Rebuild
from pvmap.mapping.voxels.free_space import FREE
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.settings import KeyframeSettings

TINY = Sensor(Camera(80, 60, 65, 65, 39.5, 29.5))
ROOM_M, STEP_M, TURN = 4, KeyframeSettings().min_distance_m, np.radians(30)
OPEN_M = 0.7  # around a room's middle, there is no furniture


def furnished(rooms, day):
    """`flat(*rooms)`, with a box in each room that stands by another door from day to day."""
    boxes, random = flat(*rooms), np.random.default_rng(day)
    for middle in ROOM_M * (np.array(list(np.ndindex(rooms))) + 0.5):
        offset = random.permutation([random.uniform(1.1, 1.6), random.uniform(0.45, 0.5)])
        x, y = np.add.outer(middle + random.choice([-1, 1], 2) * offset, (-0.15, 0.15))
        boxes.append(box(x, y, (0, 0.6), BOX, 7))
    return boxes


def roam(rooms, seed):
    """Yields for ever the poses of keyframes, as the robot drives to random goals."""
    random, heading = np.random.default_rng(seed), 0.0
    for start, end in pairwise(_goals(rooms, random)):
        way = end - start
        turn = (np.arctan2(way[1], way[0]) - heading + np.pi) % (2 * np.pi) - np.pi
        for share in np.linspace(0, 1, int(abs(turn) / TURN) + 1)[1:]:
            yield _pose(start, heading + share * turn, random)
        heading += turn
        for share in np.linspace(0, 1, int(np.linalg.norm(way) / STEP_M) + 1)[1:]:
            yield _pose(start + share * way, heading, random)


def labelled_roaming(rooms, day, seed, keyframes):
    """Yields tiny keyframes and their poses. Each seed has its own path, and its own stamps."""
    scene = furnished(rooms, day)
    for index, pose in enumerate(islice(roam(rooms, seed), keyframes), seed * keyframes):
        frame, labels = TINY.shoot(scene, pose, index)
        frame = replace(frame, up=Up(pose[2, :3], SURE))
        yield LabelledFrame(frame, ANSWERS[labels[::2, ::2]]), pose


def rebuild(semantic_map):
    """Makes the voxels and the objects anew from the keyframes that were kept."""
    semantic_map._rebuild = Rebuild(semantic_map.file, semantic_map.volume, semantic_map.log)
    semantic_map.flush(whole=True)


def compared_with_rebuild(semantic_map):
    """Rebuilds a map, and returns the shares of it that stay, and of the new one that are old."""
    semantic_map.flush(whole=True)
    voxels, free, floor, things = _contents(semantic_map)
    rebuild(semantic_map)
    new_voxels, new_free, new_floor, new_things = _contents(semantic_map)
    size_m = semantic_map.settings.voxel_size_m
    return {
        "voxels kept": share_in_place(voxels, new_voxels, size_m),
        "voxels not new": share_in_place(new_voxels, voxels, size_m),
        "free space kept": len(free & new_free) / len(free),
        "free floor kept": len(floor & new_floor) / len(floor),
        "objects kept": len(things & new_things) / len(things),
        "objects not new": len(things & new_things) / len(new_things),
    }


def _contents(semantic_map):
    free = {
        (key, cell)
        for key in semantic_map.volume.chunks.sizes
        for cell in np.flatnonzero(semantic_map.surface(key).space == FREE)
    }
    things = {(thing.id, thing.label) for thing in semantic_map.objects.objects}
    with semantic_map.stored() as stored:
        grid = stored.floor_plan()
        corner = np.rint(np.divide(grid.origin[1::-1], grid.resolution_m))
        floor = set(map(tuple, np.argwhere(grid.occupancy == FREE_CELL) + corner))
        return stored.voxels(), free, floor, things


def _goals(rooms, random):
    """Yields points anywhere between a room's furniture, and the doors between them."""
    room = np.zeros(2, int)
    while True:
        middle = ROOM_M * (room + 0.5)
        yield middle + random.uniform(-OPEN_M, OPEN_M, 2)
        step = random.permutation([random.choice([-1, 1]), 0])
        aside = step[::-1] * random.uniform(-0.25, 0.25)
        if ((room + step >= 0) & (room + step < rooms)).all():
            room = room + step
            yield middle + aside + step * ROOM_M / 2
        else:
            yield middle + aside + step * random.uniform(OPEN_M, 1.6)


def _pose(place, heading, random):
    return camera_pose(*place, 1.2, np.degrees(heading), 20 + random.normal(0, 1))
