"""The mapper's time, memory and file, hour by hour, as a robot lives in two generated rooms.

    PYTHONPATH=test python benchmarks/long_life.py day|sessions [HOURS [KEYFRAMES_AN_HOUR]]

`day` is one run. With `sessions`, each hour is a run that resumes the map, finishes it and exports
it, and a box in each room moves between runs. At the end, the map is rebuilt from the keyframes
that were kept, and compared with what all keyframes gave.
"""

import os
import resource
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from mapping.maps import CLASSES, labelled
from mapping.roaming import TINY, compared_with_rebuild, furnished, roam

from pvmap.geometry.up import SURE, Up
from pvmap.mapping.semantic_map import load_kernels
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.pipeline.mapper import Mapper
from pvmap.settings import MapSettings

ROOMS, SETTINGS = (2, 1), MapSettings(voxel_size_m=0.1)


@contextmanager
def timing(seconds, name):
    start_s = time.process_time()
    yield
    seconds[name] += time.process_time() - start_s


def drive(mapper, scene, hour, keyframes, seconds):
    for index, pose in enumerate(islice(roam(ROOMS, hour), keyframes), hour * keyframes):
        with timing(seconds, "rendering"):
            seen = labelled(scene, pose, index, TINY)
        mapper.fuse(replace(seen, frame=replace(seen.frame, up=Up(pose[2, :3], SURE))), pose)
        mapper.run_due_tasks()


def live(folder, has_sessions, hours, keyframes):
    """Yields the figures of each hour."""
    with ExitStack() as run:
        for hour in range(hours):
            with timing(seconds := Counter(), "all"):
                if has_sessions or not hour:
                    run.close()
                    mapper = run.enter_context(Mapper(MapFolder(folder), CLASSES, SETTINGS))
                drive(mapper, furnished(ROOMS, hour * has_sessions), hour, keyframes, seconds)
                (mapper.finish if has_sessions else mapper.flush)()
            mapping_s = seconds["all"] - seconds["rendering"]
            yield {
                "CPU ms a keyframe": 1000 * mapping_s / keyframes,
                "in renderings": mapping_s / seconds["rendering"],  # which cancels other load
                "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
                "keyframes": len(mapper.map.log.keyframes),
                "file MB": mapper.map.path.stat().st_size / 1e6,
            }
        report("rebuilt", compared_with_rebuild(mapper.map))


def report(title, figures):
    print(f"{title}:", ", ".join(f"{name} {x:.4g}" for name, x in figures.items()), flush=True)


def main(kind, hours=None, keyframes=1200):
    has_sessions, figures = {"day": False, "sessions": True}[kind], []
    hours = int(hours or (20 if has_sessions else 24))
    load_kernels()
    with TemporaryDirectory() as scratch, TemporaryDirectory() as folder:
        next(live(Path(scratch), True, 1, 300))  # so that the first hour compiles nothing
        for each in live(Path(folder), has_sessions, hours, int(keyframes)):
            figures.append(each)
            report(f"hour {len(figures)}", each)
    first, last = (np.array(list(figures[hour].values())) for hour in (0, -1))
    report("last over first", dict(zip(figures[0], last / first, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
