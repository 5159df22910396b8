"""Running SLAM over frames, and judging its poses."""

import numpy as np

from pvmap.geometry.pose_graph import KnownMap, PoseGraph
from pvmap.geometry.poses import motion_between
from pvmap.geometry.up import Z
from pvmap.mapping.sessions.graph import keyframe_graph
from pvmap.mapping.store.keyframe import Keyframe
from pvmap.slam.system import Slam


class Run:
    """SLAM's results on some frames: `odometry` in the odom frame, and `poses` in the map."""

    def __init__(self, frames, known=None, **options):
        self.slam = Slam(**options)
        if known:
            self.slam.remember(known)
        self.estimates = [self.slam.track(frame) for frame in frames]
        self.slam.finish()
        self.odometry = [estimate and estimate.T_odom_camera for estimate in self.estimates]
        T_map_odom, self.pieces = self.slam.corrections.at([frame.stamp_ns for frame in frames])
        self.poses = [
            None if pose is None else correction @ pose
            for correction, pose in zip(T_map_odom, self.odometry, strict=True)
        ]

    @property
    def states(self):
        return [estimate.state if estimate else "lost" for estimate in self.estimates]


def known(views):
    """Returns the `KnownMap` of frames with given poses, which are all in one piece."""
    keyframes = [
        Keyframe(id, frame.stamp_ns, 0, None, None, pose) for id, (frame, pose) in enumerate(views)
    ]
    graph, shown = keyframe_graph(PoseGraph.empty(), keyframes)
    rigid, places = np.ones(len(shown), bool), [b""] * len(shown)
    return KnownMap(graph, rigid, Z, places, lambda node: views[shown[node]][0], lambda _: None)


def errors(poses, path):
    """Returns each pose's error in metres and degrees, once the first is aligned to the truth."""
    assert [index for index, pose in enumerate(poses) if pose is None] == []
    T_scene_map = path[0] @ np.linalg.inv(poses[0])
    pairs = zip(poses, path, strict=True)
    return np.array([motion_between(T_scene_map @ pose, truth) for pose, truth in pairs])


def assert_follows(poses, path, metres=0.01, degrees=0.3):
    distance_m, turn_degrees = errors(poses, path).max(axis=0)
    assert distance_m < metres
    assert turn_degrees < degrees
