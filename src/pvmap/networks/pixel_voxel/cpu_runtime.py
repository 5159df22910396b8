"""Running networks on the CPU, in ONNX Runtime. Each is exported once and then cached."""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import onnxruntime

from pvmap.common.files import replacing
from pvmap.common.paths import CACHE
from pvmap.networks.model_file import Model
from pvmap.networks.pixel_voxel.backbone_weights import BackboneWeights

GRAPHS = CACHE / "graphs-3"  # raise the number when an export changes

logger = logging.getLogger(__name__)
onnxruntime.disable_telemetry_events()


class CpuBackbone:
    """A backbone in ONNX Runtime, with its matrix products quantised to 8 bits."""

    def __init__(self, weights: BackboneWeights, threads: int) -> None:
        self._session = _session(weights.key, threads, partial(_export_backbone, weights))

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        """Returns the four (1, rows, columns, channels) feature maps of one uint8 image."""
        return self._session.run(None, {"rgb": image[None]})


class CpuNetwork:
    """The whole Pixel-Voxel network in ONNX Runtime: the 8-bit backbone and the trained head."""

    def __init__(self, model: Model, weights: BackboneWeights, threads: int) -> None:
        self._backbone = CpuBackbone(weights, threads)
        self._head = _session(f"head-{model.digest[:16]}", threads, partial(_export_head, model))

    def __call__(self, image: np.ndarray, cloud: np.ndarray) -> np.ndarray:
        """Returns class probabilities, (side, side, classes), on the cloud's grid."""
        names = (entry.name for entry in self._head.get_inputs())
        feed = dict(zip(names, [*self._backbone(image), cloud[None]], strict=True))
        return self._head.run(None, feed)[0][0]

    def features(self, image: np.ndarray) -> np.ndarray:
        """Returns the backbone's deepest feature map, (rows, columns, channels)."""
        return self._backbone(image)[-1][0]


def _export_backbone(weights: BackboneWeights) -> bytes:
    from pvmap.networks.pixel_voxel.onnx_export import export_backbone  # slow, and needed only once

    return export_backbone(weights)


def _export_head(model: Model) -> bytes:
    from pvmap.networks.pixel_voxel.onnx_export import export_head

    return export_head(model)


def _session(name: str, threads: int, export: Callable[[], bytes]) -> onnxruntime.InferenceSession:
    """Opens the cached graph `name`, exporting it first if it is missing or damaged."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would allocate every buffer again on the second frame
    # Idle threads must sleep, as other stages need the cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    path, providers = GRAPHS / f"{name}.onnx", ["CPUExecutionProvider"]
    checksum = path.with_suffix(".crc")
    with suppress(OSError):
        if checksum.read_bytes() == b"%d" % zlib.crc32(path.read_bytes()):
            return onnxruntime.InferenceSession(path, options, providers)
    graph = export()
    try:
        for file, content in (path, graph), (checksum, b"%d" % zlib.crc32(graph)):
            with replacing(file) as unfinished:
                unfinished.write_bytes(content)
    except OSError as error:
        logger.warning("Cannot write to %s (%s), so each start is slow.", CACHE, error.strerror)
    return onnxruntime.InferenceSession(graph, options, providers)
