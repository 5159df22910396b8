"""Numba kernels for the point-to-plane and photometric residuals of surfels in a view."""

from typing import Any, NamedTuple

import numpy as np

from pvmap.common.compiling import jit

NEAREST_M = 0.05
MIN_RESIDUALS = 20
NOISE_DOUBLES_AT_M = 1.5
ROBUST_SIGMAS = 3.5  # a residual this large keeps a quarter of its weight
SIGMAS_PER_MEDIAN = 1.4826


class Residuals(NamedTuple):
    """The residuals of surfels in a view, with their Jacobians.

    A row holds six derivatives (by translation, then rotation, in the camera's frame), the
    residual, and the depth at which it was measured.
    """

    depth: np.ndarray  # (n, 8) point-to-plane distances
    contrast: np.ndarray  # (m, 8) seen minus expected
    points: np.ndarray  # (n, 3) where the depth rows were measured, in the camera's frame
    expected_contrasts: np.ndarray  # (m,)
    seen_through: np.ndarray  # the depths of surfels in front of the measured surface
    hidden: int  # surfels behind it


@jit(fastmath={"contract", "arcp"}, error_model="numpy")
def measure_residuals(
    points: np.ndarray,
    normals: np.ndarray,
    contrasts: np.ndarray,
    T_camera_map: np.ndarray,
    depth: np.ndarray,
    depth_pinhole: np.ndarray,
    contrast: np.ndarray,
    pinhole: np.ndarray,
    gate_m: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """Matches surfels to a view by projective association, and returns the fields of `Residuals`.

    A surfel that the depth contradicts gives no residual. Distances, `gate_m` too, are divided by
    the growth of a depth camera's noise with range.
    """
    depth_rows, contrast_rows = np.empty((len(points), 8)), np.empty((len(points), 8))
    hits, expected, front = np.empty((len(points), 3)), np.empty(len(points)), np.empty(len(points))
    matched = textured = seen_through = hidden = 0
    depth_fx, depth_fy, depth_cx, depth_cy = depth_pinhole
    fx, fy, cx, cy = pinhole
    for i in range(len(points)):
        x, y, z = _rotated(T_camera_map, points, i)
        x, y, z = x + T_camera_map[0, 3], y + T_camera_map[1, 3], z + T_camera_map[2, 3]
        nx, ny, nz = _rotated(T_camera_map, normals, i)
        if z < NEAREST_M or nx * x + ny * y + nz * z > 0:
            continue
        u, v = np.rint(depth_fx * x / z + depth_cx), np.rint(depth_fy * y / z + depth_cy)
        if not (0 <= u < depth.shape[1] and 0 <= v < depth.shape[0]):
            continue
        qz = float(depth[np.uint32(int(v)), np.uint32(int(u))])
        if qz < 0:  # blocked
            continue
        if qz > 0:
            qx, qy = (u - depth_cx) / depth_fx * qz, (v - depth_cy) / depth_fy * qz
            scale = 1 / (1 + (z / NOISE_DOUBLES_AT_M) ** 2)
            nx, ny, nz = nx * scale, ny * scale, nz * scale
            distance = nx * (x - qx) + ny * (y - qy) + nz * (z - qz)
            # The second test rejects another surface that merely lies in the surfel's plane.
            if abs(distance) > gate_m or abs(z - qz) * scale > 3 * gate_m:
                front[seen_through] = z
                seen_through, hidden = seen_through + (qz > z), hidden + (qz <= z)
                continue
            _write_row(depth_rows, matched, qx, qy, qz, nx, ny, nz, distance)
            hits[matched, 0], hits[matched, 1], hits[matched, 2] = qx, qy, qz
            matched += 1

        u, v = fx * x / z + cx, fy * y / z + cy
        inside = 1 <= u < contrast.shape[1] - 2 and 1 <= v < contrast.shape[0] - 2
        if inside and not np.isnan(contrasts[i]):
            gx = (_sample(contrast, u + 0.5, v) - _sample(contrast, u - 0.5, v)) * fx / z
            gy = (_sample(contrast, u, v + 0.5) - _sample(contrast, u, v - 0.5)) * fy / z
            difference = _sample(contrast, u, v) - contrasts[i]
            _write_row(contrast_rows, textured, x, y, z, gx, gy, -(gx * x + gy * y) / z, difference)
            expected[textured] = contrasts[i]
            textured += 1
    return (
        depth_rows[:matched], contrast_rows[:textured],
        hits[:matched], expected[:textured], front[:seen_through], hidden,
    )  # fmt: skip


@jit(fastmath={"contract", "arcp", "reassoc"}, error_model="numpy")
def normal_equations(rows: np.ndarray, min_sigma: float, near_m: float) -> np.ndarray:
    """Returns the weighted sum (7, 7) of the rows' outer products, for a Gauss-Newton step.

    The weights are Geman-McClure, scaled by the median residual. Rows nearer than `near_m` are
    down-weighted.
    """
    system = np.zeros((7, 7))
    if not len(rows):
        return system
    sigma = max(SIGMAS_PER_MEDIAN * np.median(np.abs(rows[:: len(rows) // 300 + 1, 6])), min_sigma)
    columns = np.empty((7, len(rows)), np.float32)  # so that the sums below are vectorised
    for k in range(len(rows)):
        robust_sigma = sigma * (1 + (rows[k, 6] / (ROBUST_SIGMAS * sigma)) ** 2)
        root = _sqrt_weight(rows[k, 7], near_m) / robust_sigma
        for i in range(7):
            columns[i, k] = root * rows[k, i]
    for i in range(7):
        for j in range(i + 1):
            first, second, total = columns[i], columns[j], np.float32(0)
            for k in range(len(rows)):
                total += first[k] * second[k]
            system[i, j] = system[j, i] = total
    return system


@jit(error_model="numpy")
def gauss_newton(
    surfels: tuple[np.ndarray, np.ndarray, np.ndarray],
    T_camera_map: np.ndarray,
    images: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float],
    of_depth: tuple[float, float],
    of_contrast: tuple[float, float],
    contrast_weight: float,
    damping: np.ndarray,
    iterations: int,
    converged_step: float,
) -> tuple[np.ndarray, np.ndarray, Any]:
    """Returns the pose after some damped steps, and the last step's information and residuals.

    The tuples are arguments of `measure_residuals` and `normal_equations`. It stops early if too
    few surfels are matched.
    """
    (points, normals, contrasts), information, unit = surfels, np.eye(6), np.eye(4)
    while True:
        residuals = measure_residuals(points, normals, contrasts, T_camera_map, *images)
        if len(residuals[0]) < MIN_RESIDUALS:
            break
        system = normal_equations(residuals[0], *of_depth)
        system += contrast_weight * normal_equations(residuals[1], *of_contrast)
        information = system[:6, :6] + (system[0, 0] + system[1, 1] + system[2, 2]) * damping
        step = np.linalg.solve(information, -system[:6, 6:])
        x, y, z, a, b, c = step[:, 0] / 2
        half = np.array(((0.0, -c, b, x), (c, 0.0, -a, y), (-b, a, 0.0, z), (0.0, 0.0, 0.0, 0.0)))
        # The Cayley transform turns a twist into a rigid motion.
        T_camera_map = np.linalg.solve(unit - half, (unit + half) @ T_camera_map).copy()
        iterations -= 1
        if iterations == 0 or np.abs(step).max() < converged_step:
            break
    return T_camera_map, information, residuals


@jit(fastmath={"contract", "arcp", "reassoc"})
def observed_motion(rows: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Returns the sum (6, 6) of the outer products of unit rows, for turns about a centre."""
    system, (x, y, z) = np.zeros((6, 6)), centre
    for k in range(len(rows)):
        a, b, c = rows[k, 0], rows[k, 1], rows[k, 2]
        turns = rows[k, 3] - y * c + z * b, rows[k, 4] - z * a + x * c, rows[k, 5] - x * b + y * a
        row, scale = (a, b, c, *turns), 1 / (a * a + b * b + c * c + 1e-18)
        for i in range(6):
            for j in range(6):
                system[i, j] += scale * row[i] * row[j]
    return system


@jit(fastmath={"contract", "arcp", "reassoc"})
def agreement(
    depth_rows: np.ndarray,
    seen_through: np.ndarray,
    contrast_rows: np.ndarray,
    expected_contrasts: np.ndarray,
    tolerance_m: float,
    near_m: float,
) -> float:
    """Scores a fit as the share of depth inliers times the correlation of the contrasts.

    It is 1 if the view is just as the surfels predict. Hidden surfels do not count.
    """
    on_surface, judged = 0.0, 1e-9
    for row in depth_rows:
        w = _sqrt_weight(row[7], near_m) ** 2
        on_surface += w * (abs(row[6]) < tolerance_m)
        judged += w
    for depth_m in seen_through:
        judged += _sqrt_weight(depth_m, near_m) ** 2
    # Like a correlation, but low too if only one side has any contrast.
    shared, total = 0.0, 1e-9
    for row, expected in zip(contrast_rows, expected_contrasts):  # noqa: B905
        w, seen = _sqrt_weight(row[7], near_m) ** 2, expected + row[6]
        shared, total = shared + 2 * w * seen * expected, total + w * (seen**2 + expected**2)
    return on_surface / judged * (shared / total if len(contrast_rows) >= MIN_RESIDUALS else 1.0)


@jit(inline="always")
def _sqrt_weight(depth_m: float, near_m: float) -> float:
    """Returns the square root of a weight that is 1 from `near_m` on, and falls steeply nearer."""
    return (depth_m / near_m) ** 2 if depth_m < near_m else 1.0


@jit(inline="always")
def _rotated(pose: np.ndarray, vectors: np.ndarray, i: int) -> tuple[float, float, float]:
    x, y, z = vectors[i, 0], vectors[i, 1], vectors[i, 2]
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z,
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z,
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z,
    )


@jit(inline="always")
def _sample(image: np.ndarray, u: float, v: float) -> float:
    """Interpolates the image bilinearly."""
    left, top = np.uint32(int(u)), np.uint32(int(v))  # a signed index is checked for its sign
    upper = image[top, left] + (u - left) * (image[top, left + 1] - image[top, left])
    lower = image[top + 1, left] + (u - left) * (image[top + 1, left + 1] - image[top + 1, left])
    return upper + (v - top) * (lower - upper)


@jit(inline="always")
def _write_row(
    rows: np.ndarray, i: int,
    x: float, y: float, z: float,
    gx: float, gy: float, gz: float,
    value: float,
) -> None:  # fmt: skip
    """Writes the row of a residual that has the gradient g with respect to the point (x, y, z)."""
    rows[i, 0], rows[i, 1], rows[i, 2] = gx, gy, gz
    rows[i, 3], rows[i, 4], rows[i, 5] = y * gz - z * gy, z * gx - x * gz, x * gy - y * gx
    rows[i, 6], rows[i, 7] = value, z
