"""Turns a match of two submaps into edges of the pose graph."""

import numpy as np

from pvmap.geometry.poses import is_within
from pvmap.slam.frontend.atlas import Edge
from pvmap.slam.registration.icp import refined
from pvmap.slam.registration.register import SAME_START, Match
from pvmap.slam.registration.submap import FINE_M, diverse, view_vectors

EDGES = 6
MIN_SHARED = 0.6  # of what the anchor that overlaps most shares with the target
POINTS = 600
COVARIANCE = np.diag(np.repeat([0.03, 0.02], 3) ** 2)  # metres, radians


def edges_of(match: Match) -> list[Edge]:
    """Returns edges spread over the overlap. Each is refined alone, as submaps have drift."""
    source, target, pose, _ = match
    views = [source.view(index, 3).sample(POINTS) for index in range(len(source.ids))]
    shared = np.array([len(target.fine.partners(v.moved(pose), 2 * FINE_M)[0]) for v in views])
    overlapping = np.flatnonzero(shared >= MIN_SHARED * shared.max())
    ours = view_vectors(source.anchors, pose @ source.poses)
    theirs, edges = view_vectors(target.anchors, target.poses), []
    for new in overlapping[diverse(ours[overlapping], EDGES)]:
        cloud = source.view(new).averaged(FINE_M).sample(POINTS)
        rigid, own = (T @ source.poses[new] for T in (pose, refined(cloud, target.fine, pose)))
        old = np.linalg.norm(theirs - ours[new], axis=1).argmin()
        T_old_new = np.linalg.inv(target.poses[old]) @ (
            own if is_within(rigid, own, *SAME_START) else rigid
        )
        edges.append(Edge(target.ids[old], source.ids[new], T_old_new, COVARIANCE))
    return edges
