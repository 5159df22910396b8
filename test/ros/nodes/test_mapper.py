import json

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from mapping.maps import CLASSES
from nav_msgs.msg import Path
from ros.mapper_bench import MapperBench
from scenes import CHAIR, box, camera_pose, room
from support import labelled_voxels

from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline import mapper
from pvmap.recordings.messages import decode_points
from pvmap.ros import messages, topics
from pvmap.ros.map_client import MapClient
from pvmap.ros.publishers import map_topics, map_updates
from pvmap.semantics.classes import ClassTable

ROOM = room()
WITH_CHAIR = [*ROOM, box((1.2, 1.6), (-0.2, 0.2), (0, 0.9), CHAIR)]


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(mapper, "REST_S", 0.1)
    monkeypatch.setattr(mapper, "SEARCH_PERIOD_S", 0.1)
    monkeypatch.setattr(map_updates, "VOXELS_A_MESSAGE", 500)


def test_a_client_follows_through_late_joining_loss_correction_and_restart(tmp_path):
    with MapperBench(tmp_path, resume=True) as bench:
        bench.announce()
        first = bench.send_keyframe(WITH_CHAIR, 0)
        client = MapClient(bench.peer)
        bench.wait_until_copied(client)
        assert CHAIR in client.voxels()["label"]

        client.voxels()["object"] = 999  # as if the objects had changed since
        bench.node._keeper.updates.refresh(bench.node._keeper.map.volume.chunks.sizes)
        bench.until(lambda: 999 not in client.voxels()["object"])

        chair = np.sum(client.voxels()["label"] == CHAIR)
        bench.send_keyframe(ROOM, 5)
        bench.wait_until_copied(client)
        assert np.sum(client.voxels()["label"] == CHAIR) < 0.2 * chair

        publisher = bench.node._keeper.updates._publisher
        publisher.publish = lambda _: None
        bench.send_keyframe(ROOM, 10)
        del publisher.publish
        bench.send_keyframe(ROOM, 15)
        bench.wait_until_copied(client)

        # Another SLAM's word on a moment between two of our keyframes: all is 1 m further on.
        grid, header = bench.node._keeper.map.volume, messages.header(first + 50_000_000, "map")
        moved = PoseStamped(header=header, pose=messages.pose(camera_pose(1, left=2.5, down=25)))
        bench.send(topics.KEYFRAME_POSES, Path(header=header, poses=[moved]))
        bench.until(lambda: bench.node._keeper.map.volume is not grid)
        bench.wait_until_copied(client)
        assert client.voxels()["x"].max() == pytest.approx(3, abs=0.06)

        bench.restart()
        bench.announce()
        bench.send_keyframe(ROOM, 180)
        bench.wait_until_copied(client)
        assert client.voxels()["x"].min() == pytest.approx(-1, abs=0.06)


def test_the_latched_topics_show_the_map_within_their_size(tmp_path, monkeypatch):
    monkeypatch.setattr(map_topics, "MAX_POINTS", 1000)
    with MapperBench(tmp_path, keepout_classes="chair") as bench:
        bench.announce()
        bench.send_keyframe(WITH_CHAIR, 0)
        shown = (topics.MAP, topics.OBJECTS, topics.MARKERS, topics.GRID, topics.KEEPOUT)
        clouds, objects, markers, grids, keepouts = map(bench.listen, shown)
        bench.until(
            lambda: all([clouds, objects, markers, grids, keepouts]) and 100 in keepouts[-1].data
        )
        bench.until(
            lambda: (
                clouds[-1].width
                and len(markers[-1].markers) > 2
                and "chair" in objects[-1].data
                and 0 in grids[-1].data
            )
        )
    assert 200 < len(decode_points(clouds[-1]).ravel()) <= 1000
    assert clouds[-1].point_step * 285_000 < 8e6 and clouds[-1].fields[-1].name == "object"
    (chair,) = json.loads(objects[-1].data)["objects"]
    assert {"chair 1", "floor", "wall"} <= {marker.text for marker in markers[-1].markers}
    assert StoredMap(tmp_path).objects()[0].id == chair["id"] == 1
    assert set(grids[-1].data) == {-1, 0, 100}
    assert len(grids[-1].data) == grids[-1].info.width * grids[-1].info.height


def test_saving_resetting_and_another_models_classes(tmp_path):
    with MapperBench(tmp_path) as bench:
        assert not bench.call("save_map").success
        bench.announce()
        bench.send_keyframe(WITH_CHAIR, 0)
        assert bench.call("save_map").success
        saved = labelled_voxels(tmp_path / "map.ply")
        assert bench.call("reset_map").success
        bench.send_keyframe(ROOM, 180)
        bench.announce(ClassTable(classes=CLASSES.classes[::-1]))
        assert "other classes" in bench.node._intake.class_problem()
        bench.send_keyframe(ROOM, 90, fused=False)
        bench.until(lambda: bench.node.meter.dropped["bad message"])
    (old,) = tmp_path.glob("map_*.db")
    assert len(StoredMap(old).voxels()) == len(saved)
    new = labelled_voxels(tmp_path / "map.ply")
    assert saved and new and not new & saved


def test_a_mapper_that_only_localises_publishes_the_map_and_leaves_it_alone(tmp_path):
    with MapperBench(tmp_path) as bench:
        bench.announce()
        bench.send_keyframe(WITH_CHAIR, 0)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with MapperBench(tmp_path, localise_only=True) as bench:
        clouds = bench.listen(topics.MAP)
        bench.until(lambda: clouds)
        assert not bench.call("reset_map").success
    saved = labelled_voxels(tmp_path / "map.ply")
    assert saved and labelled_voxels(decode_points(clouds[0])) == saved
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_another_slams_path_is_followed_through_a_restart_of_the_mapper_but_not_of_slam(tmp_path):
    def send_path(stamp_ns, *entries):
        poses = [
            PoseStamped(
                header=messages.header(at, "map"),
                pose=messages.pose(camera_pose(x, left=left, down=25)),
            )
            for at, x, left in entries
        ]
        bench.send(
            topics.KEYFRAME_POSES, Path(header=messages.header(stamp_ns, "map"), poses=poses)
        )

    def wait_for_places(*metres):
        keyframes = bench.node._keeper.map.log.keyframes.values()
        bench.until(lambda: np.allclose([k.T_map_camera[0, 3] for k in keyframes], metres))

    with MapperBench(tmp_path, resume=True) as bench:
        bench.announce()
        first = bench.send_keyframe(ROOM, 0)
        send_path(first, (first, 0.5, 0))
        wait_for_places(0.5)

        bench.restart()
        bench.announce()
        second = bench.send_keyframe(ROOM, 40)
        send_path(second, (first, 1, 0), (second, 2, 40))
        wait_for_places(1, 2)

        # A new SLAM knows nothing of the old one's odom frame.
        third = second + 10**8
        send_path(third, (third, 5, 80))
        bench.until(lambda: bench.node._intake.placer.poses.session == 1)
        assert bench.send_keyframe(ROOM, 80) == third
        wait_for_places(1, 2, 5)
