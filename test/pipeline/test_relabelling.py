"""A stored map is labelled anew, and keeps all else that it knows."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from mapping.maps import CLASSES, mapped
from pipeline.days import MONDAY, MONDAY_NS, PATH, map_day, read, things_in
from scenes import PERSON, Sensor, box, lidar_pose, room, scan
from support import files_in, in_process, report_in

from pvmap.errors import InputError, MapInUseError
from pvmap.mapping.scan_views import views_of
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.store.session import sessions_of
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.words.records import Concept
from pvmap.pipeline.remaking.relabelling import folder_for, relabel
from pvmap.semantics.classes import ClassTable, SemanticClass
from pvmap.semantics.labelled_frame import LabelledFrame, LabelledScan
from pvmap.settings import MapSettings, Settings

FORMAT_1 = Path(__file__).parents[1] / "mapping/store/format_1.db"
SCENE = [*MONDAY, box((0.3, 0.6), (-0.2, 0.2), (0, 0.9), PERSON)]
NAMES = ["person", "night stand", "table", "cabinet", "ceiling", "floor", "wall"]
OTHER_TABLE = ClassTable(
    classes=[SemanticClass(id=id, name=name, colour="#808080") for id, name in enumerate(NAMES, 1)]
)


class OtherModel:
    """Knows the scene's true labels, in a class table that calls a chair a night stand."""

    classes, concurrency = OTHER_TABLE, 2

    def __init__(self, fails_at=None):
        self._shots = [Sensor().shoot(SCENE, pose, index) for index, pose in enumerate(PATH)]
        self._fails_at, self.ups = fails_at, {}

    def segment(self, frame):
        index = np.argmin([np.abs(shot.depth - frame.depth).sum() for shot, _ in self._shots])
        if index == self._fails_at:
            raise KeyboardInterrupt
        self.ups[index] = frame.up.direction
        ids = CLASSES.translation_to(OTHER_TABLE)[self._shots[index][1][::4, ::4]]
        channels = np.where(ids, ids - 1, NAMES.index("night stand"))
        return LabelledFrame(frame, (0.93 * np.eye(7) + 0.01).astype(np.float32)[channels])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with StoredMap(folder := map_day(tmp_path_factory.mktemp("map"), SCENE, MONDAY_NS)) as stored:
        stored.rename_room(stored.rooms()[0].id, "studio")
        stored.lexicon.teach({"parcel": Concept(np.ones(4)).having([np.ones(4)])})
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "map")


def relabelled(path, model, out=None):
    return relabel(path, folder_for(path, out, overwrite=False), model, Settings())


def test_another_class_table_changes_only_the_labels(original, folder):
    changes = relabelled(folder, model := OtherModel())["changes"]
    before, after = things_in(original), things_in(folder)
    before["night stand"] = before.pop("chair")
    assert {name: t.id for name, t in after.items()} == {name: t.id for name, t in before.items()}
    assert [(each["was"], each["name"]) for each in changes.pop("relabelled")] == [
        ("chair", "night stand")
    ]
    assert not any(changes.values())
    np.testing.assert_allclose([model.ups[i] for i in range(len(PATH))], np.array(PATH)[:, 2, :3])

    with StoredMap(folder) as stored:
        assert stored.classes == OTHER_TABLE and "person" not in stored.info()["classes"]
        assert "studio" in [each.name for each in stored.rooms()]
        assert list(stored.lexicon.taught()) == ["parcel"]
        np.testing.assert_array_equal(stored.camera_poses(), PATH)
    assert read(folder, sessions_of) == read(original, sessions_of)
    assert files_in(folder)["trajectory.txt"] == files_in(original)["trajectory.txt"]

    in_process("restore", folder)
    assert files_in(original).items() <= files_in(folder).items()


def test_a_label_by_the_user_outlives_the_models(folder):
    in_process("edit", folder, "--object", things_in(folder)["chair"].id, "--label", "table")
    relabelled(folder, OtherModel())
    with StoredMap(folder) as stored:
        assert sorted(thing.name for thing in stored.objects()) == ["cabinet", "table", "table"]


def test_an_interrupted_run_leaves_the_map_as_it_was(original, folder):
    with pytest.raises(KeyboardInterrupt):
        relabelled(folder, OtherModel(fails_at=3))
    assert files_in(folder) == files_in(original) and not (folder / "map.unfinished").exists()


def test_a_map_that_is_being_written_is_relabelled_only_into_another_folder(original, folder):
    with MapFolder(folder).held():
        with pytest.raises(MapInUseError):
            relabelled(folder, OtherModel())
        relabelled(folder, OtherModel(), out := folder.with_name("out"))
    assert files_in(folder) == files_in(original) and "night stand" in things_in(out)
    with pytest.raises(InputError, match="would change"):
        relabelled(folder, OtherModel(), folder)


def test_scans_keep_their_labels_and_so_refuse_other_classes(tmp_path):
    points = scan(room(), lidar_pose())[::7]
    answers = np.full((len(points), 40), 1 / 40, np.float32)
    labelled = LabelledScan(0, points, np.zeros(points.shape, np.uint8), answers)
    views = list(views_of(labelled, MapSettings(voxel_size_m=0.1)))[:1]
    with mapped(views, tmp_path / "map.db", voxel_size_m=0.1) as semantic_map:
        semantic_map.save()
    with pytest.raises(InputError, match="LiDAR"):
        relabelled(tmp_path, model := OtherModel())
    model.classes = CLASSES
    assert "LiDAR" in relabelled(tmp_path, model)["notes"][0] and not model.ups


def test_the_command_relabels_a_map_of_format_1_with_a_real_model(tmp_path):
    shutil.copy(FORMAT_1, tmp_path / "map.db")
    assert "pvmap restore" in in_process("relabel", tmp_path, "--model", "default").stdout
    assert (tmp_path / "map.backup/map.db").read_bytes() == FORMAT_1.read_bytes()
    old, new = (read(each, MapFile.keyframes) for each in (tmp_path / "map.backup", tmp_path))
    assert [(k.id, k.piece) for k in new] == [(k.id, k.piece) for k in old]
    assert all(keyframe.room_kinds is not None for keyframe in new)
    assert report_in(tmp_path)["classes"] != report_in(tmp_path)["classes_before"]
