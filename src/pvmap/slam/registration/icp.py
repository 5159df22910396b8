"""Refines a pose by coloured point-to-plane ICP (Park, Zhou and Koltun, ICCV 2017)."""

import numpy as np
from scipy.spatial.transform import Rotation

from pvmap.geometry.poses import Pose, make_pose
from pvmap.slam.registration.cloud import Cloud

ITERATIONS = 12
MIN_PAIRS = 20
REACH = 2.5  # these three are in units of the target's spacing
DISTANCE_SIGMA = 0.25
CONVERGED = 0.03
CONTRAST_SIGMA = 0.06
DAMPING = 1e-3


def refined(source: Cloud, target: Cloud, pose: Pose) -> Pose:
    """Returns T_target_source near a guess. What the surfaces leave open stays as it was."""
    for _ in range(ITERATIONS):
        moved = source.moved(pose)
        ours, theirs = target.partners(moved, REACH * target.spacing_m)
        if len(ours) < MIN_PAIRS:
            break
        points, normals, slopes = moved.points[ours], target.normals[theirs], target.slopes(theirs)
        offsets, centre = points - target.points[theirs], points.mean(axis=0)
        gradients = np.stack(
            [normals / (DISTANCE_SIGMA * target.spacing_m), slopes / CONTRAST_SIGMA]
        )
        errors = np.sum(gradients * offsets, axis=2)
        errors[1] += (target.contrasts[theirs] - source.contrasts[ours]) / CONTRAST_SIGMA
        jacobian = np.dstack([gradients, np.cross(points - centre, gradients)]).reshape(-1, 6)
        weighted = jacobian.T / (1 + errors.ravel() ** 2)  # the Cauchy loss
        information = weighted @ jacobian
        information += DAMPING * np.trace(information[:3, :3]) * np.eye(6)
        step = np.linalg.solve(information, -weighted @ errors.ravel())
        turn = Rotation.from_rotvec(step[3:])
        pose = make_pose(centre + step[:3] - turn.apply(centre), turn) @ pose
        if np.abs(step).max() < CONVERGED * target.spacing_m:
            break
    return pose
