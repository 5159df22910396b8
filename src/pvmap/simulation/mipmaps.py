"""Texture look-up that does not shimmer: distant surfaces read smaller copies (mipmaps)."""

from collections.abc import Sequence

import cv2
import numpy as np

from pvmap.simulation.textures import SIZE, Texture

LEVEL_SIZES = SIZE >> np.arange(7)
LEVEL_LEFTS = np.cumsum(LEVEL_SIZES + 2) - (LEVEL_SIZES + 2)


class Atlas:
    """All the textures' mipmaps in one image: a row for each texture, a column for each level.

    Each has a wrapped border of one texel, so that interpolation is seamless.
    """

    def __init__(self, textures: Sequence[Texture]) -> None:
        self._image = np.zeros((len(textures) * (SIZE + 2), sum(LEVEL_SIZES + 2), 3), np.float32)
        for strip, texture in zip(np.split(self._image, len(textures)), textures, strict=True):
            image = texture()
            for size, left in zip(LEVEL_SIZES, LEVEL_LEFTS, strict=True):
                image = cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
                bordered = cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_WRAP)
                strip[: size + 2, left : left + size + 2] = bordered

    def sample(self, texture: np.ndarray, uv: np.ndarray, footprint: np.ndarray) -> np.ndarray:
        """Returns the colours (h, w, 3) at `uv` (h, w, 2), by trilinear filtering.

        `footprint` (h, w) is the width that each pixel covers, in tiles.
        """
        level = np.log2(np.clip(footprint * SIZE, 1, 2 ** (len(LEVEL_SIZES) - 1) - 1))
        whole, uv = np.floor(level), uv - np.floor(uv)
        top = (texture * (SIZE + 2)).astype(np.float32)
        fine, coarse = (self._read(top, uv, whole.astype(int) + step) for step in (0, 1))
        return cv2.blendLinear(coarse, fine, level - whole, 1 - level + whole)

    def _read(self, top: np.ndarray, uv: np.ndarray, level: np.ndarray) -> np.ndarray:
        size, left = (table.astype(np.float32)[level] for table in (LEVEL_SIZES, LEVEL_LEFTS))
        x, y = left + uv[..., 0] * size + 0.5, top + uv[..., 1] * size + 0.5
        return cv2.remap(self._image, x, y, cv2.INTER_LINEAR)
