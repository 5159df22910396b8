"""A small network on the backbone's features that finds which way is up in an image.

Depth shows the directions that surfaces face, but not which are floors, walls or ceilings. For each
patch, the probe predicts how much it looks like each, and where up lies in the image.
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
    """A two-layer perceptron that scores up directions from the backbone's deepest features."""

    hidden: np.ndarray  # (channels + 1, width); the last row is the bias
    output: np.ndarray  # (width + 1, cues)

    @classmethod
    def for_backbone(cls, backbone: BackboneWeights) -> Self | None:
        """Loads the probe that was trained for a backbone, or returns None if none is shipped."""
        path = FOLDER / file_name(backbone)
        return cls(**load_file(path)) if path.exists() else None

    def scores(self, features: np.ndarray, cues: np.ndarray) -> np.ndarray:
        """Returns each candidate's log-likelihood of being up, up to a constant.

        `features` is (rows, columns, channels), and `cues` comes from `cues_of`.
        """
        patches = features.reshape(-1, features.shape[-1])
        hidden = np.maximum(patches @ self.hidden[:-1] + self.hidden[-1], 0)
        return np.mean(np.sum(cues * (hidden @ self.output[:-1] + self.output[-1]), axis=2), axis=1)


def file_name(backbone: BackboneWeights) -> str:
    """Returns the name of the probe's file for a backbone."""
    return f"{backbone.spec.sha256[:16]}-{backbone.spec.taps[-1]}.safetensors"


def cues_of(
    normals: np.ndarray, camera: Camera, grid: tuple[int, ...], candidates: np.ndarray
) -> np.ndarray:
    """Returns each patch's geometry if each candidate were up, as (candidates, patches, 5).

    The five values are how much the patch faces up, down and sideways, and the 2D direction of up
    in the image there.
    """
    rows, columns = grid
    normals = cv2.resize(normals, (columns, rows), interpolation=cv2.INTER_AREA).reshape(-1, 3)
    rays = camera.resized(columns, rows).back_project(np.ones(grid)).reshape(-1, 3)
    along = candidates @ normals.T
    facing = [along.clip(min=0) ** 2, along.clip(max=0) ** 2, np.sum(normals**2, axis=1) - along**2]
    in_picture = candidates[:, None, :2] - rays[:, :2] * candidates[:, None, 2:]
    return np.dstack([*facing, in_picture]).astype(np.float32)
