"""Every topic's name, type and quality of service. Names are relative to the namespace."""

from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_msgs.msg import Header, String
from visualization_msgs.msg import MarkerArray

NAMESPACE = "pvmap"
MAP_FRAME, ODOM_FRAME = "map", "odom"

# Ours are all reliable: with Fast DDS's default buffers, best effort loses most large images.
NEWEST = QoSProfile(depth=1)
RELIABLE = QoSProfile(depth=10)
BACKLOG = QoSProfile(depth=300)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
ANY_PUBLISHER = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
# Discovery can take seconds. A subscriber that asks for it gets what was published meanwhile.
HISTORY = QoSProfile(depth=300, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Topic(NamedTuple):
    name: str
    type: Any
    qos: QoSProfile


CAMERA_RGB = Topic("camera/rgb", Image, NEWEST)
CAMERA_DEPTH = Topic("camera/depth", Image, NEWEST)
CAMERA_INFO = Topic("camera/camera_info", CameraInfo, NEWEST)
CAMERA_POINTS = Topic("camera/points", PointCloud2, NEWEST)
ODOM = Topic("odom", Odometry, RELIABLE)
WHEEL_ODOM = Topic("wheel_odom", Odometry, ANY_PUBLISHER)
TRACKING = Topic("tracking", String, LATCHED)
KEYFRAME_POSES = Topic("keyframe_poses", Path, LATCHED)
KEYFRAME_RGB = Topic("keyframe/rgb", Image, NEWEST)
KEYFRAME_POINTS = Topic("keyframe/points", PointCloud2, NEWEST)
KEYFRAME_INFO = Topic("keyframe/camera_info", CameraInfo, RELIABLE)
KEYFRAME_POSE = Topic("keyframe/pose", PoseStamped, RELIABLE)
KEYFRAME_DONE = Topic("keyframe/done", Header, RELIABLE)
LABELLED_IMAGE = Topic("labelled/image", Image, NEWEST)
LABELLED_POINTS = Topic("labelled/points", PointCloud2, RELIABLE)
CLASSES = Topic("classes", String, LATCHED)
MAP = Topic("map", PointCloud2, LATCHED)
MAP_COLOUR = Topic("map/colour", PointCloud2, LATCHED)
MAP_UPDATES = Topic("map/updates", PointCloud2, QoSProfile(depth=30))
RESEND = "map/resend"  # a service
OBJECTS = Topic("map/objects", String, LATCHED)
MARKERS = Topic("map/markers", MarkerArray, LATCHED)
GRID = Topic("map/grid", OccupancyGrid, LATCHED)
KEEPOUT = Topic("map/keepout", OccupancyGrid, LATCHED)
DIAGNOSTICS = Topic("/diagnostics", DiagnosticArray, QoSProfile(depth=50))
