"""The example parameters reach Nav2's nodes, and name pvmap's topics, in any namespace."""

from contextlib import contextmanager

import pytest
import rclpy
import yaml
from ros.workspace import CHECKOUT

from pvmap.ros import topics

PLAIN, NAMESPACED = (CHECKOUT / f"config/nav2/costmap{end}.yaml" for end in ("", "_namespace"))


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


@pytest.mark.parametrize("example", [PLAIN, NAMESPACED], ids=["plain", "namespaced"])
@pytest.mark.parametrize(("robot", "by_bringup"), [("", 0), ("/robot1", 0), ("/site/robot1", 1)])
def test_nav2_is_told_pvmaps_topics(example, robot, by_bringup, tmp_path):
    content = yaml.safe_load(example.read_text().replace("<robot_namespace>", robot))
    file = tmp_path / "nav2.yaml"  # nav2_bringup's RewrittenYaml puts all under the namespace
    file.write_text(yaml.safe_dump({robot[1:]: content} if by_bringup else content))
    with nav2_nodes(file, robot) as (costmap, server):
        grid, wanted_info, mask, info = (
            node.resolve_topic_name(node.get_parameter(name).value)
            for node, name in (
                (costmap, "static_layer.map_topic"),
                (costmap, "keepout_filter.filter_info_topic"),
                (server, "mask_topic"),
                (server, "filter_info_topic"),
            )
        )
    ours = robot if example is NAMESPACED else ""
    assert grid == f"{ours}/pvmap/{topics.GRID.name}"
    assert mask == f"{ours}/pvmap/{topics.KEEPOUT.name}"
    assert info == wanted_info == f"{ours}/costmap_filter_info"


def test_the_two_examples_differ_only_in_their_topics():
    plain = NAMESPACED.read_text().replace("<robot_namespace>", "")
    assert yaml.safe_load(plain) == yaml.safe_load(PLAIN.read_text())
