"""New obstacles and a parked robot, live

    PYTHONPATH=test python benchmarks/live_obstacles.py

A robot's camera, 40 cm high, runs at 960x540 and 30 Hz in a generated room. It drives to and fro,
and then parks. Meanwhile boxes from 15 to 80 cm high appear on the free floor, one at a time. The
delay is the time from the publication of the first frame with a box until `map/grid` has an
occupied cell under it. In the last part the scene is still, which gives the cost of a parked robot.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from live_runs import watch, write_recording
from measuring import print_table
from scenes import CABINET, Sensor, box, camera_pose, room

from pvmap.geometry.camera import Camera

SENSOR = Sensor(Camera(960, 540, 540, 540, 479.5, 269.5))
RATE, HEIGHT_M, DOWN_DEGREES = 30, 0.4, 10
MAPPED_S, DRIVEN_S, BOXES_UNTIL_S, END_S, BOX_PERIOD_S = 5, 20, 32, 46, 1.0
SIDE_M, PLACES = 0.3, [(x, y) for x in (2.0, 2.6) for y in (-0.9, -0.3, 0.3, 0.9)]
SCENE = [*room((-2, 4), (-2.5, 2.5)), box((3.4, 4), (-1, 0), (0, 1), CABINET, pattern=5)]


def stamp_of(seconds):
    return 10**9 + round(round(seconds * RATE) * 1e9 / RATE)


def obstacles():
    """Returns when each box appears, and the box. It stays for BOX_PERIOD_S."""
    times_s, random = np.arange(MAPPED_S, BOXES_UNTIL_S, BOX_PERIOD_S), np.random.default_rng(0)
    times_s += random.integers(RATE // 5, size=len(times_s)) / RATE  # in step with no timer
    places = (PLACES[3 * i % len(PLACES)] for i in range(len(times_s)))
    heights_m = random.uniform(0.15, 0.8, len(times_s))
    return [
        (at_s, box((x, x + SIDE_M), (y - SIDE_M / 2, y + SIDE_M / 2), (0, height_m), pattern=7))
        for at_s, (x, y), height_m in zip(times_s, places, heights_m, strict=True)
    ]


def frames():
    for index in range(END_S * RATE):
        now_s = index / RATE
        phase = 2 * np.pi * min(now_s, DRIVEN_S) / 10
        pose = camera_pose(0.4 * (1 - np.cos(phase)), 0, HEIGHT_M, 8 * np.sin(phase), DOWN_DEGREES)
        age_s = ((now_s - at_s + 0.5 / RATE, thing) for at_s, thing in obstacles())
        boxes = [thing for seconds, thing in age_s if 0 <= seconds < BOX_PERIOD_S]
        yield replace(SENSOR.shoot(SCENE + boxes, pose, index)[0], stamp_ns=stamp_of(now_s))


def is_on(grid, thing):
    info, cells = grid.info, np.reshape(grid.data, (grid.info.height, grid.info.width))
    corners = np.array([thing[:2], thing[3:5]]) + np.array([[-0.05], [0.05]])
    origin = info.origin.position.x, info.origin.position.y
    (left, bottom), (right, top) = ((corners - origin) / info.resolution).round().astype(int)
    return bool((cells[bottom:top, left:right] == 100).any())


def delays_s(run, wanted):
    """Yields the delay of each wanted box whose place was clear before it came."""
    for at_s, thing in filter(lambda each: wanted(each[0]), obstacles()):
        came_s = run.taken[stamp_of(at_s)]
        if not is_on([grid for heard_s, grid in run.grids if heard_s < came_s][-1], thing):
            shown = (s for s, grid in run.grids if s > came_s and is_on(grid, thing))
            yield next(shown, np.inf) - came_s


def report(folder):
    run = watch(folder, "--mount", f"0 0 {HEIGHT_M} 0 {np.radians(DOWN_DEGREES)} 0")
    rows = []
    for title, wanted in ("Driving", lambda s: s < DRIVEN_S), ("Parked", lambda s: s >= DRIVEN_S):
        found = np.array(list(delays_s(run, wanted)))
        figures = np.percentile(found, (50, 95), method="higher")
        rows.append((title, len(found), *(f"{seconds:.2f} s" for seconds in figures)))
    print_table(("The robot is", "Boxes", "Median delay", "95th percentile"), rows)
    cores = run.cores(BOXES_UNTIL_S + 4, END_S)
    player = cores.pop("player")
    each = ", ".join(f"{name} {share:.2f}" for name, share in cores.items() if share >= 0.005)
    print(f"Parked, the nodes use {sum(cores.values()):.2f} cores: {each}.")
    print(f"The player, which stands for the camera, uses {player:.2f} more.")
    return run


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        report(write_recording(frames(), Path(folder)))
