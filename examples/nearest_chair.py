"""A node that consumes the map: it finds where to stand at the chair nearest to the map's origin.

Run it beside `pvmap live --hold` or any launch file:

    python3 nearest_chair.py [--ros-args -r __ns:=/ROBOT -p map_frame:=map]

It publishes that pose on `nearest_chair/goal`, which moves no robot unless you connect it to one.
"""

import json
import math
import signal
import threading

import rclpy
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class NearestChair(Node):
    def __init__(self) -> None:
        super().__init__("nearest_chair")
        self.frame = self.declare_parameter("map_frame", "map").value
        self.goals = self.create_publisher(PoseStamped, "~/goal", LATCHED)
        self.create_subscription(String, "pvmap/map/objects", self.on_objects, LATCHED)

    def on_objects(self, message: String) -> None:
        things = json.loads(message.data)["objects"]
        chairs = [thing for thing in things if thing["name"] == "chair" and thing["goal"]]
        if not chairs:
            self.get_logger().info("No chair has a goal.", throttle_duration_sec=10)
            return
        chair = min(chairs, key=lambda thing: math.hypot(*thing["centre"]))
        x, y, yaw = chair["goal"]
        goal = PoseStamped()
        goal.header.frame_id, goal.header.stamp = self.frame, self.get_clock().now().to_msg()
        goal.pose.position.x, goal.pose.position.y = x, y
        goal.pose.orientation.z, goal.pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
        self.goals.publish(goal)
        self.get_logger().info(
            f"A chair at {chair['centre']}, id {chair['id']}: "
            f"stand at {x:.2f} {y:.2f}, facing {math.degrees(yaw):.0f} degrees"
        )


def main() -> None:
    # rclpy's own handlers would shut it down in the middle of a callback.
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = NearestChair()
    while not stop.is_set():
        rclpy.spin_once(node, timeout_sec=0.1)
    node.destroy_node()
    rclpy.shutdown()


if __name__ == "__main__":
    main()
