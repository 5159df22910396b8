"""The query node's services, on a stored map and beside a running mapper."""

import json
import math
import threading

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from mapping.wordy import SCENE, Networks, copy_to_ask, make_map
from ros.bench import Bench
from ros.mapper_bench import MapperBench
from scenes import camera_pose
from sensor_msgs.msg import RegionOfInterest
from std_msgs.msg import Header
from support import in_process

from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline import mapper
from pvmap.pipeline.asking import Asker
from pvmap.ros import messages, topics
from pvmap.ros.map_state import MapState
from pvmap.settings import GridSettings

srv = pytest.importorskip("pvmap_interfaces.srv", reason="needs `make services`")
from pvmap.ros.nodes.query import QueryNode  # noqa: E402

SERVICES = {
    "find_objects": srv.FindObjects,
    "what_is_at": srv.WhatIsAt,
    "get_rooms": srv.GetRooms,
    "teach": srv.Teach,
    "edit_map": srv.EditMap,
}


class Caller:
    def __init__(self, bench, services=SERVICES):
        self.bench = bench
        self._clients = {name: bench.peer.create_client(k, name) for name, k in services.items()}
        bench.until(lambda: all(each.service_is_ready() for each in self._clients.values()))

    def start(self, service, /, **fields):
        client = self._clients[service]
        return client.call_async(client.srv_type.Request(**fields))

    def __call__(self, service, /, **fields):
        self.bench.until((answer := self.start(service, **fields)).done)
        return answer.result()

    def names(self, **fields):
        answer = self("find_objects", **fields)
        assert answer.success, answer.message
        return [thing.own_name or thing.name for thing in answer.objects]

    def tell(self, folder, **fields):
        """Plays a mapper that only localises in this map."""
        with StoredMap(folder) as stored:
            about = {"database": str(stored.path), "identity": stored.identity()}
        state = MapState(**about, localise_only=True, frame="world", **fields)
        self.bench.send(topics.MAP_STATE, state.message())
        self.bench.until(lambda: self.bench.node._state == state)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make_map(tmp_path_factory.mktemp("map"))


@pytest.fixture
def folder(made, tmp_path, monkeypatch):
    return copy_to_ask(made, tmp_path / "map", monkeypatch)


@pytest.fixture
def call(folder):
    with Bench(QueryNode) as bench:
        caller = Caller(bench)
        assert "No mapper" in caller("find_objects").message
        caller.tell(folder)
        yield caller


def stall_networks(monkeypatch):
    """Returns an event, until which no object is embedded."""
    go_on, embed = threading.Event(), Networks.__call__
    monkeypatch.setattr(Networks, "__call__", lambda *of: go_on.wait(60) and embed(*of))
    return go_on


def test_things_are_found_as_by_the_command_and_with_no_network(call, folder):
    shown = call.bench.listen(topics.ANSWER)
    (sofa,) = call("find_objects", class_name="the couch").objects
    (record,) = json.loads(in_process("query", folder, "--class", "sofa", "--json").stdout)[
        "objects"
    ]
    goal, (room,) = sofa.goal.pose, call("get_rooms").rooms
    yaw = 2 * math.atan2(goal.orientation.z, goal.orientation.w)
    assert [goal.position.x, goal.position.y, yaw] == pytest.approx(record["goal"])
    assert sofa.has_goal and sofa.goal.header == Header(frame_id="world")
    assert goal.position.z == pytest.approx(0, abs=0.05) == room.outline.points[0].z
    assert (sofa.id, sofa.room_id, sofa.room) == (record["id"], room.id, room.name)
    call.bench.until(lambda: shown and "couch" in "".join(m.text for m in shown[-1].markers))

    assert call.names(on="table") == ["other prop"]
    assert call.names(class_name="table", near="sofa", room=str(room.id)) == ["table"]
    assert call.names(box=[1.0, 1.0, 0.0, 2.0, 2.0, 1.0]) == call.names(id=sofa.id) == ["sofa"]
    at = call("what_is_at", point=[1.5, 1.4, 0.6], frame_id="/world")
    assert (at.classes[0], at.object_id, at.room_id) == ("sofa", sofa.id, room.id)
    at = call("what_is_at", point=[0.0, 0.0, 50.0])
    assert (at.success, at.occupancy, at.classes) == (True, "unknown", [])
    assert Networks.calls == 0

    call.tell(folder, grid=GridSettings(robot_radius_m=4))
    (sofa,) = call("find_objects", class_name="sofa").objects
    assert not sofa.has_goal and not sofa.goal.header.frame_id


def test_the_nearest_is_measured_from_the_robot_or_from_a_point(call):
    assert "last keyframe" in call("find_objects", nearest="line").message
    pose = PoseStamped(header=Header(frame_id="world"), pose=messages.pose(camera_pose(0.6, 1.4)))
    call.bench.send(topics.POSE, pose)
    call.bench.until(lambda: call.bench.node._robot.by_frame)
    answer = call("find_objects", nearest="path", limit=1)
    assert [each.name for each in answer.objects] == ["sofa"]
    assert list(answer.start[:2]) == [0.6, 1.4]
    answer = call("find_objects", start=[0.0, 0.0, 0.0])
    assert [each.name for each in answer.objects] == ["table", "other prop", "sofa"]
    assert answer.objects[0].distance_m == pytest.approx(math.hypot(1, 0.6), abs=0.1)


def test_a_slow_question_holds_up_neither_quick_ones_nor_diagnostics(call, monkeypatch):
    is_loaded = stall_networks(monkeypatch)
    reports = call.bench.listen(topics.DIAGNOSTICS)
    slow = call.start("find_objects", text="go to the patterned thing")
    call.bench.until(lambda: reports and "Embedding objects" in str(reports[-1]))
    assert call.names(class_name="sofa") == ["sofa"] and not slow.done()
    is_loaded.set()
    call.bench.until(slow.done)
    assert {each.name for each in slow.result().objects} == {"other prop", "other structure"}
    assert slow.result().objects[0].score > 0.9
    calls = Networks.calls
    assert len(call.names(text="a patterned thing")) == 2 and Networks.calls == calls


def test_an_answer_about_a_map_that_the_mapper_has_left_is_withheld(call, folder, monkeypatch):
    has_left = stall_networks(monkeypatch)
    slow = call.start("find_objects", text="pattern")
    call.bench.wait_for_count("requests", 2)
    call.tell(folder, load_id=7)
    has_left.set()
    call.bench.until(slow.done)
    assert "another map" in slow.result().message and not slow.result().objects


def test_names_are_taught_and_rooms_and_objects_are_edited(call, folder):
    (prop,), (room,) = call("find_objects", on="table").objects, call("get_rooms").rooms
    assert prop.id in [each.id for each in call("teach", name="gizmo", ids=[prop.id]).objects]
    plain = messages.image(Header(), np.full((40, 60, 3), 128, np.uint8))
    box = RegionOfInterest(x_offset=10, width=30, height=30)
    assert call("teach", name="dull", pictures=[plain], boxes=[box]).names == ["gizmo", "dull"]
    assert sorted(call.names(class_name="dull")) == ["sofa", "table"]
    assert call("teach", name="dull", forget=True).names == ["gizmo"]

    assert call("edit_map", room=str(room.id), name="Den").number == 1
    assert [each.name for each in call("find_objects", text="go to the den").rooms] == ["Den"]
    assert call("edit_map", id=prop.id, name="vase").number == 2
    assert call.names(text="where is the vase in the den?") == ["vase"]
    assert [each.number for each in call("edit_map", undo=True, number=1).edits] == [2]
    assert not call("get_rooms", room="den").success
    assert [path.name for path in folder.glob("map.db*")] == ["map.db"]


def test_a_bad_request_is_refused_and_even_a_bug_does_not_end_the_node(call, monkeypatch):
    for service, fields, words in [
        ("find_objects", {"text": "sofa", "id": 1}, "only one"),
        ("find_objects", {"class_name": "chiar"}, "nearest is 'chair'"),
        ("find_objects", {"text": "a\x1b[2J"}, "printable"),
        ("find_objects", {"start": [0.0, 0.0, 0.0], "frame_id": "base_link"}, "Transform it"),
        ("find_objects", {"nearest": "air"}, "'line' or 'path'"),
        ("find_objects", {"box": [0.0] * 4}, "6 numbers"),
        ("what_is_at", {}, "3 numbers"),
        ("what_is_at", {"point": [0.0, 0.0, math.nan]}, "3 numbers"),
        ("teach", {"ids": [1]}, "Set name"),
        ("teach", {"name": "mug", "ids": [99]}, "no object 99"),
        ("edit_map", {"erase": True}, "sets erase"),
        ("edit_map", {"id": 1, "name": "x", "undo": True}, "one thing at a time"),
        ("edit_map", {"crop": True, "box": [0.0] * 6, "frame_id": "odom"}, "Transform it"),
        ("edit_map", {"drop_session": 0}, "session 0"),
        ("edit_map", {"undo": True}, "no edit"),
    ]:
        answer = call(service, **fields)
        assert not answer.success and words in answer.message, fields
    with monkeypatch.context() as patch:
        patch.setattr(Asker, "answer", lambda *_: 1 / 0)
        assert "A bug in pvmap" in call("find_objects").message
    assert len(call.names()) == 3 and not call("edit_map").edits and Networks.calls == 0


def test_it_follows_a_running_mapper_through_an_edit_a_reset_and_a_load(folder, monkeypatch):
    for name in "REST_S", "SEARCH_PERIOD_S", "SAVE_PERIOD_S":
        monkeypatch.setattr(mapper, name, 0.1)
    with MapperBench(folder.with_name("live")) as bench:
        bench.others.append(node := QueryNode())
        bench.executor.add_node(node)
        call = Caller(bench, SERVICES | {"load_map": srv.LoadMap})
        bench.announce()
        bench.until(lambda: node._state and node._state.database)
        assert call.names() == []
        for left in 0, 30, 45:
            bench.send_keyframe(SCENE, left)
        bench.wait_until_settled()
        bench.until(lambda: call.names(class_name="sofa"))
        (sofa,) = call("find_objects", class_name="sofa").objects
        assert call("edit_map", id=sofa.id, erase=True).edits[0].state == "applied"
        assert call.names(class_name="sofa") == [] != call.names()
        assert bench.call("reset_map").success
        assert call.names() == []
        assert call("load_map", map=str(folder)).success
        bench.until(lambda: node._state.database == str(folder / "map.db"))
        assert len(call.names()) == 3
        node.close()
