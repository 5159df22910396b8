"""Maps of one room on two days, between which its furniture has changed."""

from contextlib import closing
from dataclasses import replace

import numpy as np
from mapping.maps import ANSWERS, CLASSES
from scenes import BOX, CABINET, CHAIR, TABLE, Sensor, box, camera_pose, room
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import make_pose
from pvmap.geometry.trajectory import Trajectory
from pvmap.geometry.up import LEVELLED, Up
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline import outputs
from pvmap.pipeline.mapper import Mapper
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.settings import MapSettings

DAY_NS = 86_400 * 10**9
MONDAY_NS = 20_000 * DAY_NS
FIXED = [*room(), box((1.3, 1.9), (-0.3, 0.3), (0, 1.1), CABINET, 2)]
CHAIR_ON_MONDAY, CHAIR_ON_TUESDAY = (1.2, -0.9, 0.4), (1.2, 0.9, 0.4)
TABLE_ON_MONDAY, BOX_ON_TUESDAY = (0.4, 1.5, 0.3), (0.4, -1.5, 0.25)
PATH = [camera_pose(-1.3, y, 1.4, left - 20 * y, 22) for y in (-0.6, 0, 0.6) for left in (-25, 25)]
T_TUESDAY_MONDAY = make_pose((3, -2, 0), Rotation.from_euler("z", 50, degrees=True))


def standing(centre, label):
    x, y, z = centre
    return box((x - 0.17, x + 0.17), (y - 0.17, y + 0.17), (0, 2 * z), label, label)


MONDAY = [*FIXED, standing(CHAIR_ON_MONDAY, CHAIR), standing(TABLE_ON_MONDAY, TABLE)]
TUESDAY = [*FIXED, standing(CHAIR_ON_TUESDAY, CHAIR), standing(BOX_ON_TUESDAY, BOX)]


def map_day(folder, scene, start_ns, T_map_scene=None, seed=0, path=PATH, voxel_size_m=0.05):
    """Adds a session with given poses to the folder's map, and returns the folder."""
    folder.mkdir(exist_ok=True)
    trajectory, T_map_scene = Trajectory(), np.eye(4) if T_map_scene is None else T_map_scene
    with Mapper(MapFolder(folder), CLASSES, MapSettings(voxel_size_m=voxel_size_m)) as mapper:
        for index, pose in enumerate(path):
            frame, labels = Sensor().shoot(scene, pose, seed + index)
            frame = replace(frame, stamp_ns=start_ns + index * 10**9, up=Up(pose[2, :3], LEVELLED))
            mapper.fuse(LabelledFrame(frame, ANSWERS[labels[::4, ::4]]), T_map_scene @ pose)
            trajectory.append(frame.stamp_ns, T_map_scene @ pose)
        mapper.finish()
    outputs.add_trajectories(folder, {0: trajectory}, merge=False)
    return folder


def things_in(folder):
    """The listed objects, by name. No name comes twice."""
    with StoredMap(folder) as stored:
        things = stored.objects()
    assert len({thing.name for thing in things}) == len(things), things
    return {thing.name: thing for thing in things}


def read(folder, reader):
    with closing(MapFile(folder / "map.db")) as file:
        return reader(file)
