import json
import os
import shutil
import sys
from itertools import count

import pytest
from mapping.maps import mapped, seen_from
from scenes import camera_pose, room
from support import files_in, in_process

from pvmap.errors import InputError
from pvmap.mapping.store.folder_layout import BACKUP, EXPORT, UNFINISHED
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.stored_map import StoredMap

CHANGES = ("os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Three maps, each with files beside it that say which one they belong to."""
    folders = {}
    for left, name in enumerate(("oldest", "old", "new")):
        folders[name] = folder = tmp_path_factory.mktemp(name)
        with mapped(seen_from(room(), [camera_pose(left=90 * left)]), folder / "map.db") as made:
            made.flush()
        for file in ("map.ply", "report.json", f"pieces/{left + 1}/map.ply", "grid.pgm")[
            : 5 - left
        ]:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(name)
        (folder / EXPORT).write_text(json.dumps({"map": name, "files": ["grid.pgm"]}))
    return folders


@pytest.fixture
def out(results, tmp_path):
    shutil.copytree(results["old"], tmp_path / "out")
    shutil.copytree(results["oldest"], tmp_path / "out" / BACKUP)
    (tmp_path / "out/notes.txt").write_text("mine")
    return tmp_path / "out"


def holding(present, backup):
    kept = {f"{BACKUP}/{name}": content for name, content in files_in(backup).items()}
    return files_in(present) | kept | {"notes.txt": b"mine"}


def overwrite(out, result, commit=True, recording=("a",)):
    with MapFolder(out, overwrite=True, recording=recording) as folder:
        shutil.copytree(result, folder.work, dirs_exist_ok=True)
        if commit:
            folder.commit()


def restore(out):
    with MapFolder(out).held() as folder:
        folder.restore()


def is_killed(job, step):
    """Runs it in a child, which ends just before it would change a folder for the step'th time."""
    if (child := os.fork()) == 0:
        steps = count()
        sys.addaudithook(lambda event, _: event in CHANGES and next(steps) == step and os._exit(9))
        try:
            job()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("job", ["overwrite", "restore"])
def test_a_kill_at_any_step_of_a_swap_loses_nothing_and_mixes_nothing(results, out, tmp_path, job):
    before, incoming = files_in(out), results["new" if job == "overwrite" else "oldest"]
    after, ends = holding(incoming, results["old"]), []
    for step in count():
        trial = shutil.copytree(out, tmp_path / str(step))
        if job == "overwrite":
            killed = is_killed(lambda folder=trial: overwrite(folder, incoming), step)
        else:
            killed = is_killed(lambda folder=trial: restore(folder), step)
        shown = {name: c for name, c in files_in(trial).items() if name in before | after}
        shown = {name: c for name, c in shown.items() if not name.startswith((BACKUP, "notes"))}
        assert "map.db" in shown
        assert any(shown.items() <= files_in(one).items() for one in (results["old"], incoming))
        with MapFolder(trial, resume=True, recording=["another"]) as folder:
            folder.commit()
        ends.append([before, after].index(files_in(trial)))
        assert not [path for path in trial.rglob("*/") if not any(path.iterdir())]
        if not killed:
            break
    assert ends == sorted(ends) and ends[0] == 0 and sum(ends) > 10


def test_restoring_twice_undoes_it(results, out):
    before = files_in(out)
    assert "To undo this" in in_process("restore", out).stdout
    assert files_in(out) == holding(results["oldest"], results["old"])
    in_process("restore", out / "map.db")
    assert files_in(out) == before


def test_a_missing_or_damaged_backup_is_refused(out):
    os.truncate(out / BACKUP / "map.db", 5000)
    before = files_in(out)
    with pytest.raises(InputError, match="damaged"):
        in_process("restore", out)
    assert files_in(out) == before
    shutil.rmtree(out / BACKUP)
    with pytest.raises(InputError, match="no backup"):
        in_process("restore", out)


def test_a_disk_without_hard_links_will_do(results, out, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    overwrite(out, results["new"])
    assert files_in(out) == holding(results["new"], results["old"])


def test_the_backup_of_a_killed_map_is_one_file_with_its_last_save(results, tmp_path):
    views = seen_from(room(), [camera_pose(left=left) for left in (0, 90)])
    with mapped(views[:1], tmp_path / "live/map.db") as writer, writer.stored() as reader:
        with reader.snapshot():
            writer.fuse(*views[1])
            writer.save()
        out = shutil.copytree(tmp_path / "live", tmp_path / "killed")
    overwrite(out, results["new"])
    assert list(files_in(out / BACKUP)) == ["map.db"]
    assert StoredMap(out / BACKUP).count() == len(writer)


def test_only_a_map_with_voxels_replaces_a_map_and_only_a_map_a_backup(results, out):
    before = files_in(out)
    with MapFolder(out, overwrite=True) as folder:
        mapped([], folder.database).close()
        folder.commit()
    assert files_in(out) == before
    (out / "map.db").unlink()
    overwrite(out, results["new"])
    assert files_in(out) == holding(results["new"], results["oldest"])


def test_an_unfinished_map_is_resumed_only_with_its_own_recording(results, out):
    before = files_in(out)
    overwrite(out, results["new"], commit=False, recording=["a", "its path"])
    with MapFolder(out, resume=True, recording=["b"]) as folder:
        assert folder.database == out / "map.db"
    assert (out / UNFINISHED / "map.db").exists()  # that run was not whole either
    assert before.items() <= files_in(out).items()
    with MapFolder(out, resume=True, recording=["mended", "its path"]) as folder:
        folder.commit()
    assert files_in(out) == holding(results["new"], results["old"])


def test_a_map_that_was_set_aside_comes_back_with_its_files(results, out):
    with MapFolder(out, resume=True) as folder:
        kept = folder.set_aside()
        shutil.copytree(results["new"], out, dirs_exist_ok=True)
    assert kept.read_bytes() == (results["old"] / "map.db").read_bytes()
    undoing = in_process("restore", kept).stdout.split()[-1]
    assert holding(results["old"], results["oldest"]).items() < files_in(out).items()
    in_process("restore", undoing)
    assert holding(results["new"], results["oldest"]).items() < files_in(out).items()
    with pytest.raises(InputError, match="nor a map_<time>"):
        in_process("restore", shutil.copy(out / "map.db", out / "map_kitchen.db"))


def test_a_file_that_only_has_one_of_our_names_is_never_deleted(results, out):
    mine = {"mesh.ply": b"mine", "pieces/thesis.txt": b"mine"}
    for name, content in mine.items():
        (out / name).write_bytes(content)
    for _ in range(2):
        overwrite(out, results["new"])
    (kept,) = out.glob("map_*")
    assert files_in(kept) == mine


def test_a_run_that_was_killed_at_its_start_does_not_take_the_folder(tmp_path):
    mapped([], tmp_path / "map.db").close()
    with MapFolder(tmp_path) as folder:
        assert not folder.database.exists() and not folder.is_apart


def test_what_a_killed_process_was_writing_is_gone_after_the_next_run(out):
    before = files_in(out) | {".4194305.thesis.txt": b""}
    for name in ("map.ply", "trajectory.txt", "thesis.txt"):
        (out / f".4194305.{name}").touch()  # no process has that number
    with MapFolder(out, resume=True):
        assert files_in(out) == before


def test_a_taken_folder_and_a_second_writer_are_refused(out):
    with pytest.raises(InputError, match="--resume"), MapFolder(out):
        pass
    with MapFolder(out, overwrite=True):
        for second in MapFolder(out, resume=True), MapFolder(out).held():
            with pytest.raises(InputError, match="Another pvmap"), second:
                pass
