"""The objects in RViz, and in the example node."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import rclpy
from geometry_msgs.msg import PoseStamped
from mapping.maps import CLASSES
from ros.workspace import CHECKOUT
from scenes import CHAIR
from scipy.spatial.transform import Rotation
from std_msgs.msg import String

from pvmap.export.object_style import object_colours
from pvmap.geometry.poses import make_pose
from pvmap.geometry.up import Z
from pvmap.mapping.layers.objects.records import MapObject, Objects, OrientedBox
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.ros import messages, topics
from pvmap.ros.publishers.markers import markers


def thing(id, centre, goal=None, name="chair"):
    box = OrientedBox.at(make_pose(centre, Rotation.from_rotvec(0.5 * Z)), (0.6, 0.4, 0.9))
    known = {"label": CHAIR, "confidence": 0.9, "keyframe": 1, "size": (0.7, 0.7, 0.9)}
    return MapObject(id=id, name=name, centre=centre, box=box, goal=goal, **known)


def xyz(*points):
    return np.array([(point.x, point.y, point.z) for point in points])


def test_markers_outline_a_turned_box_and_put_its_goal_on_its_storey():
    upstairs = thing(7, (1, 2, 3.5), (1, 1, np.pi / 2))
    objects = Objects(objects=(upstairs, thing(8, (0, 0, 0.5))))
    shown = markers(messages.header(0, "map"), objects, Voxels.joined([]), CLASSES, Z, [0, 3])
    box, name, goal = [each for each in shown.markers if each.id == 7]
    assert [each.ns for each in shown.markers[1:]] == ["boxes", "names", "goals", "boxes", "names"]
    turn = Rotation.from_quat([getattr(box.pose.orientation, axis) for axis in "xyzw"])
    ends = turn.apply(xyz(*box.points)) + xyz(box.pose.position)
    assert (np.isclose(ends[:, None], upstairs.box.corners).all(axis=2).sum(axis=0) == 3).all()
    assert name.text == "chair 7" and 0 < name.scale.x < name.scale.z
    assert xyz(*goal.points) == pytest.approx(np.array([(1, 1, 3.05), (1, 1.3, 3.05)]))
    assert {round(255 * each.color.g) for each in (box, goal)} == {object_colours([7])[0, 1]}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_the_example_publishes_the_nearest_chairs_goal_and_ends_cleanly(ending):
    things = (
        thing(1, (4, 0, 0.5), (3, 0, 0)),
        thing(2, (1, 0, 0.5)),
        thing(3, (0, 1, 0.5), (0, 0, 0), "table"),
        thing(4, (0, 2, 0.5), (0, 1.25, np.pi / 2)),
    )
    command = [sys.executable, CHECKOUT / "examples/nearest_chair.py"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as example:
        rclpy.init()
        try:
            peer, goals, deadline = rclpy.create_node("peer"), [], time.monotonic() + 60
            peer.create_subscription(
                PoseStamped, "nearest_chair/goal", goals.append, topics.LATCHED
            )
            publisher = peer.create_publisher(
                String, f"pvmap/{topics.OBJECTS.name}", topics.LATCHED
            )
            publisher.publish(String(data=Objects(objects=things).model_dump_json()))
            while not goals and time.monotonic() < deadline:
                rclpy.spin_once(peer, timeout_sec=0.1)
            example.send_signal(ending)
            said = example.communicate(timeout=60)[1]
        finally:
            example.kill()
            rclpy.shutdown()
    assert example.returncode == 0 and "id 4" in said and "Traceback" not in said
    assert (goals[0].header.frame_id, goals[0].pose.position.y) == ("map", 1.25)
    assert goals[0].pose.orientation.z == pytest.approx(0.5**0.5)
