"""A simulated robot maps a generated flat, and Nav2 then drives it to the things that you name."""

import sys

from ament_index_python.packages import get_packages_with_prefixes
from launch_ros.actions import Node

from pvmap.ros.launching import CONFIG, MAPPING, description

SHARED = ("model", "device", "trunk", "params_file", "map", "resume", "localise_only", "rviz")
SIMULATION = {
    "flat": ("", "The seed from which the flat is generated"),
    "start_in": ("", "Where the robot starts: hall, bedroom, living room or office"),
    "tour": ("", "Whether the robot drives through the flat; by default only for a new map"),
    "rate": ("", "Speed, as a multiple of real time"),
    "nav2": ("true", "Whether to start Nav2 and the example that sends it to things"),
} | {name: MAPPING[name] for name in (*SHARED, "initial_pose")}
NAV2 = {  # each node, and its package
    "costmap_filter_info_server": "nav2_map_server",
    "planner_server": "nav2_planner",  # holds up the later ones until the robot is in the map
    "controller_server": "nav2_controller",
    "behavior_server": "nav2_behaviors",
    "bt_navigator": "nav2_bt_navigator",
}
QUIET = ["--log-level", "warn"]
SIM_TIME = {"use_sim_time": True}


def navigation():
    if missing := set(NAV2.values()) - get_packages_with_prefixes().keys():
        raise ValueError(
            f"{min(missing)} is not installed. Install Nav2 (ros-$ROS_DISTRO-navigation2), or "
            "pass nav2:=false."
        )
    folder = CONFIG / "nav2"
    tree = {"default_nav_to_pose_bt_xml": str(folder / "drive_and_face.xml")}
    files = [folder / "costmap.yaml", folder / "simulation.yaml", SIM_TIME | tree]
    managed = {"autostart": True, "node_names": list(NAV2), "bond_timeout": 0.0}
    return [
        *(
            Node(package=package, executable=name, parameters=files, ros_arguments=QUIET)
            for name, package in NAV2.items()
        ),
        Node(
            package="nav2_lifecycle_manager", executable="lifecycle_manager", parameters=[managed]
        ),
        Node(
            executable=sys.executable,
            exec_name="go_to",
            arguments=[str(CONFIG.parent / "examples" / "go_to.py")],
            output="screen",
        ),
    ]


def nodes(launch):
    launch.values = {name: default for name, (default, _) in MAPPING.items()} | launch.values
    launch.use_sim_time = True
    is_new = not (launch.is_on("resume") or launch.is_on("localise_only"))
    parameters = {"tour": is_new, "wait_for": " ".join(launch.mapping_nodes())}
    parameters |= launch.given("flat", "start_in", "tour", "rate")
    ours = [launch.node("simulator", parameters), *launch.mapping(view="nav2")]
    return ours + (navigation() if launch.is_on("nav2") else [])


def generate_launch_description():
    return description(SIMULATION, nodes)
