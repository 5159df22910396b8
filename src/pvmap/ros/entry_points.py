"""The nodes' executables. They import a node only when run, so as to explain a missing library."""

import sys
from functools import partial
from importlib import import_module

from pvmap.common.process import tune_process
from pvmap.errors import Fault
from pvmap.ros.services import NO_SERVICES


def start(node: str) -> None:
    """Imports a node's module and runs the node."""
    tune_process()
    try:
        module = import_module(f"pvmap.ros.nodes.{node}")
    except ImportError as error:
        if (error.name or "").partition(".")[0] == "pvmap":
            raise
        if error.name == "pvmap_interfaces":
            sys.exit(f"Error: {NO_SERVICES}")
        print(
            f"Error: The {node} node cannot load a library: {error}. It needs a ROS 2 "
            "distribution: source its setup.bash, and in the workspace run "
            "'rosdep install --from-paths src --ignore-src' and "
            "'pip install -r src/pvmap/requirements.txt -c src/pvmap/constraints.txt'.",
            file=sys.stderr,
        )
        sys.exit(Fault.INPUT)
    module.main()


kinect2 = partial(start, "kinect2")
adapter = partial(start, "adapter")
player = partial(start, "player")
simulator = partial(start, "simulator")
slam = partial(start, "slam")
pose_relay = partial(start, "pose_relay")
tf_publisher = partial(start, "tf_publisher")
keyframe_selector = partial(start, "keyframe_selector")
segmenter = partial(start, "segmenter")
cloud_labeller = partial(start, "cloud_labeller")
mapper = partial(start, "mapper")
query = partial(start, "query")
