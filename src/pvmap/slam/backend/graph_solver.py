"""The process in which GTSAM optimises pose graphs for `pose_graph.Solver`."""

import pickle
import sys
from contextlib import suppress

import gtsam
import numpy as np
from gtsam import noiseModel

from pvmap.slam.backend.pose_graph import PlainEdge

ROTATION_FIRST = np.ix_(*2 * [[3, 4, 5, 0, 1, 2]])  # GTSAM's order
OUTLIER_SIGMAS = 5.0


def solve(
    poses: np.ndarray, fixed: list[int], edges: list[PlainEdge], trusted: int
) -> tuple[np.ndarray, float]:
    """Optimises by Levenberg-Marquardt. `pose_graph.Solver.solve` describes the arguments."""
    graph, start = gtsam.NonlinearFactorGraph(), gtsam.Values()
    for index, pose in enumerate(poses):
        start.insert(index, gtsam.Pose3(pose))
    for index in fixed:
        graph.addPriorPose3(index, gtsam.Pose3(poses[index]), noiseModel.Isotropic.Sigma(6, 1e-5))
    loss = noiseModel.mEstimator.Cauchy.Create(OUTLIER_SIGMAS)
    for number, (old, new, T_old_new, covariance) in enumerate(edges):
        plain = noiseModel.Gaussian.Covariance(covariance[ROTATION_FIRST])
        noise = plain if number >= len(edges) - trusted else noiseModel.Robust.Create(loss, plain)
        graph.add(gtsam.BetweenFactorPose3(old, new, gtsam.Pose3(T_old_new), noise))
    result = gtsam.LevenbergMarquardtOptimizer(graph, start).optimize()
    solved = [result.atPose3(index).matrix() for index in range(len(poses))]
    return np.array(solved), 2 * graph.error(result)


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            pickle.dump(solve(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
