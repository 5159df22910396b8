"""The mapper's time, memory and file, hour by hour, as a robot lives in two generated rooms.

    PYTHONPATH=test python benchmarks/long_life.py day|sessions [HOURS [KEYFRAMES_AN_HOUR]]

`day` is one run. With `sessions`, each hour is a process that resumes the map, finishes it and
exports it, and a box in each room moves between runs. At the end, the map is rebuilt from the
keyframes that were kept, and compared with what all keyframes gave.
"""

import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from mapping.maps import CLASSES
from mapping.roaming import compared_with_rebuild, labelled_roaming

from pvmap.mapping.semantic_map import load_kernels
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.pipeline.mapper import Mapper
from pvmap.settings import MapSettings

ROOMS, SETTINGS = (2, 1), MapSettings(voxel_size_m=0.1)


def drive(mapper, keyframes):
    """Maps the keyframes, and returns the CPU time that it took to render them."""
    rendering_s, start_s = 0.0, time.process_time()
    for keyframe in keyframes:
        rendering_s += time.process_time() - start_s
        mapper.fuse(*keyframe)
        mapper.run_due_tasks()
        start_s = time.process_time()
    return rendering_s


def run(folder, hours, keyframes):
    """Maps these hours in one session, and returns the figures of each."""
    load_kernels()
    figures, start_s = [], time.process_time()
    with Mapper(MapFolder(folder), CLASSES, SETTINGS) as mapper:
        for hour in hours:
            rendering_s = drive(mapper, labelled_roaming(ROOMS, hours[0], hour, keyframes))
            (mapper.finish if len(hours) == 1 else mapper.flush)()
            mapping_s, start_s = time.process_time() - start_s - rendering_s, time.process_time()
            figures.append(
                {
                    "CPU ms a keyframe": 1000 * mapping_s / keyframes,
                    "in renderings": mapping_s / rendering_s,  # which other load changes far less
                    "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
                    "keyframes": len(mapper.map.log.keyframes),
                    "file MB": mapper.map.path.stat().st_size / 1e6,
                }
            )
            report(f"hour {hour + 1}", figures[-1])
    return figures


def report(title, figures):
    print(f"{title}:", ", ".join(f"{name} {x:.4g}" for name, x in figures.items()), flush=True)


def main(kind, hours=None, keyframes=1200):
    hours = range(int(hours or {"day": 24, "sessions": 20}[kind]))
    runs = [hours] if kind == "day" else [[hour] for hour in hours]
    with (
        TemporaryDirectory() as scratch,
        TemporaryDirectory() as name,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as pool,
    ):
        print("A trial comes first, so that the first hour compiles nothing.", flush=True)
        pool.submit(run, Path(scratch), [0], 20).result()
        folder, keyframes = Path(name), int(keyframes)
        figures = [f for each in runs for f in pool.submit(run, folder, each, keyframes).result()]
        report("last over first", {key: x / figures[0][key] for key, x in figures[-1].items()})
        with Mapper.of_stored(MapFolder(folder)) as mapper:
            report("rebuilt", compared_with_rebuild(mapper.map))


if __name__ == "__main__":
    main(*sys.argv[1:])
