"""Maps from a camera whose own driver is running, or from `ros2 bag play`."""

from launch.substitutions import EqualsSubstitution, LaunchConfiguration

from pvmap.ros.launching import CONFIG, MAPPING, description

PRESETS = {path.stem: path for path in sorted((CONFIG / "cameras").glob("*.yaml"))}
IS_GAZEBO = EqualsSubstitution(LaunchConfiguration("camera"), "gazebo")
CAMERA = {
    "camera": ("", f"The driver: {', '.join(PRESETS)}; or empty, and name its topics"),
    "colour_topic": ("", "Topic of the colour images"),
    "depth_topic": ("", "Topic of the depth images or organised clouds"),
    "compressed": ("", "Whether to prefer the driver's compressed topics"),
    "use_sim_time": (IS_GAZEBO, "Whether time comes from /clock, as with a bag or a simulator"),
}


def nodes(launch):
    name, topics = launch.values["camera"], launch.given("colour_topic", "depth_topic")
    if name not in PRESETS and (name or not (len(topics) == 2 or launch.values["params_file"])):
        raise ValueError(
            f"Give camera:= one of {', '.join(PRESETS)}; or give colour_topic:= and depth_topic:=."
        )
    adapter = launch.node("adapter", topics | launch.given("compressed"), PRESETS.get(name))
    return [adapter, *launch.mapping()]


def generate_launch_description():
    return description(CAMERA | MAPPING, nodes)
