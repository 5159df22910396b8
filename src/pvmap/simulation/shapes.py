"""Surfaces as grids of points, in metres. Seen from outside, rows run down and columns right."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

PointGrid = np.ndarray  # (rows, columns, 3)
Shape = list[PointGrid]
Span = tuple[float, float]

GRID_STEP_M = 0.08  # light is baked into the points, so this is the sharpness of shadows
X, Y, Z = np.eye(3)
BOX_FACES = [(X, -Z), (-X, -Z), (Y, -Z), (-Y, -Z), (X, -Y), (X, Y)]  # rightward, downward
FACE_NORMALS = [np.cross(down, right) for right, down in BOX_FACES]


def around(centre: float, width: float) -> Span:
    """Returns the span of that width about the centre."""
    return centre - width / 2, centre + width / 2


def box(x: Span, y: Span, z: Span, radius: float = 0.0) -> Shape:
    """Returns the six faces of an axis-aligned box, with edges rounded by `radius`."""
    centre, half = np.mean([x, y, z], axis=1), np.ptp([x, y, z], axis=1) / 2
    faces = []
    for (right, down), normal in zip(BOX_FACES, FACE_NORMALS, strict=True):
        columns, rows = _ticks(abs(right @ half), radius), _ticks(abs(down @ half), radius)
        face = normal * half + columns[:, None] * right + rows[:, None, None] * down
        if radius:
            core = np.clip(face, radius - half, half - radius)
            face = core + radius * unit(face - core)
        faces.append(centre + face)
    return faces


def lathe(*profile: Span) -> Shape:
    """Returns the surface of revolution about z of (radius, height) pairs, given from the top."""
    radius, height = np.array(profile).T[..., None]
    angle = np.linspace(0, 2 * np.pi, 17)
    return [_stacked(radius * np.cos(angle), radius * np.sin(angle), height)]


def cushion(width: float, height: float, thickness: float) -> Shape:
    """Returns two bulging sheets joined at their rim, standing upright on the origin."""
    across = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 15))
    u, v = np.meshgrid(across, -across)
    x, z = width / 2 * u * (0.92 + 0.08 * v**2), height / 2 * (1 + v * (0.9 + 0.1 * u**2))
    bulge = thickness / 2 * ((1 - u**2) * (1 - v**2)) ** 0.4
    return [_stacked(x, -bulge, z), _stacked(-x, bulge, z)]


def drape(x: Span, y: float, z: Span) -> Shape:
    """Returns cloth that hangs in folds and faces +y."""
    along, height = np.meshgrid(np.arange(x[1], x[0], -0.012), np.linspace(z[1], z[0], 14))
    phase = 48 * along + 1.3 * np.sin(17 * along + 1.1 * height)
    return [_stacked(along, y + (0.045 - 0.008 * height) * np.sin(phase), height)]


def rumpled(shape: Shape, amplitude_m: float) -> Shape:
    """Adds smooth wrinkles. They depend on position alone, so seams stay closed."""
    random = np.random.default_rng(0)
    waves, directions = random.normal(0, 9, (3, 12)), random.normal(0, 0.4, (12, 3))
    return [grid + amplitude_m * np.sin(grid @ waves) @ directions for grid in shape]


def moved(
    shape: Shape, offset: Sequence[float], yaw_deg: float = 0.0, lean_deg: float = 0.0
) -> Shape:
    """Returns the shape leant back towards -y, then turned about z, then shifted."""
    rotation = _rotation(yaw_deg, lean_deg)
    return [grid @ rotation.T + offset for grid in shape]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Normalises vectors along the last axis. Zero vectors stay zero."""
    length = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    return vectors / (length[..., None] + 1e-12)


@cache
def _rotation(yaw_deg: float, lean_deg: float) -> np.ndarray:
    return Rotation.from_euler("xz", [lean_deg, yaw_deg], degrees=True).as_matrix()


@cache
def _ticks(half: float, radius: float) -> np.ndarray:
    """Returns the grid coordinates from -half to half, with extra ones in the rounded edges."""
    flat = half - radius
    ticks = np.linspace(-flat, flat, 2 + int(2 * flat / GRID_STEP_M))
    bend = flat + radius * np.array([0.4, 1] if radius else [])
    return np.concatenate([-bend[::-1], ticks, bend])


def _stacked(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> PointGrid:
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1)
