"""Bags, written by rosbags."""

import wire
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_JAZZY)
ROS1.register(
    get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
)
CONTAINERS = (
    "mcap", "mcap storage", "mcap file", "mcap message", "sqlite3", "sqlite3 file",
    "sqlite3 message", "bag", "bag lz4", "bag bz2",
)  # fmt: skip
COLOUR, DEPTH, INFO = "/cam/color/image_raw", "/cam/depth/image_raw", "/cam/color/camera_info"


def camera_messages(frames, colour="rgb8", depth="16UC1", **layout):
    """Each message's topic, the time of its recording, and itself."""
    for frame in frames:
        header = wire.header(frame.stamp_ns)
        yield COLOUR, frame.stamp_ns, wire.colour(header, frame.rgb, colour, **layout)
        yield DEPTH, frame.stamp_ns, wire.depth(header, frame, depth, **layout)
        yield INFO, frame.stamp_ns, wire.info(header, frame.camera)


def write_bag(path, messages, container="mcap"):
    storage, _, compression = container.upper().partition(" ")
    if storage == "BAG":
        store, writer = ROS1, rosbag1.Writer(path := path.with_suffix(".bag"))
        if compression:
            writer.set_compression(writer.CompressionFormat[compression])
    else:
        store = ROS2
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
        if compression:
            writer.set_compression(
                rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD
            )
    serialise, connections = ROS1.serialize_ros1 if store is ROS1 else ROS2.serialize_cdr, {}
    with writer:
        for topic, logged_ns, (kind, fields) in messages:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(connections[topic], logged_ns, serialise(built(kind, fields, store), kind))
    return path


def built(kind, fields, store=ROS2):
    def value(name, node, details):
        given = fields.get(name.lower(), 0)  # ROS 1 has capitals, and a sequence number
        if node == Nodetype.NAME:
            return built(details, given, store)
        if node == Nodetype.SEQUENCE and details[0][0] == Nodetype.NAME:
            return [built(details[0][1], each, store) for each in given]
        return given

    return store.types[kind](*(value(name, *about) for name, about in store.fielddefs[kind][1]))
