"""What `pvmap merge` reports of the demo room, mapped on two days with changes between them.

    python benchmarks/two_days.py FOLDER

Both days are mapped with SLAM and the default model, and the second walks the other way round.
On it, one chair has moved by 3.9 m, the dresser and its vase have gone, and a night stand is new.
"""

import sys
from pathlib import Path

import numpy as np

from pvmap.cli import merge
from pvmap.cli.runs import map_recording
from pvmap.settings import Settings
from pvmap.simulation import furniture, materials
from pvmap.simulation.layout import LIGHTS, furnished_room
from pvmap.simulation.path import camera_pose
from pvmap.simulation.pieces import bounds, placed
from pvmap.simulation.room import Room

FRAMES = 150


def taken_out(parts, name, x, y):
    """Removes the thing of this class that is nearest to a point, and returns its parts."""
    named = [part for part in parts if part.class_name == name]
    nearest = min(named, key=lambda p: np.linalg.norm(bounds([p]).mean(axis=0)[:2] - (x, y)))
    thing = [part for part in named if part.instance == nearest.instance]
    parts[:] = [part for part in parts if part.instance != nearest.instance]
    return thing


def changed_room():
    parts = furnished_room()
    chair = taken_out(parts, "chair", 0.85, 1.68)
    taken_out(parts, "dresser", -0.6, -2.2)
    taken_out(parts, "other prop", -0.3, -2.15)
    stand = furniture.drawers("night stand", materials.WALNUT, 0.46, rows=2)
    return [*parts, *placed(chair, (-2.6, -2.8, 0)), *placed(stand, (-0.3, 2.3, 0), 180)]


def main(folder):
    path = [camera_pose(index / FRAMES) for index in range(FRAMES)]
    days = {
        "monday": (furnished_room(), path),
        "tuesday": (changed_room(), path[110::-1] + path[:110:-1]),
    }
    for name, (parts, poses) in days.items():
        if not (folder / name).exists():
            map_recording(Room(name, parts, LIGHTS, poses), name, Settings(), folder / name, False)
    for order in (["monday", "tuesday"], ["tuesday", "monday"]):
        maps, out = [folder / name for name in order], folder / "_".join(order)
        merge.run(maps=maps, out=out, overwrite=True, voxel_size=None, config=None)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
