"""Fits small planes to a depth image."""

import numpy as np

from pvmap.common.compiling import jit

PATCH_RADIUS = 4  # pixels
MIN_PATCH_PIXELS = 20
SAME_SURFACE = 0.06  # of the depth, within a patch


@jit()
def fit_planes(
    depth: np.ndarray, pinhole: np.ndarray, rays: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fits a plane around each ray by least squares, and flags the rays at a depth edge.

    A plane satisfies `plane @ point == 1`, and is zero where the fit fails. Inverse depth is linear
    in the pixel across a plane, and fitting it copes with scattered holes.
    """
    fx, fy, cx, cy = pinhole
    height, width = depth.shape
    planes, at_outline = np.zeros((len(rays), 3)), np.zeros(len(rays), np.bool_)
    for i in range(len(rays)):
        u0, v0 = round(fx * rays[i, 0] + cx), round(fy * rays[i, 1] + cy)
        if not (0 <= u0 < width and 0 <= v0 < height and depth[v0, u0] > 0):
            continue
        n = su = sv = sw = suu = suv = svv = suw = svw = 0.0
        for v in range(max(v0 - PATCH_RADIUS, 0), min(v0 + PATCH_RADIUS + 1, height)):
            for u in range(max(u0 - PATCH_RADIUS, 0), min(u0 + PATCH_RADIUS + 1, width)):
                if abs(depth[v, u] - depth[v0, u0]) < SAME_SURFACE * depth[v0, u0]:
                    w = 1.0 / depth[v, u]
                    n, su, sv, sw = n + 1, su + u, sv + v, sw + w
                    suu, suv, svv = suu + u * u, suv + u * v, svv + v * v
                    suw, svw = suw + u * w, svw + v * w
                elif depth[v, u] > 0:
                    at_outline[i] = True
        if n < MIN_PATCH_PIXELS:  # more than fit on one line, so the system below is regular
            continue
        suu, suv, svv = suu - su * su / n, suv - su * sv / n, svv - sv * sv / n
        suw, svw = suw - su * sw / n, svw - sv * sw / n
        along_u = (suw * svv - svw * suv) / (suu * svv - suv * suv)
        along_v = (svw * suu - suw * suv) / (suu * svv - suv * suv)
        planes[i, 0], planes[i, 1] = along_u * fx, along_v * fy
        planes[i, 2] = sw / n + along_u * (cx - su / n) + along_v * (cy - sv / n)
    return planes, at_outline
