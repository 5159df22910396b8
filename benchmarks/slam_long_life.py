"""Tracking for a day

    PYTHONPATH=test python benchmarks/slam_long_life.py [HOURS]

A robot with wheel odometry that is 2 % off drives to random goals in two generated rooms, at 0.3 m
a second. So that a day takes minutes, it has a 160x120 camera and a frame every 20 cm. The
corrections are read as SLAM's node reads them. Time is the CPU time of both of SLAM's threads.
"""

import sys
import time
from dataclasses import replace
from itertools import islice

import numpy as np
import psutil
from mapping.maps import SMALL
from mapping.roaming import furnished, roam
from measuring import print_table

from pvmap.geometry.poses import interpolate, motion_between
from pvmap.slam.system import Slam

ROOMS, FRAMES_AN_HOUR, HOUR_NS = (2, 1), 5400, 3600 * 10**9
FRAMES_A_PATH = 30


def hours(count):
    """Yields a row for each hour."""
    scene, slam, poses = furnished(ROOMS, day=0), Slam(), roam(ROOMS, seed=1)
    by_wheels = last = next(poses)
    for hour in range(count):
        seconds, errors_m = 0.0, []
        for index, pose in enumerate(islice(poses, FRAMES_AN_HOUR), hour * FRAMES_AN_HOUR):
            stamp_ns = index * HOUR_NS // FRAMES_AN_HOUR
            frame = replace(SMALL.shoot(scene, pose, index)[0], stamp_ns=stamp_ns)
            by_wheels = by_wheels @ interpolate(np.eye(4), np.linalg.inv(last) @ pose, 1.02)
            slam.wheels.add_camera(stamp_ns, by_wheels)
            last, start_s = pose, time.process_time()
            estimate = slam.track(frame)
            corrections = slam.latest_corrections if index % FRAMES_A_PATH else slam.corrections
            seconds += time.process_time() - start_s
            if estimate:
                found = corrections.at(stamp_ns)[0] @ estimate.T_odom_camera
                errors_m.append(motion_between(found, pose)[0])
        yield (
            hour + 1,
            f"{len(errors_m) / FRAMES_AN_HOUR:.1%}",
            f"{100 * np.median(errors_m):.1f} cm",
            slam.counts["anchors"],
            f"{1e3 * seconds / FRAMES_AN_HOUR:.1f} ms",
            f"{psutil.Process().memory_info().rss / 1e6:.0f} MB",
        )


if __name__ == "__main__":
    rows = list(hours(int(sys.argv[1]) if sys.argv[1:] else 24))
    shown = [row for row in rows if row[0] in (1, 2, 6, 12, len(rows))]
    print_table(("Hour", "Tracked", "Median error", "Anchors", "A frame", "Memory"), shown)
