"""What `pvmap refine` does to a map, on data that neither network was trained on.

    python benchmarks/refinement.py NYUV2 [--split test|held_out] [--stride 4] [--weights 0 0.15]

Each real frame is a map of its own, since none has labelled neighbours. Generated rooms are
mapped from a walk. Each pixel with a voxel is scored by that voxel's label.
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from pvmap.cli.refine import WEIGHT
from pvmap.errors import InputError
from pvmap.geometry.poses import transform
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.networks.model_file import read_cloud_model, read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.networks.spherical.labeller import CloudLabeller
from pvmap.pipeline.refining import refinement_of
from pvmap.semantics.classes import nyu40
from pvmap.settings import MapSettings
from pvmap.simulation.random_room import RandomRoom
from pvmap.training.clouds.datasets import levelling_of
from pvmap.training.datasets import open_dataset
from pvmap.training.metrics import ConfusionMatrix
from pvmap.training.recipe import read_recipe
from pvmap.training.validation import hold_out

SETTINGS = MapSettings(moving_classes="")
ROOM_VIEWS = 30


def score(title, scenes, weights):
    labeller = CloudLabeller(read_cloud_model("sphere"))
    tallies = [(ConfusionMatrix(nyu40()), Counter()) for _ in weights]
    for keyframes, truths in scenes:
        with SemanticMap(nyu40(), SETTINGS) as fused:
            for keyframe in keyframes:
                fused.fuse(*keyframe)
            fused.flush(whole=True)
            with fused.stored() as stored:
                truth, old, old_confidence = at_pixels(stored.voxels(), truths)
                try:
                    found = refinement_of(stored, labeller, 0)
                except InputError as refusal:
                    print(f"Left out: {refusal}", file=sys.stderr)
                    continue
            for weight, (confusion, counts) in zip(weights, tallies, strict=True):
                if weight:
                    refine(fused, replace(found, weight=weight))
                with fused.stored() as stored:
                    _, new, confidence = at_pixels(stored.voxels(), truths)
                confusion.add(truth, new, confidence)
                counts["all"] += len(truth)
                counts["mended"] += np.sum((old != truth) & (new == truth))
                counts["spoilt"] += np.sum((old == truth) & (new != truth))
                counts["surer"] += np.sum((new != truth) & (confidence > old_confidence))
                if weight and weight != weights[-1]:
                    refine(fused, found)  # takes it out again
    for weight, (confusion, counts) in zip(weights, tallies, strict=True):
        scores = confusion.scores_by_class_set()
        figures = (scores["40"].pixel_accuracy, scores["13"].mean_iou, scores["40"].mean_iou)
        cells = [f"{figure:.1f}" for figure in figures] + [f"{confusion.calibration_error:.3f}"]
        cells += [f"{100 * counts[name] / counts['all']:.2f}" for name in ("mended", "spoilt")]
        print(f"| {title} | {weight:g} | {' | '.join(cells)} | {counts['surer']} |", flush=True)


def refine(fused, refinement):
    replace(refinement, edition=fused.file.edition).write_beside(fused.path)
    fused.flush(whole=True)


def at_pixels(voxels, truths):
    """The true label, and the voxel's label and confidence, at each pixel that has all three."""
    found = []
    for frame, pose, truth in truths:
        step, seen = len(truth) // len(frame.depth), frame.depth > 0
        points = transform(pose, frame.points[seen])
        found.append(
            (truth[::step, ::step][seen], *voxels.labels_at(points, SETTINGS.voxel_size_m))
        )
    truth, labels, confidence = map(np.concatenate, zip(*found, strict=True))
    return (column[(truth > 0) & (labels > 0)] for column in (truth, labels, confidence))


def generated_rooms(count, segmenter):
    for seed in range(count):
        views = list(map(RandomRoom(seed, ROOM_VIEWS).view, range(ROOM_VIEWS)))
        keyframes = [(segmenter.segment(view.frame), view.pose) for view in views]
        yield keyframes, [(view.frame, view.pose, view.labels) for view in views[::4]]


def real_frames(dataset, samples, segmenter):
    for sample in samples:
        frame, pose = dataset.frame(sample), np.eye(4)
        pose[:3, :3] = levelling_of(frame)
        yield [(segmenter.segment(frame), pose)], [(frame, pose, dataset.labels(sample))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--split", choices=("test", "held_out"), default="test")
    parser.add_argument("--stride", type=int, default=1)
    parser.add_argument("--weights", type=float, nargs="+", default=[0, WEIGHT])
    parser.add_argument("--rooms", type=int, default=3)
    parser.add_argument("--model", default="default", help="which labels the frames")
    arguments = parser.parse_args()
    dataset, segmenter = open_dataset(arguments.dataset), Segmenter(read_model(arguments.model))
    held = hold_out(dataset.split("train"), read_recipe("default").held_out)[1]
    samples = (dataset.split("test") if arguments.split == "test" else held)[:: arguments.stride]
    print(
        "| Data | Weight | Accuracy | mIoU, 13 | mIoU, 40 | Calibration error "
        "| Mended, % | Spoilt, % | Wrong and surer |"
    )
    score(f"{len(samples)} frames", real_frames(dataset, samples, segmenter), arguments.weights)
    rooms = generated_rooms(arguments.rooms, segmenter)
    score(f"{arguments.rooms} generated rooms", rooms, arguments.weights)


if __name__ == "__main__":
    main()
