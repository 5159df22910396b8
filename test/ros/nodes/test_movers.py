"""The labels' way back to SLAM, on real DDS."""

import numpy as np
import pytest
from ros.bench import Bench
from scenes import PERSON, Sensor, box, camera_pose, room

from pvmap.errors import InputError
from pvmap.ros import keyframe_extras, messages, topics
from pvmap.ros.nodes.slam import SlamNode


def test_slam_masks_the_movers_that_it_hears_of():
    scene = [*room(), box((1, 1.2), (-0.2, 0.2), (0, 1.8), PERSON)]
    frame, labels = Sensor().shoot(scene, camera_pose(left=10))
    mask = np.float32(labels == PERSON)[::4, ::4].copy()
    with Bench(SlamNode) as bench:
        bench.send_frame(frame)
        bench.wait_for_count("tracked", 1)
        bench.send(
            topics.LABELLED_MOVERS, messages.image(messages.header(frame.stamp_ns, ""), mask)
        )
        movers = bench.node._poses.movers
        bench.until(lambda: movers.share)
    assert movers.share == pytest.approx(mask.mean(), abs=0.03)


@pytest.mark.parametrize(
    "pixels",
    [np.zeros((4, 4, 3), np.uint8), *(np.full((4, 4), v, "f4") for v in (np.nan, -1, 255))],
)
def test_movers_that_are_not_probabilities_are_refused(pixels):
    with pytest.raises(InputError, match="32FC1 image of probabilities"):
        keyframe_extras.decode_movers(messages.image(messages.header(0, ""), pixels))
