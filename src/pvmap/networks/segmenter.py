"""The stage that labels a frame."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from pvmap.classes import ClassTable
from pvmap.geometry.frame import Frame
from pvmap.geometry.labelled_frame import LabelledFrame
from pvmap.networks.cpu_runtime import CpuNetwork
from pvmap.networks.devices import resolve_device, usable_cores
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
        self.at_once = 1  # frames that may be given from different threads
        settings = settings or SegmenterSettings()
        self.classes, self.device = model.card.classes, resolve_device(settings.device)
        self._shape = model.card.architecture
        trunk = find_trunk(self._shape.trunk, settings.trunk)
        self._network: Callable[[np.ndarray, np.ndarray], np.ndarray]
        if self.device == "cpu":
            threads = settings.threads or min(usable_cores(), MAX_THREADS)
            self.at_once = threads if side_by_side else 1
            self._network = CpuNetwork(model, trunk, threads // self.at_once)
        else:
            from pvmap.networks.torch_runtime import CudaNetwork

            self._network = CudaNetwork(model, trunk, self.device)

    def segment(self, frame: Frame) -> Segmentation:
        image = image_input(frame, self._shape.trunk)
        cloud = point_input(frame, self._shape.point_grid)
        return Segmentation(frame, self._network(image, cloud), self.classes)
