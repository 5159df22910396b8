"""Pausing the mapper, loading another map, changing its settings, and ending its run."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from mapping.maps import CLASSES, labelled, mapped, seen_from
from nav_msgs.msg import Path
from rclpy.parameter import Parameter
from ros.bench import Bench
from ros.edge import needs
from ros.mapper_bench import MapperBench, cells_around
from scenes import CHAIR, box, camera_pose, film, room
from support import files_in, write_recording

from pvmap.errors import InputError
from pvmap.mapping.layers.grid import OCCUPIED, UNKNOWN
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.store.session import sessions_of
from pvmap.mapping.stored_map import StoredMap
from pvmap.recordings.messages import decode_pose, decode_stamp
from pvmap.ros import messages, topics
from pvmap.ros.base import diagnostics, inputs
from pvmap.ros.map_state import MapState, Playback
from pvmap.ros.mapper import requests
from pvmap.ros.mapper.intake import UNWANTED
from pvmap.ros.mapper.placer import UNCONFIRMED
from pvmap.ros.nodes.keyframe_selector import KeyframeSelectorNode
from pvmap.ros.nodes.player import PlayerNode
from pvmap.ros.nodes.slam import SlamNode
from pvmap.ros.publishers import map_topics
from pvmap.semantics.classes import ClassTable
from pvmap.settings import GridSettings

ROOM, POSE, FAR_M = room(), camera_pose(down=25), 8
WITH_CHAIR = [*ROOM, box((1.4, 1.7), (-0.2, 0.2), (0, 0.9), CHAIR)]
AWAY = FAR_M * np.eye(4, k=3)


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(diagnostics, "PERIOD_S", 0.05)
    monkeypatch.setattr(map_topics, "CLOUD_PERIOD_S", 0.05)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Two maps of one room. In the frame of `far`, the room lies further along x."""
    folder = tmp_path_factory.mktemp("maps")
    views = seen_from(WITH_CHAIR, [camera_pose(left=left, down=35) for left in range(0, 360, 60)])
    for name, shift in ("near", 0), ("far", AWAY):
        (folder / name).mkdir()
        with mapped([(v, pose + shift) for v, pose in views], folder / name / "map.db") as each:
            each.flush()
    return folder


@pytest.fixture
def maps(made, tmp_path):
    return shutil.copytree(made, tmp_path / "maps")


def stamps_in(folder):
    with StoredMap(folder) as stored:
        return [keyframe.stamp_ns for keyframe in stored.file.keyframes()]


def test_a_pause_adds_nothing_but_follows_corrections_and_outlasts_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(requests, "PATIENCE_S", 0)
    out = tmp_path / "out"
    with MapperBench(out, resume=True, voxel_size_m=0.1, state_file=tmp_path / "state") as bench:
        bench.announce()
        first = bench.send_keyframe(ROOM, 0)
        assert bench.call("pause").success
        unwanted = bench.send_keyframe(ROOM, 40, fused=False)
        bench.until(lambda: bench.node.meter.dropped[UNWANTED])
        assert bench.wait_for_status("paused").level == DiagnosticStatus.OK
        header = messages.header(first, "map")
        moved = PoseStamped(header=header, pose=messages.pose(POSE + AWAY))
        bench.send(topics.KEYFRAME_POSES, Path(header=header, poses=[moved]))
        bench.until(lambda: bench.map.log.latest.T_map_camera[0, 3] == pytest.approx(FAR_M))

        bench.restart()
        assert bench.node.activity() == "paused" and stamps_in(out) == [first]
        bench.announce()
        bench.send_keyframe(ROOM, 80, fused=False)
        bench.until(lambda: bench.node._intake._posed_ns > unwanted and bench.node.meter.dropped)
        wanted = bench.listen(topics.KEYFRAME_WANTED)
        assert bench.call("resume").success
        bench.until(lambda: wanted)
        bench.send_labelled(labelled(ROOM, POSE, 3), POSE)  # taken in the pause, and labelled late
        bench.until(lambda: bench.node.meter.dropped[UNWANTED] == 2)
        last = bench.send_keyframe(ROOM, 120)
    assert stamps_in(out) == [first, last]


def test_the_selector_rests_in_a_pause_and_takes_the_silence_for_no_fault(room_views, monkeypatch):
    with Bench(KeyframeSelectorNode) as bench:
        bench.send(topics.MAP_STATE, MapState(paused=True).message())
        bench.until(lambda: bench.node.activity() == "paused")
        keyframes, view = bench.listen(topics.KEYFRAME_POINTS), room_views[0]
        bench.advertise(topics.KEYFRAME_DONE)
        bench.send_frame(view.frame)
        header = messages.header(view.frame.stamp_ns, "odom")
        bench.send(topics.ODOM, messages.odometry(header, "optical", view.pose))
        bench.until_delivered()
        monkeypatch.setattr(inputs, "SILENCE_S", 0)
        assert bench.wait_for_status("paused").level == DiagnosticStatus.OK
        assert not bench.node.meter.counts["frames"]
        bench.send(topics.MAP_STATE, MapState().message())
        bench.until(lambda: keyframes)


def test_slam_finds_the_robot_in_a_loaded_map_and_restarted_nodes_stay_in_it(maps, tmp_path):
    (frame,) = film(WITH_CHAIR, [pose := camera_pose(left=5, down=35)])
    view, out, far = labelled(WITH_CHAIR, pose), tmp_path / "out", maps / "far"

    def track(second):
        """Returns the frame as a keyframe, with its pose in odom."""
        bench.send_frame(replace(frame, stamp_ns=(stamp_ns := round(second * 1e9))))
        bench.until(lambda: odometry and decode_stamp(odometry[-1].header) == stamp_ns)
        keyframe = replace(view, frame=replace(view.frame, stamp_ns=stamp_ns))
        return keyframe, decode_pose(odometry[-1].pose.pose)

    def map_frame(second):
        """Returns the keyframe's x in the map."""
        keyframe, sender = track(second), bench.advertise(topics.KEYFRAME_POSE)
        bench.until(lambda: sender.get_subscription_count() == 2)
        bench.send_labelled(*keyframe, with_odometry=False)
        bench.until(lambda: (k := bench.map.log.latest) and k.stamp_ns == round(second * 1e9))
        return bench.map.log.latest.T_map_camera[0, 3]

    before = stamps_in(far)
    parameters = {"resume": True, "voxel_size_m": 0.1, "state_file": tmp_path / "state"}
    with MapperBench(out, SlamNode, **parameters) as bench:
        bench.announce()
        odometry, states = bench.listen(topics.ODOM), bench.listen(topics.TRACKING)
        assert map_frame(10) == pytest.approx(0, abs=0.1)
        under_way = track(10.1)
        bench.node._intake._posed_ns = 0  # as if its odometry were late too
        assert str(out) in bench.node.load(str(far / "map.db"), True, (FAR_M + 0.5, 0, 0.2))
        assert (out / "map.ply").exists()
        bench.send_labelled(*under_way, with_odometry=False)
        bench.until(lambda: states and states[-1].data == "lost")
        assert map_frame(10.2) == pytest.approx(FAR_M, abs=0.05)
        assert bench.node.meter.dropped[UNCONFIRMED] + bench.node.meter.dropped[UNWANTED] == 1

        bench.renew(bench.node, bench.others[0])
        assert bench.map.path == far / "map.db" and not bench.map.read_only
        assert bench.others[0]._poses._atlas.poses[:, 0, 3] == pytest.approx(FAR_M, abs=0.05)
    assert stamps_in(out) == [10 * 10**9]
    assert set(stamps_in(far)) - set(before) == {10_200_000_000}


def test_a_map_that_cannot_be_loaded_is_refused_and_the_present_one_goes_on(maps, tmp_path):
    far, out = maps / "far", tmp_path / "out"
    SemanticMap(CLASSES, path=maps / "empty/map.db").close()
    SemanticMap(ClassTable(classes=CLASSES.classes[::-1]), path=maps / "other/map.db").close()
    (maps / "cut").mkdir()
    (maps / "cut/map.db").write_bytes((far / "map.db").read_bytes()[:50_000])
    (maps / "near/map.unfinished").mkdir()
    before = files_in(maps)
    with MapperBench(out, voxel_size_m=0.1) as bench, MapFolder(far, resume=True):
        bench.announce()
        bench.send_keyframe(ROOM, 0)
        assert bench.call("save_map").success
        for arguments, cause in (
            (("",), "Give the map"),
            (("a\x1b[2Jb",), "printable"),
            ((maps / "typo",), "There is no map"),
            ((out / "map.ply",), "is no map"),
            ((maps / "cut",), "damaged"),
            ((maps / "empty",), "is empty"),
            ((maps / "other",), "other classes"),
            ((far, True), "Another pvmap is writing"),
            ((out, True), "already has"),
            ((maps / "near", True), "would delete"),
            ((far, False, (1, 2)), "three numbers"),
            ((far, False, (1, 2, 0)), "initial_pose is for SLAM"),
        ):
            with pytest.raises(InputError, match=cause):
                bench.node.load(str(arguments[0]), *arguments[1:])
        bench.send_keyframe(ROOM, 90)
    assert len(stamps_in(out)) == 2 and files_in(maps) == before


def test_one_map_is_added_to_and_only_localised_in_by_turns(maps):
    near, before = maps / "near", stamps_in(maps / "near")
    with MapperBench(near, overwrite=True) as bench, pytest.raises(InputError, match="replace"):
        bench.node.load(str(near))
    with MapperBench(near, resume=True) as bench:
        bench.announce()
        bench._index = 10
        first = bench.send_keyframe(ROOM, 30)
        assert "only localising" in bench.node.load(str(near))
        assert not bench.call("pause").success
        bench.send_keyframe(ROOM, 90, fused=False)
        bench.until(lambda: bench.node.meter.dropped[UNWANTED])
        bench.node.load(str(near), resume=True)
        last = bench.send_keyframe(ROOM, 150)
    assert set(stamps_in(near)) - set(before) == {first, last}


def test_a_mapper_that_only_localises_serves_the_loaded_maps_grid(maps):
    needs("pvmap_interfaces")
    from pvmap_interfaces.srv import LoadMap

    before, far = files_in(maps), str(maps / "far")
    with MapperBench(maps / "near", localise_only=True) as bench:
        grids, states = bench.listen(topics.GRID), bench.listen(topics.MAP_STATE)
        refused = bench.call("load_map", LoadMap, map=far, resume=True)
        assert not refused.success and "localise_only" in refused.message
        assert bench.call("load_map", LoadMap, map=far).success
        bench.until(lambda: grids and OCCUPIED in cells_around(grids[-1], FAR_M + 1.5, 0))
        bench.until(lambda: states and MapState.of(states[-1]).database == f"{far}/map.db")
    assert files_in(maps) == before


def test_the_grid_the_mask_and_the_goals_follow_new_settings_without_a_gap(maps, tmp_path):
    def set_(**values):
        changes = [Parameter(name, value=value) for name, value in values.items()]
        return bench.node.set_parameters_atomically(changes)

    def at(heard, x=1.5, y=0):
        return max(cells_around(heard[-1], x, y, 0.05)) if heard else None

    def goal():
        return json.loads(objects[-1].data)["objects"][0]["goal"]

    parameters = {"localise_only": True, "state_file": tmp_path / "state"}
    with MapperBench(maps / "near", **parameters) as bench:
        grids, masks, objects = map(bench.listen, (topics.GRID, topics.KEEPOUT, topics.OBJECTS))
        bench.until(lambda: objects and at(grids) == OCCUPIED and at(masks) == UNKNOWN)
        for values, cause in (
            ({"keepout_classes": "chiar"}, "chair"),
            ({"min_height_m": 0.9, "max_height_m": 0.5}, "less than"),
            ({"robot_radius_m": -1}, "greater than"),
            ({"keepout_margin_m": "wide"}, "number"),
            ({"keepout_classes": None}, "deleted"),
            ({"resolution_m": 0.1}, "read-only"),
        ):
            assert not (result := set_(**values)).successful and cause in result.reason
        assert set_(keepout_classes=["chair"]).successful
        bench.until(lambda: at(masks) == OCCUPIED)
        barred_from = len(masks) - 1
        assert at(masks, 0.95) == UNKNOWN and set_(keepout_margin_m=0.5).successful
        bench.until(lambda: at(masks, 0.95) == OCCUPIED and goal()[0] < 0.75)
        assert set_(robot_radius_m=3).successful
        bench.until(lambda: goal() is None)
        assert all(at([grid]) == OCCUPIED for grid in grids + masks[barred_from:])
        with StoredMap(maps / "near") as stored:
            for heights in {"max_height_m": 0.1}, {"min_height_m": 0.3, "max_height_m": 1}:
                cells = stored.floor_plan(GridSettings(**heights)).occupancy.tobytes()
                assert bytes(grids[-1].data) != cells and set_(**heights).successful
                bench.until(lambda cells=cells: bytes(grids[-1].data) == cells)
        assert all(at([grid], 1.4) == OCCUPIED for grid in grids)

        bench.renew(bench.node)
        assert bench.node.get_parameter("keepout_margin_m").value == 0.5


def test_the_end_of_a_replay_is_no_fault(room_views, tmp_path, monkeypatch):
    recording = write_recording(tmp_path / "walk", room_views[:1])
    poses = recording / "groundtruth.txt"
    with Bench(
        KeyframeSelectorNode, PlayerNode, input=recording, poses=poses, wait_for="''"
    ) as bench:
        bench.advertise(topics.KEYFRAME_DONE)
        bench.until(lambda: bench.node.playback == Playback(name="walk", has_ended=True))
        bench.listen(topics.KEYFRAME_POINTS)
        monkeypatch.setattr(inputs, "SILENCE_S", 0)
        assert any(each.warning() for each in bench.node.inputs)
        assert bench.wait_for_status("the replay has ended").level == DiagnosticStatus.OK


def test_a_stopped_mapper_says_where_the_map_is_and_names_its_session(tmp_path, capfd):
    with MapperBench(tmp_path, voxel_size_m=0.1) as bench:
        bench.announce()
    assert "Nothing was mapped" in capfd.readouterr().err
    with MapperBench(tmp_path, voxel_size_m=0.1) as bench:
        bench.announce()
        bench.send(topics.PLAYBACK, Playback(name="walk.bag").message())
        bench.until(lambda: bench.node.playback.name)
        bench.send_keyframe(ROOM, 0)
        assert bench.call("pause").success
    assert f"The map is saved in {tmp_path}." in capfd.readouterr().err
    with StoredMap(tmp_path) as stored:
        assert [each.recording for each in sessions_of(stored.file)] == ["walk.bag"]
