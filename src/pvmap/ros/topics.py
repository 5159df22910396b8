"""Every topic's name, type and quality of service. Names are relative to the namespace."""

from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TwistStamped, Vector3Stamped
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_msgs.msg import Header, String, UInt8MultiArray
from visualization_msgs.msg import MarkerArray

NAMESPACE = "pvmap"

# Ours are all reliable: with Fast DDS's default buffers, best effort loses most large images.
NEWEST = QoSProfile(depth=1)
SLACK = QoSProfile(depth=3)  # to catch up after one slow frame
RELIABLE = QoSProfile(depth=10)
BACKLOG = QoSProfile(depth=300)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LATCHED_QUEUE = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
ANY_PUBLISHER = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
# Discovery can take seconds. A subscriber that asks for it gets what was published meanwhile.
HISTORY = QoSProfile(depth=300, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Topic(NamedTuple):
    """A topic's name, message type and QoS, with what diagnostics need to know about it."""

    name: str
    type: Any
    qos: QoSProfile
    source: str  # what publishes it, for the remedy when nothing does
    is_steady: bool = False  # whether silence is a fault


CAMERA, POSES, CLOUD_LABELLER = "the camera's node", "the source of poses", "the cloud labeller"
SLAM, SELECTOR, SEGMENTER, MAPPER = "SLAM", "the keyframe selector", "the segmenter", "the mapper"

CAMERA_RGB = Topic("camera/rgb", Image, NEWEST, CAMERA, is_steady=True)
CAMERA_DEPTH = Topic("camera/depth", Image, NEWEST, CAMERA, is_steady=True)
CAMERA_INFO = Topic("camera/camera_info", CameraInfo, NEWEST, CAMERA, is_steady=True)
CAMERA_POINTS = Topic("camera/points", PointCloud2, NEWEST, CAMERA)
CAMERA_UP = Topic("camera/up", Vector3Stamped, LATCHED, "the TF publisher")
ODOM = Topic("odom", Odometry, RELIABLE, POSES, is_steady=True)
POSE = Topic("pose", PoseStamped, RELIABLE, SLAM)
WHEEL_ODOM = Topic("wheel_odom", Odometry, ANY_PUBLISHER, "the robot's odometry")
WHEEL_ORIGIN = Topic("wheel_origin", PoseStamped, LATCHED, "the TF publisher")
INITIAL_POSE = Topic("initialpose", PoseWithCovarianceStamped, ANY_PUBLISHER, "RViz")
TRACKING = Topic("tracking", String, LATCHED, SLAM)
UP = Topic("up", Vector3Stamped, LATCHED, POSES)
CORRECTIONS = Topic("corrections", PointCloud2, LATCHED, SLAM)
POSE_GRAPH = Topic("pose_graph", UInt8MultiArray, LATCHED, SLAM)
KEYFRAME_POSES = Topic("keyframe_poses", Path, LATCHED, SLAM)
KEYFRAME_RGB = Topic("keyframe/rgb", Image, NEWEST, SELECTOR)
KEYFRAME_POINTS = Topic("keyframe/points", PointCloud2, NEWEST, SELECTOR)
KEYFRAME_INFO = Topic("keyframe/camera_info", CameraInfo, RELIABLE, SELECTOR)
KEYFRAME_POSE = Topic("keyframe/pose", PoseStamped, RELIABLE, SELECTOR)
KEYFRAME_DONE = Topic("keyframe/done", Header, RELIABLE, SEGMENTER)
KEYFRAME_WANTED = Topic("keyframe/wanted", String, NEWEST, MAPPER)
SPARSE_POINTS = Topic("sparse_points", PointCloud2, NEWEST, SELECTOR)
LABELLED_IMAGE = Topic("labelled/image", Image, NEWEST, SEGMENTER)
LABELLED_UP = Topic("labelled/up", Vector3Stamped, RELIABLE, SEGMENTER)
LABELLED_POINTS = Topic("labelled/points", PointCloud2, RELIABLE, SEGMENTER)
LABELLED_RGB = Topic("labelled/rgb/compressed", CompressedImage, RELIABLE, SEGMENTER)
LABELLED_ROOM_KINDS = Topic("labelled/room_kinds", Image, RELIABLE, SEGMENTER)
LABELLED_MOVERS = Topic("labelled/movers", Image, NEWEST, SEGMENTER)
MASK = Topic("labelled/mask", Image, RELIABLE, SEGMENTER)
MASK_CONFIDENCE = Topic("labelled/mask/confidence", Image, RELIABLE, SEGMENTER)
MASK_POINTS = Topic("labelled/mask/points", PointCloud2, RELIABLE, SEGMENTER)
LABELLED_CLOUD = Topic("labelled/cloud", PointCloud2, NEWEST, CLOUD_LABELLER)
LABELLED_SCAN = Topic("labelled/scan", PointCloud2, RELIABLE, CLOUD_LABELLER)
SCAN_POSE = Topic("labelled/scan_pose", PoseStamped, RELIABLE, CLOUD_LABELLER)
CLASSES = Topic("classes", String, LATCHED, SEGMENTER)
MAP = Topic("map", PointCloud2, LATCHED, MAPPER)
MAP_COLOUR = Topic("map/colour", PointCloud2, LATCHED, MAPPER)
MAP_PATH = Topic("map/path", Path, LATCHED, MAPPER)
MAP_STATE = Topic("map/state", String, LATCHED, MAPPER)
MAP_UPDATES = Topic("map/updates", PointCloud2, QoSProfile(depth=30), MAPPER)
RESEND = "map/resend"  # a service
OBJECTS = Topic("map/objects", String, LATCHED, MAPPER)
ROOMS = Topic("map/rooms", String, LATCHED, MAPPER)
MARKERS = Topic("map/markers", MarkerArray, LATCHED, MAPPER)
ANSWER = Topic("map/answer", MarkerArray, LATCHED, "the query node")
VIEW_VOXELS = Topic("view/voxels_N", PointCloud2, LATCHED, MAPPER)
VIEW_SIGNS = Topic("view/signs", MarkerArray, LATCHED, MAPPER)
VIEW_LEGEND = Topic("view/legend", Image, LATCHED, MAPPER)
VIEW_ROBOT = Topic("view/robot", MarkerArray, NEWEST, MAPPER)
GRID = Topic("map/grid", OccupancyGrid, LATCHED, MAPPER)
KEEPOUT = Topic("map/keepout", OccupancyGrid, LATCHED, MAPPER)
RECORDING = Topic("recording", String, LATCHED, "the player")
VELOCITY_COMMAND = Topic("cmd_vel", TwistStamped, NEWEST, "Nav2's controller")
BASE_ODOM = Topic("base/odom", Odometry, RELIABLE, "the simulator")
TRUE_POSE = Topic("true_pose", PoseStamped, RELIABLE, "the simulator")
PLAYBACK = Topic("playback", String, LATCHED, "the player")
CLOCK = Topic("/clock", Clock, NEWEST, "the player")
DIAGNOSTICS = Topic("/diagnostics", DiagnosticArray, QoSProfile(depth=50), "any node")
