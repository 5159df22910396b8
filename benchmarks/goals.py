"""How many objects have a goal that a planner reaches on the exported grid.

    python benchmarks/goals.py MAP_FOLDER... [--robot-radius METRES]

It reads only the files of `pvmap export`, and shares no code with pvmap's own planning. The planner
is a breadth-first search over free cells, clear of occupied and keep-out cells by the radius. It
starts under the camera's position that is furthest from all obstacles, since a hand-held camera
also passes over furniture. Only the largest storey counts.
"""

import argparse
import json
import subprocess
import sys
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml
from measuring import print_table
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pvmap.mapping.stored_map import StoredMap

FURNITURE = {
    "bed", "bookshelf", "cabinet", "chair", "counter", "desk", "dresser", "night stand",
    "other furniture", "refrigerator", "shelves", "sofa", "table",
}  # fmt: skip


def read_grid(path):
    """Returns the centres of the free and of the occupied cells, as map_server reads them."""
    about = yaml.safe_load(path.read_text())
    darkness = 1 - np.array(Image.open(path.with_name(about["image"])))[::-1] / 255
    masks = darkness < about["free_thresh"], darkness > about["occupied_thresh"]
    cells = (np.argwhere(mask)[:, ::-1] for mask in masks)
    free, occupied = ((each + 0.5) * about["resolution"] + about["origin"][:2] for each in cells)
    return free, occupied, about


def reachable(folder, path, radius_m):
    """Returns a function that tells if the planner reaches a point."""
    free, occupied, about = read_grid(folder / "grid.yaml")
    barred = KDTree(np.vstack([occupied, read_grid(folder / "keepout.yaml")[1]]))
    clear = free[barred.query(free)[0] > radius_m + 1e-6]

    def cell_of(point):
        return tuple(np.floor((point[:2] - np.array(about["origin"][:2])) / about["resolution"]))

    start = cell_of(clear[KDTree(clear).query(path[barred.query(path)[0].argmax()])[1]])
    unvisited, reached, queue = set(map(cell_of, clear)), {start}, deque([start])
    while queue:
        x, y = queue.popleft()
        steps = {(x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)} & unvisited
        unvisited -= steps
        reached |= steps
        queue += steps
    return lambda point: cell_of(point) in reached


def metres_away(thing):
    """Returns the distance on the floor from an object's goal to its oriented box."""
    box = thing["box"]
    offset = [*np.subtract(thing["goal"][:2], box["centre"][:2]), 0]
    local = Rotation.from_quat(box["orientation"]).inv().apply(offset)
    return np.linalg.norm((np.abs(local) - np.divide(box["size"], 2)).clip(0)[:2])


def figures(folder, radius_m):
    with TemporaryDirectory() as out, StoredMap(folder) as stored:
        options = f"--format nav2 --format objects --robot-radius {radius_m}".split()
        command = sys.executable, "-m", "pvmap", "export", folder, "--out", out, *options
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        things = json.loads(Path(out, "objects.json").read_text())["objects"]
        reaches = reachable(Path(out), np.array(stored.camera_poses())[:, :2, 3], radius_m)
    reached = [thing for thing in things if thing["goal"] and reaches(thing["goal"])]
    furniture = [sum(thing["name"] in FURNITURE for thing in each) for each in (reached, things)]
    away_m = np.percentile([metres_away(thing) for thing in reached] or [np.nan], [50, 90])
    return (
        folder.name,
        "{} of {}".format(*furniture),
        f"{len(reached)} of {len(things)}",
        str(sum(bool(thing["goal"]) for thing in things) - len(reached)),
        "{:.2f} m, {:.2f} m".format(*away_m),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="+", type=Path)
    parser.add_argument("--robot-radius", type=float, default=0.2)
    given = parser.parse_args()
    heading = "Map", "Furniture reached", "All objects", "Goals not reached", "Away: median, 90 %"
    print_table(heading, [figures(folder, given.robot_radius) for folder in given.maps])
