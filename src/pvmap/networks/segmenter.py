"""The stage that labels a frame."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from pvmap.classes import ClassTable
from pvmap.errors import MachineError
from pvmap.geometry.frame import Frame
from pvmap.geometry.labelled_frame import LabelledFrame
from pvmap.networks.cpu_runtime import CpuNetwork
from pvmap.networks.devices import Device, announced, resolve_device, usable_cores
from pvmap.networks.inputs import image_input, point_input
from pvmap.networks.model_file import Model
from pvmap.networks.trunk_weights import find_trunk
from pvmap.settings import SegmenterSettings

MAX_THREADS = 8  # more only wait for each other


@dataclass(frozen=True, eq=False)
class Segmentation(LabelledFrame):
    classes: ClassTable

    def label_image(self) -> tuple[np.ndarray, np.ndarray]:
        """The class id and its probability for each pixel of the colour image."""
        size = (self.frame.camera.width, self.frame.camera.height)
        labels, confidence = np.zeros(size[::-1], np.uint8), np.zeros(size[::-1], np.float32)
        for channel in np.unique(self.probabilities.argmax(axis=-1)):
            probability = cv2.resize(np.ascontiguousarray(self.probabilities[..., channel]), size)
            labels[probability > confidence] = self.classes.classes[channel].id
            np.maximum(confidence, probability, out=confidence)
        return labels, confidence


class Segmenter:
    def __init__(
        self,
        model: Model,
        settings: SegmenterSettings | None = None,
        side_by_side: bool = False,
    ) -> None:
        """Side by side, each CPU thread labels a frame of its own, and never waits for another."""
        self._model, self._settings = model, settings or SegmenterSettings()
        self.classes, self._shape = model.card.classes, model.card.architecture
        self._trunk = find_trunk(self._shape.trunk, self._settings.trunk)
        self._threads = self._settings.threads or min(usable_cores(), MAX_THREADS)
        self.device = resolve_device(self._settings.device)
        # So many frames may be given at once, from different threads.
        self.at_once = self._threads if side_by_side and self.device.name == "cpu" else 1
        self._network = self._load()

    def segment(self, frame: Frame) -> Segmentation:
        inputs = image_input(frame, self._shape.trunk), point_input(frame, self._shape.point_grid)
        try:
            probabilities = self._network(*inputs)
        except MachineError as error:
            if self._settings.device != "auto":
                raise MachineError(f"{error}. If that recurs, use --device cpu.") from error
            self.device = announced(Device("cpu", str(error)))
            self._network = self._load()
            probabilities = self._network(*inputs)
        return Segmentation(frame, probabilities, self.classes)

    def _load(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        if self.device.name == "cpu":
            return CpuNetwork(self._model, self._trunk, self._threads // self.at_once)
        from pvmap.networks.torch_runtime import CudaNetwork

        return CudaNetwork(self._model, self._trunk, self.device.name)
