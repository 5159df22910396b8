"""Running networks on the CPU, in ONNX Runtime. Each is exported once and then cached."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import onnxruntime

from pvmap.networks.model_file import Model
from pvmap.networks.trunk_weights import TrunkWeights
from pvmap.paths import CACHE

GRAPHS = CACHE / "graphs-3"  # raise the number when an export changes

onnxruntime.disable_telemetry_events()


class CpuTrunk:
    """A trunk with 8-bit matrix products."""

    def __init__(self, weights: TrunkWeights, threads: int) -> None:
        path = GRAPHS / f"{weights.key}.onnx"
        if not path.exists():
            from pvmap.networks.onnx_export import export_trunk  # slow, and needed only once

            export_trunk(weights, path)
        self._session = _session(path, threads)

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        """Feature maps (1, rows, columns, channels) of one uint8 image."""
        return self._session.run(None, {"rgb": image[None]})


class CpuNetwork:
    def __init__(self, model: Model, weights: TrunkWeights, threads: int) -> None:
        self._trunk = CpuTrunk(weights, threads)
        path = GRAPHS / f"head-{model.digest[:16]}.onnx"
        if not path.exists():
            from pvmap.networks.onnx_export import export_head

            export_head(model, path)
        self._head = _session(path, threads)

    def __call__(self, image: np.ndarray, cloud: np.ndarray) -> np.ndarray:
        names = (entry.name for entry in self._head.get_inputs())
        feed = dict(zip(names, [*self._trunk(image), cloud[None]], strict=True))
        return self._head.run(None, feed)[0][0]


@lru_cache(maxsize=8)
def _session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would allocate all once more, on the second frame
    # Idle threads must sleep, as other stages need the cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
