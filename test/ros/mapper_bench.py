"""The mapper's node on real DDS, with the test in the place of SLAM and the segmenter."""

import numpy as np
from geometry_msgs.msg import PoseStamped
from mapping.maps import CLASSES, labelled
from nav_msgs.msg import Odometry
from ros.bench import Bench
from scenes import camera_pose
from std_msgs.msg import String
from support import labelled_voxels

from pvmap.ros import labelled_points, messages, topics
from pvmap.ros.nodes.mapper import MapperNode


class MapperBench(Bench):
    def __init__(self, out, *others, **parameters):
        super().__init__(MapperNode, *others, out=out, **{"voxel_size_m": 0.05} | parameters)
        self._index = 0

    @property
    def map(self):
        return self.node._keeper.map

    def restart(self):
        self.renew(self.node)
        self.until(lambda: self.node._intake.placer.poses._entries)  # SLAM's last Path is latched

    def announce(self, classes=CLASSES):
        self.send(topics.CLASSES, String(data=classes.model_dump_json()))
        self.until(lambda: self.node._keeper.mapper and self.node._intake.classes == classes)

    def send_keyframe(self, scene, left, fused=True, **place):
        """Returns its stamp."""
        pose, self._index = camera_pose(left=left, down=25, **place), self._index + 1
        before = self.node.meter.counts["keyframes"]
        self.send_labelled(keyframe := labelled(scene, pose, self._index), pose)
        self.wait_for_count("keyframes", before + fused)
        return keyframe.frame.stamp_ns

    def send_labelled(self, keyframe, pose, with_odometry=True):
        header = messages.header(keyframe.frame.stamp_ns, "odom")
        odom = Odometry(header=header)
        odom.pose.pose = messages.pose(pose)
        if with_odometry:
            self.send(topics.ODOM, odom)
        self.send(topics.LABELLED_POINTS, labelled_points.encode(header, keyframe, CLASSES))
        self.send(topics.KEYFRAME_INFO, messages.camera_info(header, keyframe.frame.camera))
        self.send(topics.KEYFRAME_POSE, PoseStamped(header=header, pose=odom.pose.pose))

    def wait_until_settled(self):
        self.wait_for_count("unsettled", 0)

    def wait_until_copied(self, client):
        def is_copied():  # read anew each time, as a search for objects may relabel voxels
            with self.node._keeper.map.stored() as stored:
                voxels = stored.voxels()
            expected = np.rec.fromarrays([*voxels.centres.T, voxels.labels], names="x,y,z,label")
            return labelled_voxels(client.voxels()) == labelled_voxels(expected)

        the_map = self.node._keeper.map
        self.until(
            lambda: client.is_current and len(client.voxels()) == len(the_map) and is_copied()
        )


def cells_around(grid, x, y, reach_m=0.1):
    """Returns the set of an OccupancyGrid's values near a point."""
    info, origin = grid.info, grid.info.origin.position
    cells = np.frombuffer(grid.data, np.int8).reshape(info.height, info.width)
    corners_m = np.add.outer((-reach_m, reach_m), (x - origin.x, y - origin.y))
    (left, bottom), (right, top) = (corners_m / info.resolution).astype(int).clip(0)
    return set(cells[bottom : top + 1, left : right + 1].ravel().tolist())
