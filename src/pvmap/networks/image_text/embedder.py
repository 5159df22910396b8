"""Embeds crops of things: by meaning with SigLIP 2, and by appearance with DINOv2 as well."""

from collections.abc import Sequence

import cv2
import numpy as np

from pvmap.common.paths import CONFIG, MODELS
from pvmap.common.text_files import read_lines
from pvmap.networks.image_text.encoder import ImageTextEncoder, unit
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.backbone_weights import find_backbone
from pvmap.networks.pixel_voxel.cpu_runtime import CpuBackbone

VOCABULARY = CONFIG / "words" / "vocabulary.txt"
RIVALS = 5  # of the vocabulary, for each crop
# The mean features of things indoors. Without it, any two blurred crops look alike.
MEAN = MODELS / "words" / "mean.npy"
PART_WEIGHTS = np.sqrt([0.25, 0.25, 0.5])

Picture = tuple[np.ndarray, np.ndarray]  # RGB, and a coarse mask of the thing


class CropEmbedder:
    """Holds both image networks. Several threads may call it at once."""

    def __init__(self, encoder: ImageTextEncoder, trunk: str = "") -> None:
        self._encoder, self._mean = encoder, np.load(MEAN)
        encoder.load_image_encoder()
        self._vocabulary = encoder.cached_phrases([name for _, name in read_lines(VOCABULARY)])
        spec = read_model("default").card.architecture.trunk
        self._backbone = CpuBackbone(find_backbone(spec, trunk), threads=1)

    def __call__(self, views: Sequence[Picture]) -> tuple[np.ndarray, np.ndarray, float]:
        """Returns a thing's meaning and appearance, and how well common names fit it."""
        if not views:
            return np.zeros(0), np.zeros(0), 0.0
        parts = self.features(views)
        means = np.split(self._mean, np.cumsum([len(part) for part in parts[:2]]))
        centred = (w * unit(a - b) for w, a, b in zip(PART_WEIGHTS, parts, means, strict=True))
        rival = np.sort(np.array(parts[:2]) @ self._vocabulary.T)[:, -RIVALS:].mean()
        return (parts[0] + parts[1]) / 2, np.concatenate(list(centred)), float(rival)

    def features(self, views: Sequence[Picture]) -> list[np.ndarray]:
        """Returns unit vectors: SigLIP's of the crops and of their masks, and DINOv2's of those."""
        rows = []
        for rgb, mask in views:
            patches = self._backbone(rgb)[-1][0]
            weights = cv2.resize(mask, patches.shape[:2], interpolation=cv2.INTER_AREA)
            pooled = unit(np.einsum("ij,ijk->k", weights, patches))
            rows.append([*self._encoder.embed_picture(rgb, mask), pooled])
        return [unit(np.sum(part, axis=0)) for part in zip(*rows, strict=True)]
