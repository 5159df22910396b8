"""The simulator's node, and the example that sends a robot to a thing."""

import runpy

import pytest
import rclpy
from geometry_msgs.msg import TwistStamped
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from ros.bench import Bench
from ros.edge import needs
from ros.workspace import CHECKOUT
from std_msgs.msg import String

from pvmap.ros import topics

WORDS = topics.Topic("/go_to", String, topics.RELIABLE, "the test")


def test_the_simulated_robot_follows_a_command_and_stops_when_no_more_come():
    needs("tf2_ros")
    from pvmap.ros.nodes.simulator import SimulatorNode

    with Bench(SimulatorNode, rate=5.0) as bench:
        poses, images = bench.listen(topics.TRUE_POSE), bench.listen(topics.CAMERA_RGB)
        wheels = bench.listen(topics.BASE_ODOM)
        bench.wait_for_status("Waiting for slam")
        bench.until(lambda: len(poses) > 5 and wheels)
        assert poses[-1].pose.orientation.z == 0  # the tour waits too
        command = TwistStamped()
        command.twist.linear.x = 0.3
        bench.send(topics.VELOCITY_COMMAND._replace(name="/cmd_vel"), command)
        bench.until(lambda: wheels[-1].twist.twist.linear.x > 0)
        bench.until(lambda: wheels[-1].twist.twist.linear.x == 0 and images)
    assert poses[-1].pose.position.x == pytest.approx(0.15, abs=0.02)
    assert 0 < abs(wheels[-1].pose.pose.position.x - poses[-1].pose.position.x) < 0.02


def test_the_example_sends_the_first_reachable_match_unless_replaced_or_lost():
    needs("nav2_msgs", "pvmap_interfaces")
    from nav2_msgs.action import NavigateToPose
    from pvmap_interfaces.msg import MapObject
    from pvmap_interfaces.srv import FindObjects

    class Example(runpy.run_path(str(CHECKOUT / "examples/go_to.py"))["GoTo"]):
        finish = close = lambda _: None

    def find(request, response):
        reachable = MapObject(id=2, name="sofa", has_goal=True)
        reachable.goal.pose.position.x = 1.5
        response.success = True
        response.objects = [MapObject(id=1), reachable] if request.text == "sofa" else []
        return response

    async def drive(trip):
        trips.append(trip)
        await ended
        trip.canceled()
        return NavigateToPose.Result()

    with Bench(Example) as bench:
        trips, ended = [], rclpy.task.Future(executor=bench.executor)
        bench.peer.create_service(FindObjects, "find_objects", find)
        ActionServer(
            *(bench.peer, NavigateToPose, "/navigate_to_pose", drive),
            callback_group=ReentrantCallbackGroup(),
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        said = bench.listen(WORDS._replace(name="/go_to/status"))
        bench.until(lambda: bench.node.map.service_is_ready() and bench.node.nav2.server_is_ready())
        bench.send(WORDS, String(data="sofa"))
        bench.until(lambda: trips and said and said[-1].data == "Driving to 'sofa' (id 2).")
        bench.send(WORDS, String(data="piano"))
        bench.until(lambda: trips[0].is_cancel_requested)
        ended.set_result(None)
        bench.until(lambda: said[-1].data.startswith("Failed"))
        assert said[-1].data == "Failed: nothing in the map fits 'piano'."
        bench.send(topics.TRACKING, String(data="lost"))
        bench.until(lambda: bench.node.is_lost)
        bench.send(WORDS, String(data="sofa"))
        bench.until(lambda: "the robot is lost" in said[-1].data)
    assert [trip.request.pose.pose.position.x for trip in trips] == [1.5]
