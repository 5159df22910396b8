"""Training examples, cached on disk so that the frozen backbone sees each view only once."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from pvmap.common.files import replacing
from pvmap.common.paths import CACHE
from pvmap.networks.pixel_voxel.backbone_weights import BackboneWeights
from pvmap.networks.pixel_voxel.inputs import image_input, point_input
from pvmap.training.augmentation import Augmentation, augmented, reframed
from pvmap.training.datasets import Dataset, Sample

EXAMPLES = CACHE / "examples-2"  # raise the number when the inputs or augmentation change


@dataclass(frozen=True, eq=False)
class Example:
    """One view of a frame, as the cache files of its points and its backbone features."""

    points_file: Path
    features_file: Path
    guesses: np.ndarray | None = None  # pseudo-labels: the base model's class id for each point

    def load(self) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """Returns the backbone's outputs, the cloud, and the class id of each of its points."""
        features, points = load_file(self.features_file), load_file(self.points_file)
        return [features[tap] for tap in sorted(features)], points["cloud"], points["labels"]

    def filled(self, labels: np.ndarray) -> np.ndarray:
        """Returns the labels, with any pseudo-labels filled in at unlabelled points."""
        return labels if self.guesses is None else np.where(labels, labels, self.guesses)

    def labels(self) -> np.ndarray:
        with safe_open(self.points_file, "np") as file:
            return file.get_tensor("labels")


@dataclass(frozen=True)
class Examples:
    """Makes the examples of a data set, or finds them in the cache."""

    dataset: Dataset
    point_grid: int
    augmentation: Augmentation
    backbone_weights: BackboneWeights
    backbone: Callable[[np.ndarray], Sequence[np.ndarray]]

    @property
    def _backbone_key(self) -> tuple[str, str]:
        """Includes the runtime's class, because 8-bit and float features differ."""
        return self.backbone_weights.key, type(self.backbone).__name__

    def prepare(self, sample: Sample, view: int) -> Example:
        """Returns one view of a frame, making it if it is not cached. View 0 is not augmented.

        Files are named by a hash of their inputs, so an edited frame or mask is never stale.
        """
        points_file = _cache_file(
            [(path.resolve(), path.stat().st_mtime_ns) for path in sample.files if path.exists()],
            (sample.name, sample.units_per_metre, self.dataset.camera),
            self._backbone_key,
            self.backbone_weights.spec.image_pixels,
            self.point_grid,
            view and (view, self.augmentation.model_dump(exclude={"views"})),
        )
        features = (metadata_of(points_file) or {}).get("features")
        if not features or metadata_of(EXAMPLES / features) is None:
            features = self._make(sample, view, points_file)
        return Example(points_file, EXAMPLES / features)

    def _make(self, sample: Sample, view: int, points_file: Path) -> str:
        """Writes an example to the cache, and returns the name of its features' file."""
        frame, labels = self.dataset.frame(sample), self.dataset.labels(sample)
        spec = self.backbone_weights.spec
        usual = self.dataset.camera.width, self.dataset.camera.height
        if spec.image_size(*labels.shape[::-1]) != spec.image_size(*usual):
            frame, labels = reframed(frame, labels, size=usual)  # a batch has one shape
        if view:
            rng = np.random.default_rng([zlib.crc32(sample.name.encode()), view])
            frame, labels = augmented(frame, labels, self.augmentation, view % 2 == 1, rng)
        image = image_input(frame, spec)
        features_file = _cache_file(self._backbone_key, hashlib.sha1(image.tobytes()).digest())
        if metadata_of(features_file) is None:
            outputs = self.backbone(image)
            maps = {str(tap): output[0].astype(np.float16) for tap, output in enumerate(outputs)}
            with replacing(features_file) as partial:
                save_file(maps, partial)
        grid = (self.point_grid, self.point_grid)
        points = {
            "cloud": point_input(frame, self.point_grid).astype(np.float16),
            "labels": cv2.resize(labels, grid, interpolation=cv2.INTER_NEAREST_EXACT),
        }
        with replacing(points_file) as partial:
            save_file(points, partial, {"features": features_file.name})
        return features_file.name


def metadata_of(cached: Path) -> dict[str, str] | None:
    """Returns a safetensors file's metadata, or None if the file is missing or truncated."""
    try:
        with safe_open(cached, "np") as file:
            return file.metadata() or {}
    except (OSError, SafetensorError):
        return None


def _cache_file(*ingredients: object) -> Path:
    return EXAMPLES / f"{hashlib.sha1(repr(ingredients).encode()).hexdigest()}.safetensors"
