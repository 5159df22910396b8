"""The example parameters reach Nav2's nodes, and name pvmap's topics, in any namespace."""

from contextlib import contextmanager

import pytest
import rclpy
import yaml
from ros.workspace import CHECKOUT

from pvmap.ros import topics

JAZZY, LATER = (CHECKOUT / "config/nav2" / name for name in ("costmap_jazzy.yaml", "costmap.yaml"))


@contextmanager
def nav2_nodes(file, robot):
    """Yields nodes with the names of the global costmap and of the filter's server."""
    rclpy.init(args=["--ros-args", "--params-file", str(file)])
    places = {"global_costmap": f"{robot}/global_costmap", "costmap_filter_info_server": robot}
    try:
        yield [
            rclpy.create_node(
                name, namespace=namespace, automatically_declare_parameters_from_overrides=True
            )
            for name, namespace in places.items()
        ]
    finally:
        rclpy.shutdown()


@pytest.mark.parametrize("example", [JAZZY, LATER], ids=["jazzy", "later"])
@pytest.mark.parametrize(("robot", "by_bringup"), [("", 0), ("/robot1", 0), ("/site/robot1", 1)])
def test_nav2_is_told_the_robots_own_topics(example, robot, by_bringup, tmp_path):
    content = yaml.safe_load(example.read_text().replace("<robot_namespace>", robot))
    file = tmp_path / "nav2.yaml"  # nav2_bringup's RewrittenYaml puts all under the namespace
    file.write_text(yaml.safe_dump({robot[1:]: content} if by_bringup else content))
    with nav2_nodes(file, robot) as (costmap, server):
        # Since Kilted, a costmap's layers resolve topics in the namespace above their own.
        resolver = costmap if example is JAZZY else server
        grid, wanted_info, mask = (
            resolver.resolve_topic_name(node.get_parameter(name).value)
            for node, name in (
                (costmap, "static_layer.map_topic"),
                (costmap, "keepout_filter.filter_info_topic"),
                (server, "mask_topic"),
            )
        )
        info = server.resolve_topic_name(server.get_parameter("filter_info_topic").value)
    assert grid == f"{robot}/pvmap/{topics.GRID.name}"
    assert mask == f"{robot}/pvmap/{topics.KEEPOUT.name}"
    assert info == wanted_info == f"{robot}/costmap_filter_info"


def test_the_two_examples_differ_only_in_their_topics():
    relative = JAZZY.read_text().replace("<robot_namespace>/", "")
    assert yaml.safe_load(relative) == yaml.safe_load(LATER.read_text())
