"""What all of our nodes share: parameters, joined subscriptions, diagnostics and a clean stop."""

import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import Subscription
from std_srvs.srv import Trigger

from pvmap.errors import InputError, MapFileError
from pvmap.meter import Meter
from pvmap.recordings.messages import decode_stamp
from pvmap.ros import diagnostics
from pvmap.ros.join import StampJoin
from pvmap.ros.topics import DIAGNOSTICS, NAMESPACE, Topic
from pvmap.signals import stop_on_signals
from pvmap.text_files import Model, validated

LEAVING_TIMEOUT_S = 10


class StageNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name, namespace=NAMESPACE)
        self.meter = Meter()
        self._needed: list[Subscription] = []
        self._diagnostics = self.advertise(DIAGNOSTICS)
        self.create_timer(diagnostics.PERIOD_S, self._report)

    def declare_settings(self, model: type[Model]) -> Model:
        """A parameter for each field of `model`, which checks their types and ranges."""
        values = {}
        for name, field in model.model_fields.items():
            about = ParameterDescriptor(
                description=field.description, read_only=True, dynamic_typing=True
            )
            values[name] = self.declare_parameter(name, field.default, about).value
        return validated(model, values, source="Parameters")

    def advertise(self, topic: Topic) -> Publisher:
        return self.create_publisher(topic.type, topic.name, topic.qos)

    def subscribe(
        self, topic: Topic, callback: Callable[[Any], None], optional: bool = False
    ) -> None:
        """A message that `callback` refuses is dropped and counted; the node goes on."""

        def guarded(message: Any) -> None:
            try:
                callback(message)
            except MapFileError:
                raise
            except InputError as error:
                self.meter.dropped["bad message"] += 1
                self.get_logger().error(str(error), throttle_duration_sec=5)

        subscription = self.create_subscription(topic.type, topic.name, guarded, topic.qos)
        if not optional:
            self._needed.append(subscription)

    def subscribe_joined(self, topics: Sequence[Topic], callback: Callable[..., None]) -> None:
        """Calls back with one message of each topic, all with the same stamp."""
        join = StampJoin(len(topics))

        def receive(index: int, message: Any) -> None:
            if joined := join.add(index, decode_stamp(message.header), message):
                callback(*joined)

        for index, topic in enumerate(topics):
            self.subscribe(topic, partial(receive, index))

    def serve(self, name: str, action: Callable[[], str]) -> None:
        """A Trigger service that answers with the action's words, or with why it failed."""

        def answer(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            try:
                response.message, response.success = action(), True
            except (InputError, OSError) as error:
                response.message = str(error)
            return response

        self.create_service(Trigger, name, answer)

    def problem(self) -> str:
        """Why the node cannot work; empty if it can."""
        silent = [entry.topic_name for entry in self._needed if not entry.get_publisher_count()]
        return f"no publisher on {', '.join(silent)}" if silent else ""

    def warning(self) -> str:
        """What is amiss although the node works."""
        return ""

    def finish(self) -> None:
        """Runs once the node has been told to stop."""

    def _report(self) -> None:
        self._diagnostics.publish(
            diagnostics.status_message(self, self.meter, self.problem(), self.warning())
        )


def run(make_node: Callable[[], StageNode]) -> None:
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node, executor = make_node(), SingleThreadedExecutor()
        executor.add_node(node)
        with stop_on_signals() as stop:
            try:
                while not stop.is_set():
                    executor.spin_once(timeout_sec=0.2)
            finally:
                node.finish()
                # Leaving DDS can spin for ever in native code, where only a signal can end it.
                signal.alarm(LEAVING_TIMEOUT_S)
                executor.shutdown()  # left to the garbage collector, it may print a traceback
                node.destroy_node()
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    finally:
        rclpy.shutdown()
