"""A node that lacks a library says so in one message."""

import re
import sys
import tomllib
from pathlib import Path

import pytest

from pvmap.errors import InputError
from pvmap.ros import entry_points
from pvmap.sensors.kinect.driver import check_driver

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
NODES = [script.removeprefix("pvmap_") for script in PROJECT["scripts"] if script != "pvmap"]


def test_each_executable_starts_its_own_node():
    assert [getattr(entry_points, node).args for node in NODES] == [(node,) for node in NODES]


def test_a_missing_ros_library_is_named_with_the_remedy(monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "pvmap.ros.nodes.adapter", raising=False)
    monkeypatch.setitem(sys.modules, "cv_bridge", None)
    with pytest.raises(SystemExit) as stop:
        entry_points.adapter()
    (line,) = capsys.readouterr().err.splitlines()
    assert stop.value.code == 1
    assert re.search("cv_bridge.*rosdep install", line)


def test_a_missing_binding_is_told_from_a_missing_libfreenect2(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "freenect2", None)
    with pytest.raises(InputError, match="pip install freenect2"):
        check_driver()
    monkeypatch.delitem(sys.modules, "freenect2")
    (tmp_path / "freenect2.py").write_text("raise ImportError('libfreenect2.so.0.2: not found')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"libfreenect2\.so.*LD_LIBRARY_PATH"):
        check_driver()
