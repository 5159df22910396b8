"""What the launch files share. `ros2 launch` may run outside our venv, so this needs only ROS."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from ament_index_python.packages import get_package_share_directory
from launch import Action, LaunchContext, LaunchDescription, Substitution
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch.logging import launch_config
from launch.substitutions import TextSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from pvmap.errors import NodeError
from pvmap.mapping.store.folder_layout import DATABASE, dated_folder
from pvmap.ros import dds
from pvmap.ros.rviz_config import rviz_config
from pvmap.ros.services import NO_SERVICES, has_interfaces
from pvmap.ros.supervision import RUN_ONCE, Supervisor, map_parameters, mapping_nodes

CONFIG = Path(get_package_share_directory("pvmap"), "config")
STOPPING_S, SAVING_S = "60", "3600"  # launch then kills a node, and a mapper that is still writing
# Parameters that decide which nodes run, or that several must share: the argument for each.
SET_BY_ARGUMENT = {name: name for name in ("poses", "resume", "localise_only", "use_sim_time")}
SET_BY_ARGUMENT |= {"out": "map", "overwrite": "map"}
SWITCH = ("true", "false")

# Name: default, and description. What is left empty stays as the params_file or the node has it.
Arguments = Mapping[str, tuple[str | Substitution | None, str]]
SEGMENTER: Arguments = {
    "namespace": ("", "The robot's namespace; topics lie in NAMESPACE/pvmap"),
    "model": ("", "fast, default, accurate, or a model file"),
    "device": ("", "auto, cpu, cuda or cuda:N"),
    "trunk": ("", "Folder with the trunk's weights, in place of the model hub"),
    "params_file": ("", "ROS parameter file with any of the nodes' parameters"),
}
MAPPING: Arguments = {
    **SEGMENTER,
    "poses": ("slam", "'slam', 'tf', or the topic of another SLAM's Odometry"),
    "map": ("", "Folder to keep the map in, or its map.db; empty for a new, dated folder"),
    "resume": ("false", "Whether to add to a map that is already there"),
    "localise_only": ("false", "Whether to publish that map and not change it"),
    "initial_pose": ("", "Roughly where the robot starts in that map: 'x y yaw'"),
    "segmenter": ("true", "Whether the segmenter runs here, and not on another machine"),
    "rviz": ("false", "Whether to start RViz"),
    "map_frame": ("", "TF frame of the map; by default map, or with an Odometry topic, odom"),
    "odom_frame": ("", "TF frame of odometry; by default odom"),
    "base_frame": ("", "TF frame of the robot; by default base_link"),
    "shared_tf": ("false", "Whether TF is on /tf, and not on NAMESPACE/tf as in Nav2"),
}


class Launch:
    """One start of a launch file, with its arguments' values."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = values
        self.robot = f"/{values.get('namespace', '').strip('/')}".rstrip("/")
        self.use_sim_time = self.is_on("use_sim_time")
        self._supervisor = Supervisor(is_replay="input" in values)
        # These lie in the robot's namespace.
        self.own_topics = [] if self.is_on("shared_tf") else ["/tf", "/tf_static"]
        self._params_file = values["params_file"] and Path(values["params_file"]).expanduser()
        if self._params_file:
            _check_parameter_file(self._params_file)

    def is_on(self, name: str) -> bool:
        if (value := self.values.get(name, "false").lower()) not in SWITCH:
            raise ValueError(f"{name} must be true or false, not '{self.values[name]}'.")
        return value == "true"

    def given(self, *names: str) -> dict[str, Any]:
        """Returns those of the named arguments that are not empty."""
        return {name: self.values[name] for name in names if self.values[name]}

    def node(self, name: str, parameters: Mapping[str, Any], preset: Path | None = None) -> Node:
        """Returns the action for a node. `parameters` override params_file, and that `preset`."""
        files = [preset, self._params_file]
        # As text, so that a folder named 2024 or "a: b" stays a name. The node reads the numbers.
        texts = {
            key: ParameterValue(TextSubstitution(text=str(value)), value_type=str)
            for key, value in parameters.items()
        }
        return Node(
            package="pvmap",
            executable=f"pvmap_{name}",
            namespace=f"{self.robot}/pvmap",
            parameters=[*filter(None, files), {**texts, "use_sim_time": self.use_sim_time}],
            remappings=self._remappings(),
            additional_env=dds.profile_variables(CONFIG, name),
            output="screen",
            respawn=name not in RUN_ONCE,
            respawn_delay=0.5,
            on_exit=partial(self._on_exit, name),
            sigterm_timeout=SAVING_S if name == "mapper" else STOPPING_S,
        )

    def segmenter(self) -> Node:
        return self.node("segmenter", self.given("model", "device", "trunk"))

    def query(self) -> Action:
        """Returns the node that offers the services, or else a line that says why none does."""
        if not has_interfaces():
            return LogInfo(msg=NO_SERVICES)
        return self.node("query", self.given("trunk") if "trunk" in self.values else {})

    def mapping(self, poses_are_played: bool = False, view: str = "") -> list[Action]:
        """Returns all nodes downstream of the camera."""
        poses, file, frames = self.values["poses"], self.map_file(), self.frames(poses_are_played)
        own = {"mapper": self.given("trunk"), "slam": self.given("initial_pose")}
        nodes = [
            self.segmenter()
            if name == "segmenter"
            else self.node(name, file | frames | own.get(name, {}))
            for name in self.mapping_nodes()
            if name != "segmenter" or self.is_on("segmenter")
        ]
        if poses == "slam":
            nodes.append(self.node("tf_publisher", frames | self.given("base_frame")))
        elif not poses_are_played:
            nodes.append(self.node("pose_relay", frames | {"poses": poses}))
        return [*nodes, self.query(), *self.rviz(frames.get("map_frame"), view)]

    def mapping_nodes(self) -> list[str]:
        return mapping_nodes(self.values["poses"] == "slam", self.is_on("localise_only"))

    def frames(self, poses_are_played: bool = False) -> dict[str, Any]:
        """Returns the parameters that name the TF frames."""
        frames = self.given("map_frame", "odom_frame")
        if self.values["poses"] not in ("slam", "tf") and not poses_are_played:
            if "map_frame" not in frames and self.is_on("resume"):
                raise ValueError(
                    "Odometry starts anew with each run, so a map in its frame cannot be resumed. "
                    "Give a map_frame that a localiser keeps fixed."
                )
            frames.setdefault("map_frame", frames.get("odom_frame", "odom"))
        return frames

    def map_file(self) -> dict[str, Any]:
        """Returns the parameters for the map's folder, and refuses to replace a map."""
        name = "_".join(filter(None, ["pvmap", *self.robot.split("/")]))
        path = Path(self.values["map"] or dated_folder(name)).expanduser()
        if path.suffix == ".db" and path.name != DATABASE:
            raise ValueError(
                f"map: a map is a folder with a map.db in it. Try {path.with_suffix('')}."
            )
        folder = (path.parent if path.name == DATABASE else path).resolve()
        localise_only = self.is_on("localise_only")
        if (folder / DATABASE).exists() and not (self.is_on("resume") or localise_only):
            raise ValueError(
                f"{folder} already holds a map. Pass resume:=true to add to it, or choose another "
                "folder with map:=."
            )
        return map_parameters(folder, localise_only, Path(launch_config.log_dir))

    def rviz(self, map_frame: str | None, view: str = "") -> list[Node]:
        """Returns RViz, if it is asked for. `view` names a file of changes to its usual view."""
        if not self.is_on("rviz"):
            return []
        config = Path(launch_config.log_dir, f"pvmap{self.robot.replace('/', '_')}.rviz")
        config.write_text(yaml.safe_dump(rviz_config(CONFIG / "rviz", view, map_frame)))
        viewer = Node(
            package="rviz2",
            executable="rviz2",
            namespace=self.robot or None,
            arguments=["-d", str(config)],
            parameters=[{"use_sim_time": self.use_sim_time}],
            remappings=self._remappings(),
        )
        return [viewer]

    def _on_exit(self, name: str, event: ProcessExited, context: LaunchContext) -> list[Action]:
        if context.is_shutdown:
            return []
        error = NodeError(name, event.returncode)
        if self._supervisor.restarts(name, event.returncode):
            return [LogInfo(msg=f"{error} It is started again.")]
        return [LogInfo(msg=f"{error} The launch ends."), Shutdown(reason=str(error))]

    def _remappings(self) -> list[tuple[str, str]]:
        return [(topic, self.robot + topic) for topic in self.own_topics if self.robot]


def description(arguments: Arguments, nodes: Callable[[Launch], list[Action]]) -> LaunchDescription:
    """Returns a launch description that declares the arguments and then starts `nodes`."""

    def start(context: LaunchContext) -> list[Action]:
        return nodes(Launch({name: context.launch_configurations[name] for name in arguments}))

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=about)
        for name, (default, about) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _check_parameter_file(path: Path) -> None:
    if not path.is_file():
        raise ValueError(f"params_file: {path} does not exist.")
    words = yaml.scan(path.read_text(encoding="utf-8-sig"))
    for before, word in pairwise(words):
        name = getattr(word, "value", "")
        if isinstance(before, yaml.KeyToken) and name in SET_BY_ARGUMENT:
            raise ValueError(
                f"{path} sets '{name}'. Give the argument {SET_BY_ARGUMENT[name]}:= instead."
            )
