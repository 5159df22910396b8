import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, requires
from pathlib import Path

import pytest
import rclpy
from catkin_pkg.packages import find_packages
from packaging.requirements import Requirement
from rclpy.executors import SingleThreadedExecutor
from ros.workspace import CHECKOUT, Workspace

from pvmap.ros.base.diagnostics import StatusBoard
from pvmap.ros.parameters import PARAMETERS


def test_colcon_and_rosdep_find_both_packages_in_a_workspace(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/pvmap").symlink_to(CHECKOUT)
    listing = [sys.executable, "-m", "colcon", "list", "--topological-order", "--names-only"]
    in_order = subprocess.check_output(listing, cwd=tmp_path, text=True).split()
    assert in_order == ["pvmap_interfaces", "pvmap"]
    as_rosdep_does = find_packages(str(tmp_path / "src"))
    assert {package.name for package in as_rosdep_does.values()} == set(in_order)


@pytest.mark.parametrize(
    ("python", "numpy"), [("3.12", "1.26.4"), ("3.14", "2.3.4")], ids=["jazzy", "lyrical"]
)
def test_the_tested_libraries_leave_a_distribution_its_numpy(python, numpy):
    """Otherwise pip would put a newer one in the venv, with which cv_bridge may not load."""
    environment = {"python_version": python, "python_full_version": f"{python}.3", "extra": ""}
    lines = (CHECKOUT / "requirements.txt").read_text().splitlines()
    wanted, seen = [("pvmap", line) for line in lines if not line.startswith("#")], set()
    for by, line in wanted:
        needed = Requirement(line)
        if needed.marker and not needed.marker.evaluate(environment):
            continue
        assert needed.name != "numpy" or numpy in needed.specifier, by
        if needed.name not in seen:
            seen.add(needed.name)
            with suppress(PackageNotFoundError):  # it is for another Python than this
                wanted += [(needed.name, each) for each in requires(needed.name) or ()]
    assert {"numpy", "ml_dtypes"} <= seen


@pytest.mark.parametrize("options", [(), ("--symlink-install",)], ids=["copied", "linked"])
def test_colcon_installs_everything_and_an_installed_node_runs(request, tmp_path, options):
    built = Workspace(tmp_path, *options) if options else request.getfixturevalue("workspace")
    patterns = ("launch/*.py", "config/*/*", "examples/*.py")
    shared = [file for pattern in patterns for file in CHECKOUT.glob(pattern)]
    assert (built.prefix / "share/pvmap/package.xml").is_file()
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
