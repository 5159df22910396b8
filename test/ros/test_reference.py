"""The manual's tables say what the nodes really have."""

import os
import re
from importlib import import_module

import pytest
import yaml
from rclpy.qos import DurabilityPolicy
from ros.bench import Bench
from ros.edge import needs
from ros.workspace import CHECKOUT

from pvmap.ros import topics
from pvmap.ros.base.node import StageNode
from pvmap.ros.parameters import ALL_NAMES, PARAMETERS

TOPICS = {each.name: each for each in vars(topics).values() if isinstance(each, topics.Topic)}
EDGE = {
    "kinect2": ("tf2_ros",),
    "adapter": ("cv_bridge", "message_filters", "sensor_msgs_py", "tf2_ros"),
    "pose_relay": ("tf2_ros",),
    "simulator": ("tf2_ros",),
    "tf_publisher": ("tf2_ros",),
    "query": ("pvmap_interfaces",),
}


def table(page, heading):
    """Returns the rows of the page's table with this heading, keyed by that column."""
    tables = re.findall(r"(?:^\|.*\n)+", (CHECKOUT / "docs" / page).read_text(), re.MULTILINE)
    for text in tables:
        header, _, *rows = (
            [c.strip(" `") for c in line.split("|")[1:-1]] for line in text.splitlines()
        )
        if heading in header[:2]:
            return {row[header.index(heading)]: dict(zip(header, row, strict=True)) for row in rows}
    raise KeyError(heading)


def test_each_topic_is_listed_with_its_type_and_history():
    latched = DurabilityPolicy.TRANSIENT_LOCAL
    assert {
        name: (row["Type"], row["Keeps"]) for name, row in table("ros.md", "Topic").items()
    } == {
        name: (
            each.type.__name__,
            "latched" if each.qos.durability == latched else str(each.qos.depth),
        )
        for name, each in TOPICS.items()
    }


def test_each_parameter_is_listed_with_its_default():
    listed = table("commands.md", "Name") | table("ros.md", "Parameter")
    assert set(listed) == ALL_NAMES
    assert set(table("ros.md", "Node")) == set(PARAMETERS)
    for kind in {
        kind for name, kinds in PARAMETERS.items() for kind in kinds if name != "pose_relay"
    }:
        for name, field in kind.model_fields.items():
            assert yaml.safe_load(listed[name]["Default"] or "''") == field.default, name


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_node_has_the_listed_parameters_and_publishes_only_the_listed_topics(
    name, room_folder, tmp_path, monkeypatch
):
    needs(*EDGE.get(name, ()))
    monkeypatch.setattr(os, "nice", lambda _: None)  # it would last for all later tests
    (kind,) = (
        k
        for k in vars(import_module(f"pvmap.ros.nodes.{name}")).values()
        if isinstance(k, type) and k in StageNode.__subclasses__()
    )
    with Bench(kind, input=room_folder, out=tmp_path, colour_topic="a", depth_topic="b") as bench:
        declared = set(bench.node.get_parameters_by_prefix("")) & ALL_NAMES
        published = {each.topic_name.removeprefix("/pvmap/") for each in bench.node.publishers}
    assert declared == set(table("ros.md", "Node")[name]["Parameters"].split("`, `"))
    published = {re.sub(r"_\d+$", "_N", topic) for topic in published}
    ours = {
        t
        for t, row in (table("ros.md", "Topic") | table("services.md", "Typed topic")).items()
        if name in row["From"] or row["From"] == "all"
    }
    assert published - {"/rosout", "/parameter_events", "/tf", "/tf_static"} <= ours


def test_the_presets_are_those_of_the_guide():
    presets = {
        file.stem: list(yaml.safe_load(file.read_text())["/**"]["ros__parameters"].values())
        for file in CHECKOUT.glob("config/cameras/*.yaml")
    }
    assert presets == {
        name: [row["Colour"], row["Depth"]] for name, row in table("robot.md", "camera").items()
    }
