"""Maps from a LiDAR whose driver and odometry are running."""

from pvmap.ros.launching import CONFIG, MAPPING, description

SHARED = ("namespace", "device", "params_file", "map", "resume", "rviz", "map_frame", "odom_frame")
LIDAR = {
    "cloud_topic": ("points", "Topic of the LiDAR's clouds"),
    "poses": ("tf", "'tf', or the topic of an Odometry"),
    "model": ("", "sphere, or a spherical network's model file"),
    "use_sim_time": ("false", "Whether time comes from /clock, as with a bag or a simulator"),
} | {name: MAPPING[name] for name in (*SHARED, "shared_tf")}


def nodes(launch):
    frames, topic = launch.frames(), launch.given("cloud_topic")
    model = {"cloud_model": launch.values["model"]} if launch.values["model"] else {}
    return [
        launch.node("pose_relay", frames | topic | launch.given("poses")),
        launch.node("cloud_labeller", topic | model | launch.given("device")),
        launch.node("mapper", launch.map_file() | frames, CONFIG / "lidar" / "mapper.yaml"),
        launch.query(),
        *launch.rviz(frames.get("map_frame"), "lidar"),
    ]


def generate_launch_description():
    return description(LIDAR, nodes)
