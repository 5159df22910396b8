"""Real runs over an existing map, cut short in every way. Each time the old map comes back whole.

PVMAP_KILLS=1000 adds the remaining live cases, and so many kills at random moments.
"""

import os
import random
import resource
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, product

import psutil
from support import PVMAP, files_in, in_process, read_vertices, report_in, write_recording

from pvmap.errors import Fault
from pvmap.mapping.store.folder_layout import BACKUP, FILES, UNFINISHED
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.stored_map import StoredMap

SEED, AT_ONCE, LIVE_SHARE = 14, 3, 0.04
FAULTS = ("Ctrl-C", "SIGTERM", "kill -9", "a node's death", "a full disk")
# What shows that the run has come so far, and how much later the fault may strike.
MOMENTS = {
    "start": (lambda work: work.exists(), 0.3),
    "middle": (lambda work: any(f.stat().st_size > 1e5 for f in work.glob("map.db")), 0.1),
    "finish": (lambda work: any(work.glob("*map.ply")), 0.02),
}
ANY_MOMENT = {"start": 1.0, "middle": 0.8, "finish": 0.4}


def strike(run, fault, chance):
    family = [run, *run.children(recursive=True)]
    if fault == "a full disk":
        for process in family:
            process.rlimit(resource.RLIMIT_FSIZE, (0, 0))
    elif fault == "a node's death":  # offline, the pose graph's process is the only one
        if children := family[1:]:  # the last may have ended since the moment came
            chance.choice(children).kill()
    elif fault == "kill -9":
        for process in chance.choice([family, family[:1]]):
            process.kill()
    else:
        run.send_signal(signal.SIGINT if fault == "Ctrl-C" else signal.SIGTERM)


def cut_short(command, fault, has_come, delay_s, chance):
    """The exit status and the messages, once no process of the run is left."""
    run = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    with suppress(psutil.NoSuchProcess):
        while run.poll() is None:
            with suppress(FileNotFoundError):
                if has_come() and (fault != "a node's death" or run.children()):
                    break
            time.sleep(0.003)
        time.sleep(delay_s)
        strike(run, fault, chance)
    try:
        _, messages = run.communicate(timeout=120)  # the nodes share its pipe
    finally:
        with suppress(psutil.NoSuchProcess):
            run.kill()
    return run.returncode, messages


def test_the_old_map_comes_back_whole_whatever_cuts_a_run_short(room_views, tmp_path):
    recording = write_recording(tmp_path / "new", room_views[10:18])
    options = ["--model", "fast", "--voxel-size", "0.1"]
    in_process(
        "map", write_recording(tmp_path / "a", room_views[:3]), "--out", tmp_path / "old", *options
    )
    old = files_in(tmp_path / "old")

    def trial(index, case):
        (command, fault, moment, latest_s), chance = case, random.Random(f"{SEED} {index}")
        out = shutil.copytree(tmp_path / "old", tmp_path / str(index))
        words = [*PVMAP, command, recording, "--out", out, "--overwrite", *options]
        domain = int(os.environ["ROS_DOMAIN_ID"]) + 1 + index % 25
        status, messages = cut_short(
            ["env", f"ROS_DOMAIN_ID={domain}", *words],
            fault,
            lambda: MOMENTS[moment][0](out / UNFINISHED),
            chance.uniform(0, latest_s),
            chance,
        )
        assert "Traceback" not in messages or fault == "kill -9", (case, messages)
        assert (out / "map.db").exists(), case
        with MapFolder(out).held():  # a swap that was begun is carried out
            is_replaced = (out / BACKUP).exists()
        if is_replaced:
            assert status in (0, -signal.SIGKILL) or fault in FAULTS[:2], (case, messages)
            assert not (report_in(out)["failure"] or report_in(out)["interrupted"]), case
            assert {path.name for path in out.iterdir()} - {"pieces"} == {*FILES, BACKUP}, case
            with StoredMap(out) as stored:
                assert len(read_vertices(out / "map.ply")) == stored.count(), case
            with MapFolder(out).held() as folder:
                folder.restore()
            shutil.rmtree(out / BACKUP)
        else:
            assert status != 0, (case, messages)
            assert fault != "a full disk" or status == Fault.DISK, (case, messages)
        with MapFolder(out, resume=True, recording=["another"]) as folder:
            folder.commit()
        assert files_in(out) == old and len(list(out.iterdir())) == len(old), case
        shutil.rmtree(out)
        return is_replaced

    cases = [(c, f, m, MOMENTS[m][1]) for c, f, m in product(("live", "map"), FAULTS, MOMENTS)]
    if "PVMAP_KILLS" not in os.environ:  # nodes are slow to start, so each fault skips one moment
        skipped = set(zip(FAULTS, cycle(["middle", "finish"]), strict=False))
        cases = [case for case in cases if case[0] == "map" or case[1:3] not in skipped]
    chance, planned = random.Random(SEED), len(cases)
    for _ in range(int(os.environ.get("PVMAP_KILLS", 0))):
        command = "live" if chance.random() < LIVE_SHARE else "map"
        cases.append((command, "kill -9", *chance.choice(list(ANY_MOMENT.items()))))
    with ThreadPoolExecutor(AT_ONCE) as pool:
        replaced = list(pool.map(trial, range(len(cases)), cases))
    print(f"{len(cases)} runs, of which {sum(replaced)} had replaced the map")
    outcomes = {case[:3]: each for case, each in zip(cases, replaced[:planned], strict=False)}
    assert not any(outcomes[c, f, "start"] for c in ("live", "map") for f in FAULTS[:3])
    assert outcomes["map", "a node's death", "start"]
