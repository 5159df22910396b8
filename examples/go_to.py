"""A node that drives a robot to a thing: it takes words, asks the map, and gives Nav2 the goal.

Run it beside pvmap and Nav2, as simulation.launch.py does, and tell it where to go:

    python3 go_to.py [--ros-args -r __ns:=/ROBOT]
    ros2 topic pub --once /go_to std_msgs/String "data: the sofa"

It says what it does on `go_to/status`. New words replace the goal, and empty ones stop the robot.
"""

import signal
import threading

import rclpy
from action_msgs.msg import GoalStatus
from nav2_msgs.action import NavigateToPose
from pvmap_interfaces.srv import FindObjects
from rclpy.action import ActionClient
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LOST = "Failed: the robot is lost. Drive it to a mapped place, or give it an initial pose."


class GoTo(Node):
    def __init__(self) -> None:
        super().__init__("go_to")
        group = ReentrantCallbackGroup()  # so that answers and new words come in while we wait
        self.map = self.create_client(FindObjects, "pvmap/find_objects", callback_group=group)
        self.nav2 = ActionClient(self, NavigateToPose, "navigate_to_pose", callback_group=group)
        self.status = self.create_publisher(String, "~/status", 10)
        self.create_subscription(String, "go_to", self.on_words, 10, callback_group=group)
        self.create_subscription(String, "pvmap/tracking", self.on_tracking, LATCHED)
        self.latest, self.trip, self.is_lost = None, None, False

    def on_tracking(self, state: String) -> None:
        self.is_lost = state.data == "lost"
        if self.is_lost and self.trip:  # Nav2 would drive on, by the last transform that it heard
            self.trip.cancel_goal_async()

    async def on_words(self, words: String) -> None:
        self.latest = words
        if self.trip:
            trip, self.trip = self.trip, None
            trip.cancel_goal_async()
            await trip.get_result_async()
        outcome = await self.go(words) if words.data.strip() else "Stopped."
        if words is self.latest:
            self.say(outcome)

    async def go(self, words: String) -> str:
        """Drives to the best match that has a goal, and returns how that ended."""
        if not (self.map.service_is_ready() and self.nav2.server_is_ready()):
            return "Failed: pvmap's query node or Nav2 is not running yet."
        self.say(f"Looking for {words.data!r}. The first question can take a minute.")
        answer = await self.map.call_async(FindObjects.Request(text=words.data))
        if not answer.success:
            return f"Failed: {answer.message}"
        if not (matches := [*answer.objects, *answer.rooms]):
            return f"Failed: nothing in the map fits {words.data!r}."
        if not (thing := next((each for each in matches if each.has_goal), None)):
            return f"Failed: the robot cannot reach {words.data!r}."
        if words is not self.latest:
            return "Replaced."
        if self.is_lost:
            return LOST
        name = f"{thing.name!r} (id {thing.id})"
        trip = await self.nav2.send_goal_async(NavigateToPose.Goal(pose=thing.goal))
        if not trip.accepted:
            return "Failed: Nav2 refused the goal. It starts once the robot is in the map."
        if words is self.latest and not self.is_lost:
            self.trip = trip
            self.say(f"Driving to {name}.")
        else:
            trip.cancel_goal_async()
        has_arrived = (await trip.get_result_async()).status == GoalStatus.STATUS_SUCCEEDED
        self.trip = None if self.trip is trip else self.trip
        if has_arrived:
            return f"Arrived at {name}."
        return LOST if self.is_lost else f"Failed: Nav2 did not reach {name}."

    def say(self, text: str) -> None:
        self.get_logger().info(text)
        self.status.publish(String(data=text))


def main() -> None:
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)  # so that we can still cancel
    node, stop = GoTo(), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    while not stop.is_set():
        rclpy.spin_once(node, timeout_sec=0.2)
    if node.trip:  # or Nav2 would drive on
        rclpy.spin_until_future_complete(node, node.trip.cancel_goal_async(), timeout_sec=2)
    rclpy.shutdown()


if __name__ == "__main__":
    main()
