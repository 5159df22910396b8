"""The libraries of the edge nodes come only with a ROS 2 distribution, and not from PyPI."""

import pytest


def needs(*modules):
    for module in modules:
        pytest.importorskip(module, reason=f"needs {module}, from a ROS 2 distribution")
