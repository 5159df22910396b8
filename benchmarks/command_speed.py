"""Commands and services on a finished map

    python benchmarks/command_speed.py DATA/tum_fr1_desk DATA/apartment

Each argument is a map's folder, or a recording, which is mapped first. Each command runs once, in
the order of the rows, on a copy of the map. A cell has its CPU time on all cores, with start-up,
and its peak memory. `merge` joins a map with a copy of itself, and is left out for a large one.

The services are the query node's jobs, called in one process without DDS. Their cells have the CPU
time of one call, and the process's peak memory so far. `--only` takes a pattern of rows.
"""

import argparse
import re
import resource
import shlex
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

from measuring import Contender, print_table, pvmap

MERGED_BYTES = 40e6
COMMANDS = (
    "info MAP",
    "query MAP --class chair",
    "query MAP --text 'the sofa'",
    "query MAP --rooms",
    "query MAP --at POINT",
    "query MAP --box BOX",
    "query MAP --nearest chair --by path",
    "query MAP --robot-radius 0.3",
    "query MAP --id ID --thumbnail OUT.png --points OUT.ply",
    "export MAP --out OUT --format ply --format objects --format graph --format nav2",
    "view MAP --save OUT.rrd",
    "merge MAP COPY --out OUT",
    "embed MAP",
    "query MAP --text 'a green bottle'",
    "teach MAP --name gadget --id ID",
    "edit MAP --list",
    "edit MAP --object ID --name Fred",
    "edit MAP --object ID --erase",
    "edit MAP --undo",
    "restore MAP",
)


class Services:
    def __init__(self, folder, id, point):
        from pvmap_interfaces import srv

        from pvmap.pipeline.answering import Worker
        from pvmap.ros.services import jobs
        from pvmap.settings import GridSettings

        self._submit = partial(Worker(("", "")).submit, path=folder / "map.db", grid=GridSettings())
        find = srv.FindObjects, partial(jobs.find_objects, robot=None, show=lambda _: None)
        edit = srv.EditMap, partial(jobs.edit_map, frame="", has_mapper=False)
        self._calls = {
            "`find_objects`, the first call": (*find, {"class_name": "table"}),
            "`find_objects` by class": (*find, {"class_name": "chair"}),
            "`find_objects` by path": (*find, {"class_name": "chair", "nearest": "path"}),
            "`find_objects` by new words": (*find, {"text": "a blue box"}),
            "`what_is_at`": (srv.WhatIsAt, jobs.what_is_at, {"point": point}),
            "`get_rooms`": (srv.GetRooms, jobs.get_rooms, {}),
            "`teach` one id": (srv.Teach, jobs.teach, {"name": "gizmo", "ids": [id]}),
            "`edit_map`, a name": (*edit, {"id": id, "name": "Jane"}),
        }

    def cells(self, only):
        return {row: self._cell(*call) for row, call in self._calls.items() if re.search(only, row)}

    def _cell(self, kind, job, fields):
        start_s = time.process_time()
        job = partial(job, request=kind.Request(**fields), response=kind.Response())
        self._submit(job).result()
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        return cell(time.process_time() - start_s, peak_mb)


def cell(seconds, peak_mb):
    return f"{seconds:.{2 if seconds < 1 else 1}f} s, {peak_mb:.0f} MB"


def cost(*arguments):
    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    _, peak_mb = pvmap(*arguments)
    return cell(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s, peak_mb)


def column(source, work, only):
    """Returns a map's heading, and its cells by row."""
    from pvmap.mapping.store.folder_layout import BACKUP
    from pvmap.mapping.stored_map import StoredMap

    folder, cells = work / "map", {}
    if (source / "map.db").exists():
        shutil.copytree(source, folder)
    else:
        pvmap("map", source, "--out", folder)
    (folder / BACKUP).mkdir(parents=True, exist_ok=True)
    shutil.copy(folder / "map.db", folder / BACKUP)
    with StoredMap(folder) as stored:
        things, voxels = stored.object_list().objects, stored.count()
    thing = sorted(things, key=lambda each: max(each.size))[len(things) // 2]
    values = {"MAP": [folder], "COPY": [folder / BACKUP], "ID": [thing.id], "POINT": thing.centre}
    values["BOX"] = thing.corners.ravel()
    is_large = (folder / "map.db").stat().st_size > MERGED_BYTES
    for index, command in enumerate(COMMANDS):
        if re.search(only, command) and not (is_large and "COPY" in command):
            words = (w.replace("OUT", f"{work}/{index}") for w in shlex.split(command))
            cells[f"`{command}`"] = cost(*(each for w in words for each in values.get(w, [w])))
        if command == "edit MAP --list":  # the map is embedded by now, and has no edits yet
            services = Contender(Services, folder, thing.id, list(thing.centre))
            answers = services.call("cells", only)[0]
            services.close()
    return f"`{source.name}`, {voxels / 1e6:.2f} million voxels", cells | answers


def main(maps, only):
    columns = []
    for source in maps:
        with tempfile.TemporaryDirectory() as work:
            columns.append(column(source, Path(work), only))
    rows = dict.fromkeys(row for _, cells in columns for row in cells)
    print_table(
        ["Command or service", *(heading for heading, _ in columns)],
        [[row, *(cells.get(row, "") for _, cells in columns)] for row in rows],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path, nargs="+")
    parser.add_argument("--only", default="")
    main(**vars(parser.parse_args()))
