"""No silent failure, and parameters that are checked."""

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from ros.bench import Bench

from pvmap.errors import InputError
from pvmap.ros import messages, topics
from pvmap.ros.base import inputs
from pvmap.ros.base.node import StageNode
from pvmap.ros.nodes.keyframe_selector import KeyframeSelectorNode


def listening_node():
    node = StageNode("listener")
    node.subscribe(topics.CAMERA_INFO, lambda _: None)
    return node


def test_an_absent_mismatched_or_silent_publisher_is_named_with_the_remedy(room, monkeypatch):
    monkeypatch.setattr(inputs, "SILENCE_S", 0.2)
    topic = topics.CAMERA_INFO
    with Bench(listening_node) as bench:
        status = bench.wait_for_status(
            "No publisher on /pvmap/camera/camera_info", "Start the camera"
        )
        assert status.level == DiagnosticStatus.ERROR
        wrong = bench.peer.create_publisher(topic.type, topic.name, topics.ANY_PUBLISHER)
        bench.wait_for_status("QoS mismatch: peer", "pvmap_adapter")
        bench.peer.destroy_publisher(wrong)
        bench.send(topic, messages.camera_info(messages.header(0, ""), room.camera))
        status = bench.wait_for_status("/pvmap/camera/camera_info is silent")
    assert status.level == DiagnosticStatus.WARN
    assert {f"{group}/{topic.name}" for group in ("rate_hz", "latency_ms")} <= {
        pair.key for pair in status.values
    }


def test_parameters_have_descriptions_and_ranges():
    with Bench(KeyframeSelectorNode, min_turn_deg=20) as bench:
        about = bench.node.describe_parameter("min_turn_deg")
        assert bench.node.get_parameter("min_turn_deg").value == 20
    assert "Turn" in about.description
    assert about.floating_point_range[0].to_value == 180


@pytest.mark.parametrize(
    ("parameter", "cause"),
    [({"min_turn": 5}, "nearest is 'min_turn_deg'"), ({"min_turn_deg": "far"}, "min_turn_deg")],
)
def test_a_misspelt_or_wrong_parameter_is_refused(parameter, cause):
    with pytest.raises(InputError, match=cause):
        Bench(KeyframeSelectorNode, **parameter)
