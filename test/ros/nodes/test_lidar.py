"""From a LiDAR's clouds and odometry to the map."""

import os
import time

import numpy as np
import pytest
from mapping.maps import voxels_of
from ros.bench import Bench
from scenes import CEILING, FLOOR, HEIGHT_M, WALL, lidar_pose, room, scan
from sensor_msgs.msg import PointCloud2

from pvmap.recordings.messages import decode_points
from pvmap.ros import messages, topics
from pvmap.ros.nodes.cloud_labeller import CloudLabellerNode
from pvmap.ros.nodes.mapper import MapperNode

POINTS = topics.Topic("/points", PointCloud2, topics.RELIABLE, "the test")
ROOM = room(x=(-3, 3))


@pytest.fixture(autouse=True)
def same_priority(monkeypatch):
    monkeypatch.setattr(os, "nice", lambda _: None)


def send(bench, index, pose, child="lidar"):
    points, stamp_ns = scan(ROOM, pose), 10**9 + index * 10**8
    points[:2] = [[0], [np.nan]]  # two ways to say that nothing returned
    bench.send(
        POINTS, messages.cloud(messages.header(stamp_ns, "lidar"), points, np.zeros(points.shape))
    )
    for at_ns in (stamp_ns - 10**7, stamp_ns + 10**7) if child else ():
        bench.send(topics.ODOM, messages.odometry(messages.header(at_ns, "odom"), child, pose))
    return points


def test_a_tilted_lidar_with_odometry_builds_a_labelled_map(tmp_path):
    with Bench(MapperNode, CloudLabellerNode, out=tmp_path, voxel_size_m=0.1) as bench:
        (labeller,), scans = bench.others, bench.listen(topics.LABELLED_SCAN)
        bench.until(lambda: bench.node._keeper.mapper)
        for index, x in enumerate((-1, -0.9, 1)):
            send(bench, index, lidar_pose(x, left=30, roll=25))
            bench.until(lambda: labeller.meter.counts["clouds"] > index and not labeller._waiting)  # noqa: B023
        bench.until(lambda: bench.node.meter.counts["keyframes"] >= 8 and len(scans) == 2)
        assert not bench.node.problem()
        voxels = voxels_of(bench.node._keeper.map)
    assert all(scan.height == 1 and len(scan.data) < 2e6 for scan in scans)
    gaps = np.abs(np.abs(voxels.centres - (0, 0, HEIGHT_M / 2)) - (3, 2, HEIGHT_M / 2))
    assert np.mean(gaps.min(axis=1) < 0.06) > 0.999 and gaps.min(axis=1).max() < 0.16
    on_floor = voxels.centres[:, 2] < 0.1
    assert np.ptp(voxels.centres, axis=0) == pytest.approx((6, 4, HEIGHT_M), abs=0.25)
    truth = np.where(gaps[:, 2] < 0.1, np.where(on_floor, FLOOR, CEILING), WALL)
    assert np.mean(voxels.labels == truth) > 0.8


def test_time_spent_on_labelling_is_not_spent_waiting_for_a_pose(monkeypatch):
    with Bench(CloudLabellerNode) as bench:
        node, pose, labelled = bench.node, lidar_pose(), []
        monkeypatch.setattr(
            node, "_label", lambda _, pose: labelled.append(pose) or time.sleep(1.1)
        )
        bench.advertise(topics.ODOM)
        for second in (1, 2):
            node._hear(PointCloud2(header=messages.header(second * 10**9, "lidar")))
        for second in (1, 2):
            node._on_odom(messages.odometry(messages.header(second * 10**9, "odom"), "lidar", pose))
            node._work()
            node._work()
    np.testing.assert_allclose(labelled, [pose, pose])


def test_clouds_are_labelled_without_odometry_but_not_mapped_by_another_frames():
    with Bench(CloudLabellerNode) as bench:
        clouds, scans = bench.listen(topics.LABELLED_CLOUD), bench.listen(topics.LABELLED_SCAN)
        points = send(bench, 0, lidar_pose(), child=None)
        bench.until(lambda: clouds)
        records = decode_points(clouds[0], "label", "confidence").ravel()
        np.testing.assert_array_equal(records["x"], points[:, 0])
        assert np.flatnonzero(records["label"] == 0).tolist() == [0, 1]
        assert np.bincount(records["label"]).argmax() == WALL

        send(bench, 1, lidar_pose(), child="base_link")
        bench.wait_for_status("pose of 'base_link'", "lidar.launch.py")
        assert not scans
