"""The stage that labels a point cloud of any size."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree

from pvmap.common.progress import Progress, silently
from pvmap.geometry.cloud import Cloud
from pvmap.networks.devices import resolve_device
from pvmap.networks.model_file import CloudCard, Model
from pvmap.networks.spherical.blocks import block_of
from pvmap.networks.spherical.cubes import Cubes
from pvmap.networks.spherical.sampling import farthest_points
from pvmap.networks.spherical.unet import CloudNet, network_for
from pvmap.networks.spherical.windows import Patches, window_around
from pvmap.semantics.classes import ClassTable
from pvmap.semantics.top_k import TopK

WELL_INSIDE = 0.15  # a point's weight at about 80 % of a window's radius
# Test-time augmentation: the second pass reads another sample, mirrored.
TURNS = (np.eye(3), np.array([[0, -1, 0], [-1, 0, 0], [0, 0, 1]]))
NEIGHBOURS, SOFTENING = 4, 0.2  # of the interpolation from sampled points to all points


@dataclass(frozen=True, eq=False)
class Labelling:
    """The result of labelling a cloud: the most likely classes of each of its cubes."""

    cubes: Cubes
    classes: ClassTable
    top_k: TopK  # for each cube

    def at(self, points: np.ndarray) -> TopK:
        """Returns the classes of points of the cloud. Non-finite and stray points get class 0."""
        held = self.cubes.holds(points)
        found = TopK.unknown(len(points), self.classes)
        found.put(held, self.top_k.at(self.cubes.rows_of(points[held])))
        return found


class CloudLabeller:
    """Labels point clouds with a spherical network, one tile at a time."""

    def __init__(self, model: Model[CloudCard], device: str = "auto") -> None:
        self.classes, self.config = model.card.classes, model.card.architecture
        self._net = network_for(self.config, len(self.classes))
        self._net.load_state_dict({name: torch.from_numpy(w) for name, w in model.weights.items()})
        self._net.to(resolve_device(device).name)

    def label(self, parts: Iterable[Cloud], progress: Progress = silently) -> Labelling:
        """Labels one cloud, which is given in parts, in metres and with z up."""
        return self.label_cubes(Cubes(parts, self.config.cube_m), progress)

    def label_cubes(self, cubes: Cubes, progress: Progress = silently) -> Labelling:
        cubes.check_density(self.config.level_spacings_m[-2])
        top_k = TopK.unknown(len(cubes), self.classes)
        for rows, own in progress(list(cubes.tiles(self.config.margin_m)), "Labelling"):
            found = self._label_tile(cubes.points(rows), cubes.appearance[rows], own)
            top_k.put(rows[own], TopK.of(found, self.classes))
        return Labelling(cubes, self.classes, top_k)

    def _label_tile(
        self, points: np.ndarray, appearance: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray:
        """Returns the class probabilities of the `wanted` points, averaged over TURNS."""
        samples = [farthest_points(points @ turn.T, self.config.spacing_m) for turn in TURNS]
        described = np.unique(np.concatenate([picks for picks, _ in samples]))
        patches, answers = Patches.of(points, appearance, described), []
        for (picks, spacings_m), turn in zip(samples, TURNS, strict=True):
            sample = patches[np.searchsorted(described, picks)]
            found = probabilities(self._net, sample, spacings_m, turn)
            answers.append(self._upsampled(found, sample.points, points[wanted]))
        return np.mean(answers, axis=0)

    def _upsampled(self, found: np.ndarray, sampled: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Interpolates probabilities from the nearest sampled points, by inverse distance."""
        ranks = np.arange(min(NEIGHBOURS, len(sampled))) + 1
        distances_m, near = KDTree(sampled).query(points, ranks, workers=torch.get_num_threads())
        weights = 1 / (SOFTENING + (distances_m / self.config.spacing_m) ** 2)
        weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
        return np.einsum("pn,pnc->pc", weights, found[near])


@torch.no_grad()
def probabilities(
    net: CloudNet, sample: Patches, spacings_m: np.ndarray, turn: np.ndarray
) -> np.ndarray:
    """Returns a sample's (points, classes) probabilities, by sliding-window inference.

    Windows are added until each point has been well inside one, and their centres weigh most.
    """
    net.eval()
    sums, weights = np.zeros((len(sample), net.classes), np.float32), np.zeros(len(sample))
    while weights[centre := int(weights.argmin())] < WELL_INSIDE:
        rows, inside = window_around(sample.points, sample.points[centre], net.config.block_points)
        scores = net([block_of(sample[rows], spacings_m[rows], net.config, turn)])
        sums[rows] += inside[:, None] * scores.softmax(dim=1).cpu().numpy()
        weights[rows] += inside
    return sums / weights[:, None].astype(np.float32)
