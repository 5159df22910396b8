"""A linear classifier on the backbone's features that tells which kind of room an image shows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file
from scipy.special import softmax

from pvmap.common.paths import MODELS
from pvmap.networks.image_up.probe import file_name
from pvmap.networks.pixel_voxel.backbone_weights import BackboneWeights

IMAGE_PIXELS = 238 * 182  # as trained; pooled features hardly change with more


@dataclass(frozen=True)
class RoomProbe:
    """Gives the probability of each of ROOM_KINDS, as if all kinds were equally common."""

    weights: np.ndarray  # (channels, kinds)
    bias: np.ndarray  # (kinds,)

    @classmethod
    def for_backbone(cls, backbone: BackboneWeights) -> Self | None:
        """Loads the probe that was trained for a backbone, or returns None if none is shipped."""
        path = probe_file(backbone)
        return cls(**load_file(path)) if path.exists() else None

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """Classifies an image by the backbone's deepest feature map, (rows, columns, channels)."""
        return softmax(pooled(features) @ self.weights + self.bias)


def probe_file(backbone: BackboneWeights) -> Path:
    return MODELS / "rooms" / file_name(backbone)


def pooled(features: np.ndarray) -> np.ndarray:
    """Returns the mean of a feature map's patches, scaled to unit length."""
    mean = features.mean(axis=(0, 1), dtype=np.float32)
    return mean / np.linalg.norm(mean)
