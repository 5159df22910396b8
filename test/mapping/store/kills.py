"""Maps, corrects and pages in a child process, and kills it at random: kills.py FOLDER COUNT."""

import os
import signal
import sys
import time
from itertools import count
from pathlib import Path

import cv2
import numpy as np
from mapping.maps import mapped, seen_from, share_in_place, voxels_of
from scenes import camera_pose, room

from pvmap.geometry.corrections import Corrections
from pvmap.mapping.stored_map import StoredMap

KEYFRAMES = seen_from(room(), [camera_pose(left=45 * i, down=20) for i in range(8)])
ELSEWHERE = KEYFRAMES[0][0], camera_pose(8, down=20)
SETTINGS = {"voxel_size_m": 0.1, "memory_mb": 1}


def map_for_ever(path, saved, in_part):
    """With `in_part`, one keyframe never moves, so that corrections redo only a part of the map."""
    semantic_map = mapped([ELSEWHERE] * in_part, path, **SETTINGS)
    semantic_map.log.session.start()
    for index in count():
        semantic_map.fuse(*KEYFRAMES[index % len(KEYFRAMES)])
        shifted = np.eye(4)[None] + 0.5 * ((index + 1) // 2 % 2) * np.eye(4, k=3)
        semantic_map.correct(Corrections(T_map_camera=shifted))
        for _ in range(12):
            semantic_map.follow_corrections()
        semantic_map.save()
        os.write(saved, b".")


def check(path, saves, in_part):
    with StoredMap(path) as stored:
        assert stored.info()["keyframes"] >= min(saves, len(KEYFRAMES))
        poses = stored.camera_poses()
    with mapped([], path, **SETTINGS) as resumed:
        kept = [KEYFRAMES[max(id - in_part, 0) % len(KEYFRAMES)][0] for id in resumed.log.keyframes]
        resumed.fuse(*KEYFRAMES[0])
        resumed.flush()
        assert not resumed.file.stale_rows()
        expected = voxels_of(mapped([*zip(kept, poses, strict=True), KEYFRAMES[0]], **SETTINGS))
        assert share_in_place(voxels_of(resumed), expected, 0.1) > 0.999
        assert share_in_place(expected, voxels_of(resumed), 0.1) > 0.999


if __name__ == "__main__":
    cv2.setNumThreads(0)  # its threads would not survive the fork
    voxels_of(mapped(KEYFRAMES[:1]))
    for kill, delay_s in enumerate(np.random.default_rng(0).uniform(0, 0.04, int(sys.argv[2]))):
        path, (heard, saved) = Path(sys.argv[1], str(kill), "map.db"), os.pipe()
        if (child := os.fork()) == 0:
            map_for_ever(path, saved, in_part=kill % 2)
        os.close(saved)
        while not path.exists():
            time.sleep(0.001)
        saves = sum(len(os.read(heard, 1)) for _ in range(kill % 7))  # however slow the machine
        time.sleep(delay_s)
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        check(path, saves + len(os.read(heard, 10_000)), in_part=kill % 2)
        print("resumed")
