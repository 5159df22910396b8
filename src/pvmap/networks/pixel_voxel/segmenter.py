"""The stage that labels each pixel of an RGB-D frame."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import cv2
import numpy as np

from pvmap.errors import InputError, MachineError
from pvmap.geometry.frame import Frame
from pvmap.geometry.surface import coarse_normals
from pvmap.networks.devices import Device, logged, resolve_device, usable_cores
from pvmap.networks.image_up import probe
from pvmap.networks.image_up.finder import UpFinder
from pvmap.networks.image_up.upright_view import UprightView, roll_of
from pvmap.networks.model_file import Model
from pvmap.networks.pixel_voxel.backbone_weights import find_backbone
from pvmap.networks.pixel_voxel.cpu_runtime import CpuNetwork
from pvmap.networks.pixel_voxel.inputs import image_input, point_input
from pvmap.networks.room_probe import RoomProbe
from pvmap.semantics.classes import ClassTable
from pvmap.semantics.labelled_frame import LabelledFrame
from pvmap.settings import SegmenterSettings

if TYPE_CHECKING:
    from pvmap.networks.pixel_voxel.torch_runtime import CudaNetwork

MAX_THREADS = 8  # more only wait for each other

logger = logging.getLogger(__name__)
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Segmentation(LabelledFrame):
    """A frame's class probabilities, with the class table that names their channels."""

    classes: ClassTable

    def label_image(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the best class id and its probability for each pixel of the colour image."""
        size = (self.frame.camera.width, self.frame.camera.height)
        labels, confidence = np.zeros(size[::-1], np.uint8), np.zeros(size[::-1], np.float32)
        for channel in np.unique(self.probabilities.argmax(axis=-1)):
            probability = cv2.resize(np.ascontiguousarray(self.probabilities[..., channel]), size)
            labels[probability > confidence] = self.classes.classes[channel].id
            np.maximum(confidence, probability, out=confidence)
        return labels, confidence


class Segmenter:
    """Labels RGB-D frames with a Pixel-Voxel model, on the CPU or a GPU."""

    def __init__(
        self,
        model: Model,
        settings: SegmenterSettings | None = None,
        concurrent: bool = False,
        meanwhile: Callable[[], None] | None = None,
    ) -> None:
        """With `concurrent`, each CPU thread labels its own frame and never waits for another.

        On a first start, `meanwhile` runs while another process exports the network for the CPU.
        """
        self._model, self._settings = model, settings or SegmenterSettings()
        self.classes, self._config = model.card.classes, model.card.architecture
        self._backbone = find_backbone(self._config.trunk, self._settings.trunk)
        self._threads = self._settings.threads or min(usable_cores(), MAX_THREADS)
        self.device = resolve_device(self._settings.device)
        # The number of threads that may call `segment` at the same time. A GPU needs several too,
        # as one core takes about 7 ms to prepare a frame.
        self.concurrency = self._threads if concurrent else 1
        self._network, self._moving = self._load(meanwhile), threading.Lock()
        self._room_probe = RoomProbe.for_backbone(self._backbone)

    def segment(self, frame: Frame) -> Segmentation:
        """Labels a frame. If its up is known, the network sees it upright, at no extra cost."""
        view = _upright(frame)
        image = image_input(view.frame, self._config.trunk)
        cloud = point_input(view.frame, self._config.point_grid)
        probabilities, features = self._run(lambda network: network(image, cloud))
        kinds = self._room_probe.probabilities(features) if self._room_probe else None
        return Segmentation(frame, view.turned_back(probabilities), self.classes, room_kinds=kinds)

    def room_kinds(self, frame: Frame, pixels: float = 0) -> np.ndarray:
        """Returns only a frame's probabilities of ROOM_KINDS, from about `pixels` if given."""
        if self._room_probe is None:
            raise InputError("This model's backbone cannot tell kinds of room.")
        image = image_input(_upright(frame).frame, self._config.trunk, pixels)
        return self._room_probe.probabilities(self._run(lambda network: network.features(image)))

    def up_finder(self) -> UpFinder:
        """Returns an UpFinder, which also uses the images if this backbone has a probe."""
        if up_probe := probe.UpProbe.for_backbone(self._backbone):
            return UpFinder(partial(self._score_up, up_probe))
        logger.info(
            "This backbone cannot tell which way is up. Unless told, the camera is upright."
        )
        return UpFinder(None)

    def _score_up(
        self, net: probe.UpProbe, frame: Frame, candidates: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray:
        """Returns the log-likelihood that each of the wanted candidate directions is up.

        Each is scored on the image rotated to make it up, as the backbone misreads a rolled scene.
        """

        def scores_at(degrees: int) -> np.ndarray:
            view = UprightView(frame, degrees)
            image = image_input(view.frame, self._config.trunk, view.growth * probe.IMAGE_PIXELS)
            features = self._run(lambda network: network.features(image))
            normals, turned = coarse_normals(view.frame), candidates @ view.turn.T
            cues = probe.cues_of(normals, view.frame.camera, features.shape[:2], turned)
            scores = view.growth * net.scores(features, cues)  # black corners dilute the mean
            return scores - scores.mean()

        rolls = [roll_of(candidate) for candidate in candidates[wanted]]
        with ThreadPoolExecutor(self.concurrency) as threads:
            scores = dict(zip(set(rolls), threads.map(scores_at, set(rolls)), strict=True))
        return np.array([scores[roll][index] for index, roll in zip(wanted, rolls, strict=True)])

    def _run(self, job: Callable[["CpuNetwork | CudaNetwork"], Result]) -> Result:
        """Runs a job on the network. With the device `auto`, a GPU failure moves it to the CPU."""
        network = self._network
        try:
            return job(network)
        except MachineError as error:
            if self._settings.device != "auto":
                raise MachineError(f"{error}. If that recurs, use --device cpu.") from error
            with self._moving:
                if self._network is network:  # or another thread has moved it already
                    self.device = logged(Device("cpu", str(error)))
                    self._network = self._load()
            return job(self._network)

    def _load(self, meanwhile: Callable[[], None] | None = None) -> "CpuNetwork | CudaNetwork":
        if self.device.name == "cpu":
            threads = self._threads // self.concurrency
            return CpuNetwork(self._model, self._backbone, threads, meanwhile)
        from pvmap.networks.pixel_voxel.torch_runtime import CudaNetwork

        return CudaNetwork(self._model, self._backbone, self.device.name)


def _upright(frame: Frame) -> UprightView:
    return UprightView(frame, roll_of(frame.up.direction) if frame.up else 0)
