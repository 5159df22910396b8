"""A small network on the trunk's features that tells which way is up in a picture.

Depth shows the directions that surfaces face, but not whether one is a floor, a wall or a ceiling.
For each patch, the probe says how much it looks like each, and where up lies in the picture.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from safetensors.numpy import load_file

from pvmap.common.paths import MODELS
from pvmap.geometry.camera import Camera
from pvmap.networks.pixel_voxel.backbone_weights import BackboneWeights

IMAGE_PIXELS = 224 * 168
FOLDER = MODELS / "up"


@dataclass(frozen=True)
class UpProbe:
    hidden: np.ndarray  # (channels + 1, width); the last row is the bias
    output: np.ndarray  # (width + 1, cues)

    @classmethod
    def for_backbone(cls, trunk: BackboneWeights) -> Self | None:
        """None for a trunk that no shipped model has."""
        path = FOLDER / file_name(trunk)
        return cls(**load_file(path)) if path.exists() else None

    def scores(self, features: np.ndarray, cues: np.ndarray) -> np.ndarray:
        """The log-likelihood of each candidate, less a constant."""
        patches = features.reshape(-1, features.shape[-1])
        hidden = np.maximum(patches @ self.hidden[:-1] + self.hidden[-1], 0)
        return np.mean(np.sum(cues * (hidden @ self.output[:-1] + self.output[-1]), axis=2), axis=1)


def file_name(trunk: BackboneWeights) -> str:
    return f"{trunk.spec.sha256[:16]}-{trunk.spec.taps[-1]}.safetensors"


def cues_of(
    normals: np.ndarray, camera: Camera, grid: tuple[int, ...], candidates: np.ndarray
) -> np.ndarray:
    """What each patch would be if a candidate were up: (candidates, patches, 5).

    That is how far it faces up, down and sideways, and the direction of up in the picture there.
    """
    rows, columns = grid
    normals = cv2.resize(normals, (columns, rows), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    rays = camera.resized(columns, rows).back_project(np.ones(grid)).reshape(-1, 3)
    along = candidates @ normals.T
    facing = [along.clip(min=0) ** 2, along.clip(max=0) ** 2, np.sum(normals**2, axis=1) - along**2]
    in_picture = candidates[:, None, :2] - rays[:, :2] * candidates[:, None, 2:]
    return np.dstack([*facing, in_picture]).astype(np.float32)
