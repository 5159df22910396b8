"""Scoring a cloud model on every point."""

from collections.abc import Iterable
from typing import Any

from pvmap.errors import errors_from
from pvmap.networks.spherical.cubes import CloudError
from pvmap.networks.spherical.labeller import CloudLabeller
from pvmap.training.clouds.datasets import CloudDataset
from pvmap.training.datasets import Sample
from pvmap.training.evaluation import Evaluation


def evaluate(
    labeller: CloudLabeller, dataset: CloudDataset, scenes: Iterable[Sample]
) -> dict[str, Any]:
    """Labels each scene, and returns the report of the scores over all of their points."""
    evaluation = Evaluation(labeller.classes, dataset.classes)
    for scene in scenes:
        with errors_from(scene.name, CloudError):
            labelling = labeller.label(dataset.parts(scene))
        for part in dataset.parts(scene):
            assert part.labels is not None
            evaluation.add(part.labels, *labelling.at(part.points).best())
    return evaluation.report()
