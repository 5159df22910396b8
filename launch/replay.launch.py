"""Plays a recording through the five nodes. The map stays up until Ctrl-C, which saves it."""

from collections import ChainMap

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, Shutdown
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

# For each node, the parameters that are launch arguments: type, default and description.
FILE = {
    "out": (str, "", "Folder to save the map in; empty for a new, dated one"),
    "overwrite": (bool, "false", "Whether a map that is already there may go"),
    "resume": (bool, "false", "Whether to add to a map that is already there"),
    "localise_only": (bool, "false", "Whether to publish that map and not change it"),
}
NODES = {
    "player": {
        "input": (str, None, "The recording to play"),
        "rate": (float, "1.0", "Speed, as a multiple of the recording's"),
        "camera": (str, "", "ROS calibration file; empty for the folder's camera.yaml"),
        "depth_scale": (float, "0", "Depth units per metre; 0 for the layout's own"),
    },
    "slam": {
        "poses": (str, "slam", "'slam' to track the camera, or a TUM-format pose file"),
        **FILE,
    },
    "keyframe_selector": {},
    "segmenter": {
        "model": (str, "default", "A shipped model's name, or a model file"),
        "trunk": (str, "", "Folder with the trunk's weights; empty for the model hub"),
        "device": (str, "auto", "auto, cpu, cuda or cuda:N"),
    },
    "mapper": FILE,
}
SAVING_TIME_S = "60"  # launch would otherwise kill a mapper that is still writing


def generate_launch_description():
    arguments = [DeclareLaunchArgument("namespace", default_value="pvmap")]
    arguments += [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (_, default, description) in ChainMap(*NODES.values()).items()
    ]
    nodes = [
        Node(
            package="pvmap",
            executable=f"pvmap_{node}",
            namespace=LaunchConfiguration("namespace"),
            parameters=[
                {name: ParameterValue(LaunchConfiguration(name), value_type=kind)}
                for name, (kind, _, _) in parameters.items()
            ],
            output="screen",
            on_exit=Shutdown(),
            sigterm_timeout=SAVING_TIME_S,
        )
        for node, parameters in NODES.items()
    ]
    return LaunchDescription([*arguments, *nodes])
