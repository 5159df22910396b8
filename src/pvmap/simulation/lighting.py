"""Soft shadows and ambient occlusion. They do not depend on the view, so they are cast once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from open3d.core import Tensor
from open3d.t.geometry import RaycastingScene

from pvmap.simulation.shapes import unit

Triple = tuple[float, float, float]

AMBIENT = np.array([0.44, 0.42, 0.39])
AMBIENT_RAYS = 16
AMBIENT_REACH_M = 0.7  # surfaces further off than this reflect as much light as they block
SHADOW_RAYS = 6


@dataclass(frozen=True)
class Light:
    """A box-shaped area light."""

    centre: Triple
    half_size: Triple
    colour: Triple
    reach_m: float  # the distance at which its strength has halved


def irradiance(
    scene: RaycastingScene, points: np.ndarray, normals: np.ndarray, lights: Sequence[Light]
) -> np.ndarray:
    """Returns the light that reaches each point, as linear RGB."""
    total = AMBIENT * _ambient_visibility(scene, points, normals)[:, None]
    for light in lights:
        total += light.colour * _direct_light(scene, points, normals, light)[:, None]
    return total


def _ambient_visibility(
    scene: RaycastingScene, points: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """Returns the share of ambient light at each point, by ambient occlusion."""
    height, turn = _samples(AMBIENT_RAYS, 2).T
    ring = np.sqrt(1 - height**2)
    sphere = np.stack([ring * np.cos(np.pi * turn), ring * np.sin(np.pi * turn), height]).T
    blocked = _blocked(scene, points, AMBIENT_REACH_M * unit(normals + sphere))
    return 1 - 0.88 * blocked.mean(axis=0)


def _direct_light(
    scene: RaycastingScene, points: np.ndarray, normals: np.ndarray, light: Light
) -> np.ndarray:
    """Returns one light's strength at each point, with falloff and soft shadows."""
    offset = light.centre - points
    falloff = 1 / (1 + np.sum(offset**2, axis=1) / light.reach_m**2)
    strength = falloff * np.maximum(np.sum(unit(offset) * normals, axis=1), 0)
    lit = strength > 0.01
    spread = _samples(SHADOW_RAYS, 3) * light.half_size
    strength[lit] *= 1 - _blocked(scene, points[lit], offset[lit] + spread).mean(axis=0)
    return strength


def _samples(rays: int, dimensions: int) -> np.ndarray:
    """Returns low-discrepancy samples (rays, 1, dimensions) from -1 to 1.

    All points share them, to avoid grain.
    """
    steps = np.array([1 / rays, 0.618034, 0.414214])[:dimensions]
    return (np.arange(rays)[:, None, None] + 0.5) * steps % 1 * 2 - 1


def _blocked(scene: RaycastingScene, origins: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Returns whether a surface lies on each segment from `origins` to `origins + steps`."""
    rays = np.concatenate(np.broadcast_arrays(origins, steps), axis=-1, dtype=np.float32)
    return scene.test_occlusions(Tensor.from_numpy(rays), tfar=1.0, nthreads=1).numpy()
