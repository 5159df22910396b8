"""RViz's configurations, and the topics that the mapper makes for them."""

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from mapping.maps import CLASSES
from ros.edge import needs
from ros.mapper_bench import MapperBench
from ros.test_showing_objects import thing, xyz
from ros.workspace import CHECKOUT
from scenes import CHAIR, box, camera_pose, lidar_pose, room

from pvmap.export.view.perspective import EDGES, ELEVATION, RAISED, Perspective
from pvmap.geometry.up import Z
from pvmap.recordings.messages import decode_points, decode_pose
from pvmap.ros import messages, topics
from pvmap.ros.publishers import map_topics, robot_marker, view_topics
from pvmap.ros.publishers.markers import ROBOT, answer_markers
from pvmap.ros.publishers.view_topics import SIZES_MM, VIEW_FRAME, voxels_topic
from pvmap.ros.rviz_config import rviz_config

FOLDER, VIEWS = CHECKOUT / "config/rviz", ["", "lidar", "nav2"]
OURS = [each for each in vars(topics).values() if isinstance(each, topics.Topic)]
TOPICS = {f"pvmap/{each.name}": each for each in (*OURS, *map(voxels_topic, SIZES_MM))}
SCENE = [*room(), box((1.2, 1.8), (-0.3, 0.3), (0, 0.8), CHAIR)]


def displays(view):
    top = rviz_config(FOLDER, view)["Visualization Manager"]["Displays"]
    return {each["Name"]: each for group in top for each in group.get("Displays", [group])}


@pytest.mark.parametrize("view", VIEWS)
def test_rviz_shows_topics_that_exist_with_their_durability(view):
    shown = [each for name, each in displays(view).items() if name not in ("TF", "Plan")]
    assert len(shown) == 18
    for display in shown:
        topic = TOPICS[display["Topic"]["Value"]]
        assert display["Class"].endswith(topic.type.__name__.replace("OccupancyGrid", "Map"))
        durability = display["Topic"]["Durability Policy"].upper().replace(" ", "_")
        assert durability == topic.qos.durability.name


@pytest.mark.parametrize("view", VIEWS)
def test_rviz_s_camera_stands_where_the_mapper_thinks(view):
    camera = rviz_config(FOLDER, view)["Visualization Manager"]["Views"]["Current"]
    assert (camera["Target Frame"], camera["Pitch"]) == (VIEW_FRAME, ELEVATION)
    (cos, sin), yaw = (np.cos(ELEVATION), np.sin(ELEVATION)), np.exp(1j * camera["Yaw"])
    out = cos - RAISED * sin
    offset = camera["Distance"] * np.array([out * yaw.real, out * yaw.imag, sin + RAISED * cos])
    eye = offset + [camera["Focal Point"][axis] for axis in "XYZ"]
    assert eye == pytest.approx(Perspective.following(np.zeros(3)).eye, abs=0.01)


def test_a_launch_file_s_view_changes_and_adds_to_the_common_one():
    manager = rviz_config(FOLDER, "nav2", "odom")["Visualization Manager"]
    assert manager["Global Options"]["Fixed Frame"] == "odom"
    tools = [tool["Topic"]["Value"] for tool in manager["Tools"] if "Topic" in tool]
    assert tools == [topics.INITIAL_POSE.name, "goal_pose"]
    assert displays("nav2")["Keep out"] == displays("")["Keep out"] | {"Enabled": True}
    assert displays("nav2")["Plan"]["Topic"]["Value"] == "plan"


def test_an_answer_marks_the_best_thing_and_its_goal_and_an_empty_one_clears_it():
    things = [thing(id, (id, 2, 0.5), (id, 1, np.pi / 2)) for id in range(1, 30)]
    header = messages.header(0, "map")
    clear, *shown = answer_markers(header, "", things, Z, [0]).markers
    by_ns = {each.ns: each for each in shown}
    assert (by_ns["best"].id, by_ns["question"].text) == (1, "chair 1")
    assert [each.id for each in shown if each.ns == "others"] == list(range(2, 11))
    x, y, _ = xyz(*by_ns["goal"].points)[0]
    assert x == pytest.approx(1) and 1 < y < 1.5
    assert answer_markers(header, "a unicorn", [], Z, []).markers == [clear]
    assert clear.action == clear.DELETEALL


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr(map_topics, "CLOUD_PERIOD_S", 0.1)
    monkeypatch.setattr(view_topics, "IDLE_FOR_EACH_BUSY_S", 0)
    with MapperBench(tmp_path) as bench:
        bench.announce()
        yield bench


def test_the_view_is_drawn_only_for_a_subscriber_and_follows_the_map(bench, monkeypatch):
    drawn, draw = [], view_topics.draw_legend
    monkeypatch.setattr(view_topics, "draw_legend", lambda *a: drawn.append(a) or draw(*a))
    whole = bench.listen(topics.MAP)
    for left in 0, 180:
        bench.send_keyframe(SCENE, left)
    bench.until(lambda: whole and np.ptp(np.append(decode_points(whole[-1])["x"], 0)) > 3)
    assert not drawn
    clouds, legends = bench.listen(voxels_topic(50)), bench.listen(topics.VIEW_LEGEND)
    bench.until(lambda: clouds and legends)
    assert 1000 < clouds[0].width < whole[-1].width
    assert bytes(CLASSES.palette[CHAIR]) in bytes(legends[0].data)
    assert bench.call("reset_map").success
    bench.until(lambda: not clouds[-1].width)


def test_the_last_question_hangs_among_the_names_until_the_next(bench):
    def texts():
        return {marker.text for each in signs[-1:] for marker in each.markers}

    signs, header = bench.listen(topics.VIEW_SIGNS), messages.header(0, "map")
    bench.send_keyframe(SCENE, 0)
    seat = thing(99, (1.5, 0, 0.4), (0.7, 0, 0))
    bench.send(topics.ANSWER, answer_markers(header, "a seat", [seat], Z, [0]))
    bench.until(lambda: "a seat" in texts())
    bench.send(topics.ANSWER, answer_markers(header, "a unicorn", [], Z, [0]))
    bench.until(lambda: "a seat" not in texts())
    assert "a unicorn" not in texts()


def test_the_frame_that_rviz_follows_brings_a_distant_map_into_view(bench):
    needs("tf2_msgs")
    from tf2_msgs.msg import TFMessage

    clouds = bench.listen(voxels_topic(50))
    bench.send_keyframe(room(x=(98, 102)), 0, x=100)
    bench.until(lambda: clouds and clouds[-1].width)
    frames = bench.listen(topics.Topic("/tf_static", TFMessage, topics.LATCHED, "the mapper"))
    bench.until(lambda: frames)
    pose, points = decode_pose(frames[0].transforms[0].transform), decode_points(clouds[-1])
    view = Perspective.following(pose[:3, 3], np.arctan2(pose[1, 0], pose[0, 0]))
    seen = view.project(np.column_stack([points[axis].ravel() for axis in "xyz"]))
    assert (np.abs(seen[:, :2]) < EDGES).all()


@pytest.mark.parametrize("source", ["slam", "given", "lidar"])
def test_the_robot_points_where_its_sensor_looks_and_greys_without_poses(
    bench, source, monkeypatch
):
    monkeypatch.setattr(robot_marker, "STALE_S", 1e9)
    darts, header = bench.listen(topics.VIEW_ROBOT), messages.header(1, "map")
    pose = lidar_pose(1, left=90) if source == "lidar" else camera_pose(1, left=90, down=30)
    if source == "lidar":
        bench.advertise(topics.SCAN_POSE)

    def is_shown():  # sends again and again, as the mapper subscribes only now
        if source == "slam":
            bench.send(topics.POSE, PoseStamped(header=header, pose=messages.pose(pose)))
            bench.send(topics.ODOM, messages.odometry(messages.header(2, "odom"), "eye", np.eye(4)))
        else:
            bench.send(topics.ODOM, messages.odometry(header, "eye", pose))
        return darts

    bench.until(is_shown)
    monkeypatch.setattr(robot_marker, "STALE_S", 0)
    bench.until(lambda: darts[-1].markers[-1].color.r == darts[-1].markers[-1].color.g)
    assert round(255 * darts[0].markers[-1].color.g) == ROBOT[1]
    x, y, _ = xyz(*darts[-1].markers[-1].points)[0]
    assert x == pytest.approx(1) and y > 0.1
