"""Tracking on long walks

    PYTHONPATH=test python benchmarks/slam_generated.py

This tracks a camera through generated flats. The first two results give the position error at the
end of a loop through four rooms, before and after loop closure. The third shows how the time for a
frame changes when the map grows to ten times its size.
"""

import time

import numpy as np
from scenes import Sensor, camera_pose, flat, round_the_flat, walk
from slam.runs import Run, errors

from pvmap.slam.system import Slam

SENSORS = {
    "With noisy depth": Sensor(noise=0.003),
    "With calibration 1.5 % off too": Sensor(noise=0.003, focal_error=0.015, tilt=0.005),
}


def loop():
    path = round_the_flat()
    for name, sensor in SENSORS.items():
        run = Run(sensor.film(flat(), path))
        drifted, closed = (100 * errors(poses, path)[-1, 0] for poses in (run.odometry, run.poses))
        print(f"- {name}: {drifted:.1f} cm by odometry, {closed:.1f} cm with the loop closed.")


def growth(rooms=50):
    """The last tenth of one walk takes turns with the first tenth of another."""
    scene, sensor = flat(rooms + 2, 1), Sensor(noise=0.003)
    stops = [camera_pose(2 + 2 * i, 2, left=25 * (-1) ** i, down=15) for i in range(2 * rooms - 1)]
    path, old, young = walk(stops), Slam(live=True), Slam(live=True)
    tenth, seconds = len(path) // 10, {young: [], old: []}
    for index, pose in enumerate(path):
        turns = [(old, pose)]
        if index >= len(path) - tenth:
            turns.append((young, path[index - len(path) + tenth]))
        for slam, at in turns:
            frame, _ = sensor.shoot(scene, at, index)
            start = time.perf_counter()
            assert slam.track(frame)
            seconds[slam].append(time.perf_counter() - start)
    first, last = (1e3 * np.mean(times[-tenth + 1 :]) for times in seconds.values())
    print(
        f"- {len(path)} frames through {rooms} rooms: {first:.1f} ms a frame in the first "
        f"tenth and {last:.1f} ms in the last, {last / first:.2f} times as long. "
        f"The slowest frame took {1e3 * max(seconds[old][1:]):.0f} ms."
    )


if __name__ == "__main__":
    loop()
    growth()
