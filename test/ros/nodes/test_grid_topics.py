"""The latched grids always show the map as it is, or else nothing."""

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from mapping.maps import mapped, seen_from
from nav_msgs.msg import Path
from ros.mapper_bench import MapperBench, cells_around
from scenes import CHAIR, Sensor, box, camera_pose, room

from pvmap.geometry.up import SURE, Up, Z
from pvmap.keyframes.selector import KeyframeSelector
from pvmap.mapping.layers.grid import FREE, OCCUPIED, UNKNOWN
from pvmap.mapping.layers.grid_layer import GridLayer
from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline import mapper
from pvmap.ros import messages, topics
from pvmap.ros.publishers import map_topics

ROOM, CHAIR_AT, STOREY_M = room(), (1.5, 0), 3.0
WITH_CHAIR = [*ROOM, box((1.4, 1.7), (-0.2, 0.2), (0, 0.9), CHAIR)]
TURN = [camera_pose(left=left, down=35) for left in range(0, 360, 60)]


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(mapper, "REST_S", 0.1)
    monkeypatch.setattr(mapper, "SEARCH_PERIOD_S", 0.1)
    monkeypatch.setattr(map_topics, "CLOUD_PERIOD_S", 0.1)


def store(folder, keyframes):
    with mapped(keyframes, folder / "map.db") as made:
        made.flush()


def shows(heard, value, at=CHAIR_AT):
    return lambda: heard and max(cells_around(heard[-1], *at), default=None) == value


def send_up(bench, direction):
    bench.send(topics.LABELLED_UP, messages.up(messages.header(0, "odom"), Up(direction, SURE)))
    bench.until(
        lambda: bench.node._intake.up and np.allclose(bench.node._intake.up.direction, direction)
    )


def test_a_new_obstacle_reaches_both_grids_from_the_changed_chunks_alone(tmp_path, monkeypatch):
    here = seen_from(ROOM, TURN)
    store(tmp_path, here + [(view, pose + 16 * np.eye(4, k=3)) for view, pose in here])
    with MapperBench(tmp_path, resume=True, keepout_classes="chair") as bench:
        bench.announce()
        grids, keepouts = bench.listen(topics.GRID), bench.listen(topics.KEEPOUT)
        bench.until(lambda: shows(grids, FREE)() and shows(keepouts, UNKNOWN)())
        assert shows(grids[:1], OCCUPIED, (18, 0))()  # the first grid is already whole

        read, summarise = [], GridLayer.summarise
        monkeypatch.setattr(GridLayer, "summarise", lambda *a: read.append(a[1]) or summarise(*a))
        monkeypatch.setattr(mapper.Mapper, "run_due_tasks", lambda _: False)  # no save, no search
        stamp_ns = bench.send_keyframe(WITH_CHAIR, 0)
        bench.until(lambda: shows(grids, OCCUPIED)() and shows(keepouts, OCCUPIED)())
        assert {0} <= {surface.key[0] for surface in read} <= {-1, 0, 1}
    assert grids[-1].header == messages.header(stamp_ns, "map")
    assert set(keepouts[-1].data) == {UNKNOWN, OCCUPIED}


def test_a_low_box_is_on_the_grid_before_any_keyframe_shows_it_and_not_for_long(tmp_path):
    def send_points(scene):
        frame, _ = Sensor().shoot(scene, TURN[0])
        points, ranges_m = KeyframeSelector().sparse_points(frame, TURN[0])
        header = messages.header(frame.stamp_ns, "odom")
        bench.send(topics.SPARSE_POINTS, messages.cloud(header, points, range=ranges_m))

    store(tmp_path, seen_from(ROOM, TURN))
    with MapperBench(tmp_path, resume=True) as bench:
        bench.announce()
        grids = bench.listen(topics.GRID)
        bench.until(shows(grids, FREE))
        before = np.array(grids[-1].data)
        send_points([*ROOM, box((1.4, 1.7), (-0.2, 0.2), (0, 0.2))])
        bench.until(shows(grids, OCCUPIED))
        assert np.count_nonzero(before != grids[-1].data) < 80  # its 0.12 m², and no wall or floor
        bench.until(lambda: np.array_equal(before, grids[-1].data))


def test_the_grids_become_unknown_while_the_map_is_not_level_and_after_a_reset(tmp_path):
    with MapperBench(tmp_path, keepout_classes="chair") as bench:
        bench.announce()
        grids, keepouts = bench.listen(topics.GRID), bench.listen(topics.KEEPOUT)

        def wait_until_known():
            send_up(bench, Z)
            bench.send_keyframe(WITH_CHAIR, 0)
            bench.until(lambda: shows(grids, OCCUPIED)() and shows(keepouts, OCCUPIED)())

        def wait_until_unknown():
            bench.until(lambda: {*grids[-1].data, *keepouts[-1].data} == {UNKNOWN})

        wait_until_known()
        send_up(bench, np.array([0.6, 0, 0.8]))
        bench.send_keyframe(WITH_CHAIR, 0)
        wait_until_unknown()
        assert "not level" in bench.node._keeper.topics.grids.problem
        wait_until_known()
        assert not bench.node._keeper.topics.grids.problem
        assert bench.call("reset_map").success
        wait_until_unknown()


def test_once_it_is_settled_after_a_correction_all_topics_show_the_stored_map(tmp_path):
    with MapperBench(tmp_path) as bench:
        bench.announce()
        first, *_ = (bench.send_keyframe(WITH_CHAIR, left) for left in (0, 40))
        bench.wait_until_settled()
        header = messages.header(first, "map")
        moved = PoseStamped(header=header, pose=messages.pose(camera_pose(4, down=25)))
        bench.send(topics.KEYFRAME_POSES, Path(header=header, poses=[moved]))
        bench.wait_for_count("unsettled", 1)
        bench.wait_until_settled()
        bench.executor.remove_node(bench.node)  # so that only what it has latched can come
        shown = (topics.GRID, topics.MAP, topics.MAP_PATH, topics.MARKERS)
        grids, clouds, paths, markers = heard = list(map(bench.listen, shown))
        bench.until(lambda: all(heard))
    assert shows(grids, OCCUPIED, (5.5, 0))() and OCCUPIED not in cells_around(grids[0], *CHAIR_AT)
    assert clouds[0].width == StoredMap(tmp_path).count()
    assert [each.pose.position.x for each in paths[0].poses] == pytest.approx([4, 4])
    assert [m.pose.position.x > 5 for m in markers[0].markers if m.ns == "boxes"] == [True]


def test_the_grid_is_of_the_robots_storey_and_each_storey_has_its_own(tmp_path):
    raised = STOREY_M * np.eye(4, k=1) * [0, 0, 0, 1]
    upstairs = [(view, pose + raised) for view, pose in seen_from(WITH_CHAIR, TURN)]
    store(tmp_path, seen_from(ROOM, TURN) + upstairs)
    with MapperBench(tmp_path, localise_only=True) as bench:
        grids = bench.listen(topics.GRID)
        for storey, value in enumerate((FREE, OCCUPIED)):
            own = bench.listen(topics.GRID._replace(name=f"map/grid_storey_{storey}"))
            bench.until(shows(own, value))
            assert own[-1].info.origin.position.z == pytest.approx(storey * STOREY_M, abs=0.03)
        bench.until(shows(grids, OCCUPIED))  # where the last keyframe is

        def stand_at(x, z):
            pose = messages.pose(camera_pose(x, z=z))
            bench.send(topics.POSE, PoseStamped(header=messages.header(0, "map"), pose=pose))

        stand_at(0, 1.2)
        bench.until(shows(grids, FREE))
        stand_at(9, STOREY_M + 1.2)
        bench.until(lambda: shows(grids, OCCUPIED)() and cells_around(grids[-1], 9.9, 0, 0))

    with MapperBench(tmp_path, resume=True) as bench:
        bench.announce()
        grids = bench.listen(topics.GRID)
        bench.until(shows(grids, OCCUPIED))
        bench.send_keyframe(ROOM, 0)
        bench.until(shows(grids, FREE))
