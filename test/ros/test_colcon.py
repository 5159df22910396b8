import subprocess
import sys
import time
from pathlib import Path

import pytest
import rclpy
from rclpy.executors import SingleThreadedExecutor
from ros.workspace import CHECKOUT, Workspace

from pvmap.ros.base.diagnostics import StatusBoard
from pvmap.ros.parameters import PARAMETERS


@pytest.mark.parametrize("options", [(), ("--symlink-install",)], ids=["copied", "linked"])
def test_colcon_installs_everything_and_an_installed_node_runs(request, tmp_path, options):
    built = Workspace(tmp_path, *options) if options else request.getfixturevalue("workspace")
    shared = [*CHECKOUT.glob("launch/*.py"), *CHECKOUT.glob("config/*/*"), CHECKOUT / "package.xml"]
    assert all((built.prefix / "share/pvmap" / f.relative_to(CHECKOUT)).is_file() for f in shared)
    assert all((built.prefix / f"lib/pvmap/pvmap_{name}").is_file() for name in PARAMETERS)
    program = (
        "from pvmap.common.paths import *; print(CONFIG / 'classes', *MODELS.glob('*.safetensors'))"
    )
    found = subprocess.check_output(built.command(sys.executable, "-c", program), text=True).split()
    assert len(found) == 5
    assert all(path.startswith(str(built.folder)) and Path(path).exists() for path in found)

    rclpy.init()
    node, executor = rclpy.create_node("watcher", namespace="pvmap"), SingleThreadedExecutor()
    executor.add_node(node)
    board, deadline_s = StatusBoard(node), time.monotonic() + 120
    with subprocess.Popen(built.command(built.prefix / "lib/pvmap/pvmap_keyframe_selector")) as run:
        while (
            not board["keyframe_selector"].heard_s
            and run.poll() is None
            and time.monotonic() < deadline_s
        ):
            executor.spin_once(timeout_sec=0.1)
        run.terminate()
    executor.shutdown()
    node.destroy_node()
    rclpy.shutdown()
    assert board["keyframe_selector"].heard_s
