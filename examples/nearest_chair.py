"""A node that consumes the map: it says where the chair nearest to the map's origin is.

Run it beside `pvmap live --hold` or any launch file:

    python3 nearest_chair.py [--ros-args -r __ns:=/ROBOT]
"""

import json

import numpy as np
import rclpy
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String

from pvmap.recordings.messages import decode_points  # or sensor_msgs_py's read_points

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class NearestChair(Node):
    def __init__(self) -> None:
        super().__init__("nearest_chair")
        self.create_subscription(String, "pvmap/classes", self.on_classes, LATCHED)
        self.chair_id: int | None = None

    def on_classes(self, message: String) -> None:
        if self.chair_id is None:  # ids belong to the model, so they are looked up by name
            ids = {entry["name"]: entry["id"] for entry in json.loads(message.data)["classes"]}
            self.chair_id = ids["chair"]
            self.create_subscription(PointCloud2, "pvmap/map", self.on_map, LATCHED)

    def on_map(self, cloud: PointCloud2) -> None:
        voxels = decode_points(cloud).ravel()
        chairs = voxels[(voxels["label"] == self.chair_id) & (voxels["confidence"] > 0.5)]
        if len(chairs):
            points = np.column_stack([chairs[axis] for axis in "xyz"])
            x, y, z = points[np.linalg.norm(points, axis=1).argmin()]
            self.get_logger().info(f"A chair at {x:.2f} {y:.2f} {z:.2f} in {cloud.header.frame_id}")


if __name__ == "__main__":
    rclpy.init()
    rclpy.spin(NearestChair())
