"""Corner features that look alike from other viewpoints.

Each is described on a patch of fixed size in metres, laid on the surface around the corner. The
depth thus takes out scale and perspective (viewpoint-invariant patches; Wu et al., 2008).
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.linalg import hadamard

from pvmap.common.compiling import jit, popcount
from pvmap.geometry.frame import Frame
from pvmap.slam.frontend.planes import fit_planes

MAX_FEATURES = 500
MIN_QUALITY, MIN_DISTANCE_PIXELS = 0.002, 4
RADIUS_M = 0.1
MIN_FACING = 0.25  # the cosine of the most oblique surface that is still unwarped
BLURS = (0.7, 1.2, 2.4)  # in pixels, for patches whose samples lie 1, 2, and 4 or more apart
SIDE, CELLS, DIRECTIONS, BITS = 16, 4, 8, 256
COLOUR_WEIGHT, GREYISH = 0.5, 0.2

_STEPS = np.linspace(-1, 1, SIDE + 1, dtype=np.float32)
_GRID = np.dstack(np.meshgrid(_STEPS, _STEPS)).reshape(-1, 2)
_COARSE = _GRID.reshape(SIDE + 1, -1, 2)[2::3, 2::3].reshape(-1, 2)


def _pooling(steps: np.ndarray, cells: int) -> np.ndarray:
    """Returns the Gaussian weights (samples, cells) by which a square patch is summed in cells."""
    centres = (2 * np.arange(cells) + 1) / cells - 1
    along = np.exp(-((cells * (steps[:, None] - centres)) ** 2 + steps[:, None] ** 2) / 2)
    return np.kron(along, along).astype(np.float32)


def _projection(size: int) -> np.ndarray:
    """Returns random directions. Maps store the signs along them, and RandomState never changes."""
    random = np.random.RandomState(0)
    rows = hadamard(BITS)[random.permutation(BITS)[:size]]
    return (rows * random.choice([-1, 1], (size, 1))).astype(np.float32)


_GRADIENT_CELLS = _pooling((_STEPS[1:] + _STEPS[:-1]) / 2, CELLS)
_COLOUR_CELLS = _pooling(_STEPS[2::3], 2)
_COLOUR_CELLS /= _COLOUR_CELLS.sum(axis=0)
_PROJECTION = _projection(DIRECTIONS * CELLS**2 + 3 * 4)


@dataclass(frozen=True, eq=False)
class Features:
    """The binary descriptors of a view's corners, and the corners' 3D positions."""

    points: np.ndarray  # (n, 3) float32 metres, in the camera's frame
    descriptors: np.ndarray  # (n, 32) uint8


def detect_features(grey: np.ndarray, depth: np.ndarray, frame: Frame, log: np.ndarray) -> Features:
    """Returns the corners that have a depth. `log` is a table from brightness to its logarithm."""
    sized = cv2.resize(depth, grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
    corners = cv2.goodFeaturesToTrack(
        grey, MAX_FEATURES, MIN_QUALITY, MIN_DISTANCE_PIXELS, mask=(sized > 0).view(np.uint8)
    )
    if corners is None:
        return Features(np.empty((0, 3), np.float32), np.empty((0, BITS // 8), np.uint8))
    corners, pinhole = corners.reshape(-1, 2), frame.camera.pinhole
    rays = np.column_stack([(corners - pinhole[2:]) / pinhole[:2], np.ones(len(corners))])
    depths_m = sized[corners[:, 1].astype(int), corners[:, 0].astype(int)]
    planes, _ = fit_planes(depth[::2, ::2].copy(), frame.depth_camera.pinhole / 2, rays)
    scales = pinhole[:2] * RADIUS_M / depths_m[:, None, None]
    axes = (_tangents(rays, planes) * scales).astype(np.float32)
    levels = np.log2(scales[:, 0, 0] * 2 / SIDE).round().clip(0, len(BLURS) - 1)
    brightness = cv2.LUT(grey, log)
    blurred = np.vstack([cv2.GaussianBlur(brightness, (0, 0), sigma) for sigma in BLURS])

    def sampled(image: np.ndarray, grid: np.ndarray, level: np.ndarray | int = 0) -> np.ndarray:
        u, v = (axes[..., axis] @ grid.T + corners[:, axis, None] for axis in (0, 1))
        v = v.clip(0, len(grey) - 1) + np.reshape(level * len(grey), (-1, 1)).astype(np.float32)
        return cv2.remap(image, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    # Turn each patch so that its brighter side is on the right.
    weights = _COARSE * np.exp(-2 * np.sum(_COARSE**2, axis=1, keepdims=True))
    x, y = _unit(sampled(blurred, _COARSE, np.minimum(levels + 1, len(BLURS) - 1)) @ weights).T
    axes = np.array([[x, y], [-y, x]]).transpose(2, 0, 1) @ axes
    patches = sampled(blurred, _GRID, levels).reshape(-1, SIDE + 1, SIDE + 1)
    gradients = np.sqrt(_gradient_histograms(patches))
    gradients = _unit(gradients - gradients.mean(axis=1, keepdims=True))
    colours = log[sampled(cv2.blur(frame.rgb, (5, 5)), _COARSE)].swapaxes(1, 2) @ _COLOUR_CELLS
    hues = _unit((colours - colours.mean(axis=1, keepdims=True)).reshape(len(rays), -1), GREYISH)
    signs = np.hstack([gradients, COLOUR_WEIGHT * hues]) @ _PROJECTION > 0
    return Features((rays * depths_m[:, None]).astype(np.float32), np.packbits(signs, axis=1))


@jit(inline="always")
def hamming_distance(ours: np.ndarray, i: int, theirs: np.ndarray, j: int) -> int:
    """Returns in how many bits two descriptors differ. Both tables are viewed as uint64."""
    distance = 0
    for word in range(BITS // 64):
        distance += popcount(ours[i, word] ^ theirs[j, word])
    return distance


def _tangents(rays: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Returns how two unit vectors across each plane show in the image, at a depth of one."""
    sights, normals = _unit(rays), _unit(planes)
    normals = np.where(np.sum(normals * sights, axis=1)[:, None] > MIN_FACING, normals, sights)
    across = _unit(np.cross((0, 1, 0), normals) + 1e-6)
    tangents = np.stack([across, np.cross(normals, across)], axis=1)
    return tangents[..., :2] - rays[:, None, :2] * tangents[..., 2:]


@jit(fastmath=True, error_model="numpy")
def _gradient_histograms(patches: np.ndarray) -> np.ndarray:
    """Returns the strength of each direction of edge in each cell of each patch, as SIFT has it."""
    histograms = np.empty((len(patches), DIRECTIONS, CELLS**2), np.float32)
    strengths, zero = np.empty((DIRECTIONS, SIDE**2), np.float32), np.float32(0)
    xs, ys = np.empty(SIDE**2, np.float32), np.empty(SIDE**2, np.float32)
    for i in range(len(patches)):
        patch = patches[i]
        for v in range(SIDE):
            for u in range(SIDE):  # diagonally, so that both have one centre
                xs[v * SIDE + u] = patch[v + 1, u + 1] - patch[v, u]
                ys[v * SIDE + u] = patch[v + 1, u] - patch[v, u + 1]
        for k in range(SIDE**2):  # without branches, so that it is vectorised
            root = np.sqrt(np.sqrt(xs[k] * xs[k] + ys[k] * ys[k])) + np.float32(1e-6)
            x, y, gain = xs[k] / root, ys[k] / root, np.float32(1.4)  # so that faint edges count
            strengths[0, k], strengths[1, k] = max(x - abs(y), zero), max(-x - abs(y), zero)
            strengths[2, k], strengths[3, k] = max(y - abs(x), zero), max(-y - abs(x), zero)
            strengths[4, k] = gain * max(min(-x, -y), zero)
            strengths[5, k] = gain * max(min(x, -y), zero)
            strengths[6, k] = gain * max(min(-x, y), zero)
            strengths[7, k] = gain * max(min(x, y), zero)
        np.dot(strengths, _GRADIENT_CELLS, histograms[i])
    return histograms.reshape(len(patches), -1)


def _unit(vectors: np.ndarray, least: float = 1e-9) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + least)
