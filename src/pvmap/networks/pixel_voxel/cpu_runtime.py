"""Running the Pixel-Voxel network on the CPU, in ONNX Runtime."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pvmap.networks.export_process import export_apart
from pvmap.networks.model_file import Model
from pvmap.networks.onnx_sessions import cached_session
from pvmap.networks.pixel_voxel.backbone_weights import BackboneWeights


class CpuBackbone:
    """A backbone in ONNX Runtime, with its matrix products quantised to 8 bits."""

    def __init__(self, weights: BackboneWeights, threads: int) -> None:
        self._session = cached_session(weights.key, threads, partial(_export_backbone, weights))

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        """Returns the four (1, rows, columns, channels) feature maps of one uint8 image."""
        return self._session.run(None, {"rgb": image[None]})


class CpuNetwork:
    """The whole Pixel-Voxel network in ONNX Runtime: the 8-bit backbone and the trained head."""

    def __init__(
        self,
        model: Model,
        weights: BackboneWeights,
        threads: int,
        meanwhile: Callable[[], None] | None = None,
    ) -> None:
        """If graphs must first be exported, `meanwhile` runs during that."""
        weights = weights.tuned_for(model)
        head, export = f"head-{model.digest[:16]}", partial(_export_head, model)
        if meanwhile:
            export_apart({weights.key: partial(_export_backbone, weights), head: export}, meanwhile)
        self._backbone = CpuBackbone(weights, threads)
        self._head = cached_session(head, threads, export)

    def __call__(self, image: np.ndarray, cloud: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns class probabilities, (side, side, classes), and what `features` would."""
        maps = self._backbone(image)
        names = (entry.name for entry in self._head.get_inputs())
        feed = dict(zip(names, [*maps, cloud[None]], strict=True))
        return self._head.run(None, feed)[0][0], maps[-1][0]

    def features(self, image: np.ndarray) -> np.ndarray:
        """Returns the backbone's deepest feature map, (rows, columns, channels)."""
        return self._backbone(image)[-1][0]


def _export_backbone(weights: BackboneWeights) -> bytes:
    from pvmap.networks.pixel_voxel.onnx_export import export_backbone  # slow, and needed only once

    return export_backbone(weights)


def _export_head(model: Model) -> bytes:
    from pvmap.networks.pixel_voxel.onnx_export import export_head

    return export_head(model)
