"""A driver and a robot for the edge nodes to meet."""

import array
import time
from importlib import import_module

import numpy as np
import rclpy
import wire
from rclpy.executors import SingleThreadedExecutor
from rosidl_parser.definition import AbstractNestedType, NamespacedType
from sensor_msgs.msg import CameraInfo, Image

from pvmap.geometry.poses import mounted
from pvmap.ros import topics
from pvmap.ros.base.diagnostics import StatusBoard


def rclpy_message(kind, fields):
    *package, name = kind.split("/")
    message = getattr(import_module(".".join(package)), name)()
    for field, slot in zip(message.get_fields_and_field_types(), message.SLOT_TYPES, strict=True):
        value, item = (
            fields[field],
            slot.value_type if isinstance(slot, AbstractNestedType) else slot,
        )
        if isinstance(item, NamespacedType):
            inner = "/".join(item.namespaced_name())
            value = (
                rclpy_message(inner, value)
                if item is slot
                else [rclpy_message(inner, each) for each in value]
            )
        elif field in ("data", "d"):
            value = array.array(value.dtype.char, value.tobytes())
        setattr(message, field, value)
    return message


class Robot:
    """A camera that publishes as realsense2_camera does, on a robot that may know its pose."""

    COLOUR, DEPTH = "camera/camera/color", "camera/camera/depth"
    T_BASE_CAMERA = mounted([0.1, 0, 0.5, 0, 0.2, 0])

    def __init__(self, namespace="", qos=topics.RELIABLE):
        self.node = rclpy.create_node("robot", namespace=f"{namespace}/pvmap")
        self.board, self.executor = StatusBoard(self.node), SingleThreadedExecutor()
        self.executor.add_node(self.node)
        kinds = {
            f"{self.COLOUR}/image_raw": (Image, qos),
            f"{self.COLOUR}/camera_info": (CameraInfo, qos),
            f"{self.DEPTH}/image_rect_raw": (Image, qos),
            "tf": (import_module("tf2_msgs.msg").TFMessage, 100),
            "tf_static": (import_module("tf2_msgs.msg").TFMessage, topics.LATCHED),
        }
        self._publishers = {
            name: self.node.create_publisher(kind, f"{namespace}/{name}", profile)
            for name, (kind, profile) in kinds.items()
        }
        self._send("tf_static", wire.tf(0, ("base_link", wire.OPTICAL, self.T_BASE_CAMERA)))

    def hear(self, topic):
        heard = []
        self.node.create_subscription(topic.type, topic.name, heard.append, topic.qos)
        return heard

    def until(self, condition, seconds=240):
        deadline_s = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline_s
            self.executor.spin_once(timeout_sec=0.005)

    def wait(self, seconds):
        end_s = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end_s)

    def wait_for(self, *names):
        """Waits until each of the nodes reports again that it is ready."""
        start_s = time.monotonic()
        self.until(
            lambda: all(self.board[n].ready and self.board[n].heard_s > start_s for n in names)
        )

    def show(self, frame, pose=None):
        """Publishes a frame with the present time as its stamp, and returns the stamp."""
        header = wire.header(stamp_ns := time.time_ns())
        self._send(f"{self.COLOUR}/camera_info", wire.info(header, frame.camera))
        self._send(f"{self.COLOUR}/image_raw", wire.colour(header, frame.rgb))
        self._send(f"{self.DEPTH}/image_rect_raw", wire.depth(header, frame))
        return stamp_ns if pose is None else self.move(pose, stamp_ns)

    def move(self, pose, stamp_ns=None):
        """Puts the sensor there on TF. Returns the stamp."""
        stamp_ns = stamp_ns or time.time_ns()
        base = ("odom", "base_link", pose @ np.linalg.inv(self.T_BASE_CAMERA))
        self._send("tf", wire.tf(stamp_ns, ("map", "odom", np.eye(4)), base))
        return stamp_ns

    def close(self):
        self.executor.shutdown()
        self.node.destroy_node()

    def _send(self, name, message):
        self._publishers[name].publish(rclpy_message(*message))
