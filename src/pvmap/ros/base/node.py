"""What all of our nodes share: parameters, joined subscriptions, diagnostics and a clean stop."""

import gc
import logging
import re
import signal
import sys
import time
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.event_handler import PublisherEventCallbacks
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.signals import SignalHandlerOptions
from rclpy.timer import Timer
from std_msgs.msg import String
from std_srvs.srv import Trigger

from pvmap.common.meter import Meter
from pvmap.common.process import release_free_memory
from pvmap.common.signals import stop_on_signals
from pvmap.common.text_files import Model
from pvmap.errors import Fault, InputError, MapFileError, diagnose
from pvmap.recordings.messages import decode_stamp
from pvmap.ros.base import declaring, diagnostics
from pvmap.ros.base.gate import Gate
from pvmap.ros.base.inputs import Input
from pvmap.ros.base.join import StampJoin
from pvmap.ros.map_state import Playback
from pvmap.ros.parameters import ALL_NAMES
from pvmap.ros.topics import NAMESPACE, PLAYBACK, Topic

LEAVING_TIMEOUT_S = 10
REFUSAL_SHOWN_S = 3.0
RELEASE_PERIOD_S = 3.0


class StageNode(Node):
    """The base class of pvmap's nodes."""

    def __init__(self, name: str) -> None:
        super().__init__(
            name, namespace=NAMESPACE, automatically_declare_parameters_from_overrides=True
        )
        self.meter = Meter()
        self.inputs: list[Input] = []
        self._given = declaring.take_overrides(self)
        self._reporter = diagnostics.Reporter(self)
        self._steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._refusal, self._refused_s = "", 0.0
        self._playback, self._player = Playback(), Input(self, PLAYBACK, self._on_playback, True)
        self.every(diagnostics.PERIOD_S, self._report)
        self.every(RELEASE_PERIOD_S, release_free_memory)

    @property
    def playback(self) -> Playback:
        """What a player says of its recording, for as long as that player runs."""
        return self._playback if self._player.has_publisher else Playback()

    def declare_settings(
        self, model: type[Model], adjustable: Collection[str] = (), **instead: Any
    ) -> Model:
        """Declares a model's fields as parameters, with some values `instead` of the given ones."""
        return declaring.declare(self, model, self._given | instead, adjustable)

    def every(
        self, period_s: float, callback: Callable[[], None], gate: Gate | None = None
    ) -> Timer:
        """Starts a timer on the steady clock, since simulated time stops when a bag ends."""
        return self.create_timer(period_s, callback, gate, self._steady)

    def robot_topic(self, name: str) -> str:
        """Resolves another program's topic against the robot's namespace, the parent of ours."""
        return name if name.startswith("/") else f"{self.get_namespace().rpartition('/')[0]}/{name}"

    def advertise(self, topic: Topic) -> Publisher:
        no_events = PublisherEventCallbacks(use_default_callbacks=False)  # each slows every spin
        return self.create_publisher(topic.type, topic.name, topic.qos, event_callbacks=no_events)

    def subscribe(
        self,
        topic: Topic,
        callback: Callable[[Any], None],
        optional: bool = False,
        gate: Gate | None = None,
    ) -> Input:
        """Subscribes to a topic. Unless it is optional, a missing publisher is an error."""

        def guarded(message: Any) -> None:
            with self.refusing():
                callback(message)

        self.inputs.append(Input(self, topic, guarded, optional, gate))
        return self.inputs[-1]

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Counts and logs an InputError in the block as a dropped message, and carries on."""
        try:
            yield
        except MapFileError:
            raise
        except InputError as error:
            self.refuse("bad message", str(error))
            self.get_logger().error(self._refusal, throttle_duration_sec=10)

    def unsubscribe(self, ours: Input) -> None:
        self.inputs.remove(ours)
        self.destroy_subscription(ours.subscription)

    def subscribe_joined(
        self,
        topics: Sequence[Topic],
        callback: Callable[..., None],
        optional: bool = False,
        gate: Gate | None = None,
        by_last: bool = False,
    ) -> list[Input]:
        """Calls back with one message of each topic, all with the same stamp.

        Waking the executor costs more than most callbacks. So with `by_last`, the other topics
        are read when the last one has a message, and wake it only if they come later than that.
        """
        join, last = StampJoin(len(topics)), len(topics) - 1

        def is_open() -> bool:
            return gate is None or gate.is_open()

        def receive(index: int, message: Any) -> None:
            for other in inputs[:last] if by_last and index == last else ():
                other.drain()
            if not is_open():  # an earlier set has shut it
                return
            if joined := join.add(index, decode_stamp(message.header), message):
                callback(*joined)
                if not is_open():  # what has come in part will be stale
                    join.clear()

        of_others = Gate(lambda: is_open() and join.holds(last)) if by_last else gate
        inputs = [
            self.subscribe(topic, partial(receive, i), optional, gate if i == last else of_others)
            for i, topic in enumerate(topics)
        ]
        return inputs

    def serve(self, name: str, action: Callable[[], str]) -> None:
        """Offers a Trigger service that answers with the action's text, or with why it failed."""
        self.serve_typed(Trigger, name, lambda *_: action())

    def serve_typed(self, kind: Any, name: str, action: Callable[[Any, Any], str]) -> None:
        """Offers a service whose action fills in the response, and returns its `message`."""

        def answer(request: Any, response: Any) -> Any:
            try:
                response.message, response.success = action(request, response), True
            except Exception as error:
                fault, response.message = diagnose(error)
                if fault is Fault.BUG:
                    raise
            return response

        self.create_service(kind, name, answer)

    def refuse(self, reason: str, explanation: str) -> None:
        """Counts a drop, and explains it on /diagnostics for a while."""
        self.meter.dropped[reason] += 1
        self._refusal, self._refused_s = in_parameters(explanation), time.monotonic()

    def problem(self) -> str:
        """Returns why the node cannot work, or an empty string."""
        return next(filter(None, (each.problem() for each in self.inputs)), "")

    def warning(self) -> str:
        """Returns what is wrong although the node works, or an empty string."""
        if self._refusal and time.monotonic() < self._refused_s + REFUSAL_SHOWN_S:
            return self._refusal
        silences = () if self.playback.has_ended else (each.warning() for each in self.inputs)
        return next(filter(None, silences), "")

    def activity(self) -> str:
        """Returns what the node does, which it reports while nothing is wrong."""
        return "the replay has ended" if self.playback.has_ended else "running"

    def finish(self) -> None:
        """Runs once the node has been told to stop, but not after a failure."""

    def close(self) -> None:
        """Runs however the node ends."""

    def _on_playback(self, message: String) -> None:
        with self.refusing():
            self._playback = Playback.of(message)

    def _report(self) -> None:
        words = self.problem(), self.warning(), self.activity()
        self._reporter.report(self.meter, self.inputs, *words)


def in_parameters(text: str) -> str:
    """Rewords a message for ROS users: `--camera` becomes `the parameter camera`."""

    def parameter(option: re.Match[str]) -> str:
        name = option[1].replace("-", "_")
        names = [each for each in (name, f"{name}_m", f"{name}_s") if each in ALL_NAMES]
        return f"the parameter {names[0]}" if names else option[0]

    return re.sub(r"(?<!\S)--([a-z-]+)", parameter, text)


class _RosLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logger, words = rclpy.logging.get_logger(NAMESPACE), in_parameters(record.getMessage())
        if record.levelno < logging.WARNING:
            logger.info(words)
        else:
            logger.warning(words)


def run(make_node: Callable[[], StageNode]) -> None:
    """Runs a node until it is stopped. On failure, the exit status gives the kind of fault."""
    logger = logging.getLogger("pvmap")
    logger.addHandler(_RosLog())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        _spin(make_node())
    except Exception as error:
        fault, words = diagnose(error)
        if fault is Fault.BUG:
            traceback.print_exc()
        print(f"Error: {in_parameters(words)}", file=sys.stderr)
        sys.exit(fault)
    except KeyboardInterrupt:  # while starting
        sys.exit(128 + signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # ros2 launch may pass Ctrl-C on a second time
        rclpy.shutdown()


def _spin(node: StageNode) -> None:
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    gc.freeze()  # going through all that was imported would hold up several frames
    with stop_on_signals() as stop:
        try:
            while not stop.is_set():
                executor.spin_once(timeout_sec=0.2)
            node.finish()
        finally:
            node.close()
            # Leaving DDS can spin for ever in native code, where only a signal can end it.
            signal.alarm(LEAVING_TIMEOUT_S)
            executor.shutdown()  # left to the garbage collector, it may print a traceback
            node.destroy_node()
