from dataclasses import replace

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from mapping.maps import labelled
from ros.bench import Bench
from ros.mapper_bench import MapperBench
from scenes import camera_pose, room

from pvmap.ros import keyframe_extras, messages, topics
from pvmap.ros.nodes.mapper import MapperNode
from pvmap.ros.nodes.segmenter import SegmenterNode


def test_the_map_gets_the_segmenters_sharp_picture_and_room_kinds(room_views, segmenter, tmp_path):
    view, header = room_views[0], messages.header(5, "odom")
    frame = replace(view.frame, depth=view.frame.depth[::2, ::2])
    with Bench(MapperNode, SegmenterNode, out=tmp_path, voxel_size_m=0.1) as bench:
        ours = [each for each in bench.others[0].publishers if "labelled/" in each.topic_name]
        bench.until(lambda: sum(each.get_subscription_count() for each in ours) == 4)
        bench.until(lambda: bench.node._keeper.mapper)
        bench.send(topics.KEYFRAME_POSE, PoseStamped(header=header, pose=messages.pose(view.pose)))
        bench.send(topics.KEYFRAME_INFO, messages.camera_info(header, frame.camera))
        bench.send(topics.KEYFRAME_RGB, messages.image(header, frame.rgb))
        bench.send(topics.KEYFRAME_POINTS, messages.organised_cloud(header, frame))
        bench.wait_for_count("keyframes", 1)
        log = bench.node._keeper.map.log
        np.testing.assert_allclose(log.latest.room_kinds, segmenter.room_kinds(frame), atol=0.05)
        assert np.abs(log.observation(0).sharp_frame().rgb - frame.rgb.astype(int)).mean() < 4


@pytest.mark.parametrize("kinds", [np.full(10, np.nan), np.ones(10), np.full(4, 0.25)])
def test_a_keyframe_with_bad_extras_is_fused_without_them(tmp_path, kinds):
    keyframe = labelled(room(), pose := camera_pose())
    header = messages.header(keyframe.frame.stamp_ns, "odom")
    with MapperBench(tmp_path) as bench:
        bench.announce()
        too_large = np.zeros((480, 640, 3), np.uint8)
        bench.send(topics.LABELLED_RGB, keyframe_extras.encode_rgb(header, too_large))
        bench.send(topics.LABELLED_ROOM_KINDS, messages.image(header, kinds[None].astype("f4")))
        bench.until(lambda: "Room kinds must be" in bench.node.warning())
        bench.send_labelled(keyframe, pose)
        bench.wait_for_count("keyframes", 1)
        log = bench.node._keeper.map.log
        assert log.latest.room_kinds is None and log.observation(0).sharp_jpeg is None
