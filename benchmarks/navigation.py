"""Sends the simulated robot to ten things by words, with the real Nav2, and judges by the truth.

    python benchmarks/navigation.py OUT [--flat SEED] [--rate R]

Run it in a ROS workspace with Nav2. The robot maps the flat, is sent to one thing, and is stopped.
It starts again in the office, only localises, and is sent to each thing with the rugs as keep-out
zones. If OUT holds a map, only that part runs. OUT gets the logs and a picture of the drives.
"""

import argparse
import math
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import rclpy
from lifecycle_msgs.msg import State
from lifecycle_msgs.srv import GetState
from matplotlib import pyplot
from nav_msgs.msg import Path as PathMessage
from rclpy.node import Node
from std_msgs.msg import String

from pvmap.recordings.messages import decode_pose
from pvmap.ros import topics
from pvmap.ros.base.diagnostics import StatusBoard
from pvmap.simulation.flat import Flat
from pvmap.simulation.pieces import bounds
from pvmap.simulation.robot import RADIUS_M, Obstacles

# The words, and the true class and room of the things that they mean.
THINGS = [
    ("the desk", "desk", "office"),
    ("the bookshelf in the office", "bookshelf", "office"),
    ("the sofa", "sofa", "living room"),
    ("the coffee table", "table", "living room"),
    ("the dresser in the living room", "dresser", "living room"),
    ("the bed", "bed", "bedroom"),
    ("the door in the bedroom", "door", "bedroom"),
    ("the night stand", "night stand", "bedroom"),
    ("the chair in the bedroom", "chair", "bedroom"),
    ("the office chair", "chair", "office"),
]
KEEPOUT, KEEPOUT_CLASS = "rug", "floor mat"
NEAR_M, FACING_DEG = (
    1.0,
    30,
)  # from the robot's rim to the thing, and from its heading to the middle
PATIENCE_S = 1800


class Observer(Node):
    """Follows the robot's true pose, Nav2's plans and the grids that they were made on."""

    def __init__(self):
        super().__init__("observer", namespace="pvmap")
        self.board, self.latest, self.poses, self.plans = StatusBoard(self), {}, [], []
        for topic in topics.GRID, topics.KEEPOUT:
            self.follow(topic, lambda message, name=topic.name: self.latest.update({name: message}))
        self.follow(topics.TRUE_POSE, self.on_pose)
        self.create_subscription(PathMessage, "/plan", self.on_plan, 10)
        self.create_subscription(String, "/go_to/status", self.on_status, 10)
        self.words = self.create_publisher(String, "/go_to", 1)
        self.nav2 = self.create_client(GetState, "/bt_navigator/get_state")

    def follow(self, topic, callback):
        self.create_subscription(topic.type, topic.name, callback, topic.qos)

    def on_pose(self, message):
        T = decode_pose(message.pose)
        self.poses.append((*T[:2, 3], math.atan2(T[1, 0], T[0, 0])))

    def on_status(self, message):
        self.status = message.data

    def on_plan(self, plan):
        points = np.array([(each.pose.position.x, each.pose.position.y) for each in plan.poses])
        grid, mask = (values_at(self.latest[t.name], points) for t in (topics.GRID, topics.KEEPOUT))
        self.plans.append((points, (grid == -1).any(), (mask == 100).any()))

    def wait_until(self, condition):
        end_s = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < end_s, "It took too long. See the logs."
            rclpy.spin_once(self, timeout_sec=0.1)

    def is_nav2_active(self):
        answer = self.nav2.call_async(GetState.Request())
        rclpy.spin_until_future_complete(self, answer, timeout_sec=2)
        time.sleep(1)
        return answer.done() and answer.result().current_state.id == State.PRIMARY_STATE_ACTIVE

    def go_to(self, words):
        self.status = ""
        self.words.publish(String(data=words))
        self.wait_until(lambda: self.status.startswith(("Arrived", "Failed")))
        return self.status


def cells_of(grid):
    return np.reshape(grid.data, (grid.info.height, grid.info.width))


def values_at(grid, points):
    origin = grid.info.origin.position.x, grid.info.origin.position.y
    columns, rows = np.floor((points - origin) / grid.info.resolution).astype(int).T
    return cells_of(grid)[rows, columns]


@contextmanager
def launched(log, **arguments):
    """Yields an observer of the simulation, once the robot has stopped driving by itself."""
    given = [f"{name}:={value}" for name, value in arguments.items()]
    command = ["ros2", "launch", "pvmap", "simulation.launch.py", *given]
    with log.open("w") as file:
        launch = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True)
    observer = Observer()
    try:
        observer.wait_until(lambda: observer.board["simulator"].count("finished"))
        yield observer
    finally:
        observer.destroy_node()
        os.killpg(launch.pid, signal.SIGINT)
        launch.wait()


def footprints(flat, class_name, room=None):
    """Yields the lowest and highest x and y of each such thing."""
    for instance in {part.instance for part in flat.parts if part.class_name == class_name}:
        box = bounds([part for part in flat.parts if part.instance == instance])[:, :2]
        if room is None or distance_m(box.mean(axis=0), flat.rooms[room].corners) == 0:
            yield box


def distance_m(points, box):
    return np.linalg.norm(points - np.clip(points, *box), axis=-1)


def judge(flat, pose, class_name, room):
    """Returns whether the robot stands before such a thing, its gap, and how far it looks aside."""
    results = []
    for box in footprints(flat, class_name, room):
        x, y = box.mean(axis=0) - pose[:2]
        aside_deg = abs(math.degrees(math.remainder(math.atan2(y, x) - pose[2], math.tau)))
        gap_m = distance_m(pose[:2], box) - RADIUS_M
        is_inside = distance_m(pose[:2], flat.rooms[room].corners) == 0
        results.append(
            (is_inside and gap_m <= NEAR_M and aside_deg <= FACING_DEG, gap_m, aside_deg)
        )
    return min(results, key=lambda each: (not each[0], each[1]))


def draw(path, observer, ends):
    grid, mask = (observer.latest[topic.name] for topic in (topics.GRID, topics.KEEPOUT))
    picture = np.select([cells_of(grid) == 0, cells_of(grid) == 100], [255, 0], 190)
    picture = cv2.cvtColor(picture.astype(np.uint8), cv2.COLOR_GRAY2RGB)
    picture[cells_of(mask) == 100] = 240, 150, 150
    info = grid.info
    x, y = info.origin.position.x, info.origin.position.y
    extent = x, x + info.width * info.resolution, y, y + info.height * info.resolution
    _, axes = pyplot.subplots(figsize=(10, 10), layout="tight")
    axes.imshow(picture, origin="lower", extent=extent)
    axes.plot(*np.array(observer.poses)[:, :2].T, linewidth=1)
    for (words, *_), (x, y, yaw) in zip(THINGS, ends, strict=True):
        axes.arrow(x, y, 0.25 * math.cos(yaw), 0.25 * math.sin(yaw), width=0.03, color="red")
        axes.annotate(words, (x, y), color="green")
    pyplot.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--flat", type=int, default=0)
    parser.add_argument("--rate", type=float, default=1.0)
    options = parser.parse_args()
    out, flat = options.out.resolve(), Flat(options.flat)
    out.mkdir(parents=True, exist_ok=True)
    (out / "params.yaml").write_text(f"/**:\n  ros__parameters:\n    keepout_classes: {KEEPOUT}\n")
    common = {"flat": options.flat, "rate": options.rate, "map": out / "map"}
    rclpy.init()
    # The map starts in the frame of the wheels, at the flat's origin, so the two frames agree.
    if not (out / "map/map.db").exists():
        with launched(out / "mapping.log", **common) as observer:
            observer.wait_until(observer.is_nav2_active)
            words, *truth = THINGS[2]
            print("While mapping:", observer.go_to(words), end=" ")
            print(judge(flat, np.array(observer.poses[-1]), *truth))
            print("Bumps:", observer.board["simulator"].count("bumps"), flush=True)

    again = {"localise_only": True, "start_in": "office", "params_file": out / "params.yaml"}
    with launched(out / "driving.log", **common, **again) as observer:
        observer.wait_until(observer.is_nav2_active)
        observer.wait_until(lambda: 100 in observer.latest[topics.KEEPOUT.name].data)
        arrivals, ends = 0, []
        for words, *truth in THINGS:
            start_s, status = time.monotonic(), observer.go_to(words)
            ends.append(np.array(observer.poses[-1]))
            is_before, gap_m, aside_deg = judge(flat, ends[-1], *truth)
            arrivals += (has_arrived := is_before and status.startswith("Arrived"))
            print(
                f"{'yes' if has_arrived else 'NO '} {words:32} {gap_m:5.2f} m {aside_deg:4.0f}° "
                f"{time.monotonic() - start_s:4.0f} s  {status}",
                flush=True,
            )
        bumps = observer.board["simulator"].count("bumps")
    poses, obstacles = np.array(observer.poses), Obstacles(flat.parts)
    _, unknown, barred = zip(*observer.plans, strict=True)
    rug_m = min(distance_m(poses[:, :2], box).min() for box in footprints(flat, KEEPOUT_CLASS))
    print(f"It arrived in front of {arrivals} of {len(THINGS)}, with {bumps} bumps.")
    print(f"It drove {np.linalg.norm(np.diff(poses[:, :2], axis=0), axis=1).sum():.0f} m.")
    print(f"Its rim kept {min(map(obstacles.clearance_m, poses)):.2f} m from all obstacles.")
    print(f"Its rim kept {rug_m - RADIUS_M:.2f} m from the true rugs.")
    print(f"Of {len(unknown)} plans, {sum(unknown)} crossed unknown cells, {sum(barred)} a zone.")
    draw(out / "drives.png", observer, ends)


if __name__ == "__main__":
    main()
