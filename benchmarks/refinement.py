"""What `pvmap refine` does to a map, on data that neither network was trained on.

    python benchmarks/refinement.py NYUV2 [--split test|held_out] [--stride 4] [--weights 0 0.15]

Each real frame is a map of its own, since none has labelled neighbours. The generated room is
mapped from its whole walk. Each pixel with a voxel is scored by that voxel's label.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from fusion_quality import keyframes_of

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
from pvmap.simulation.demo_room import DemoRoom
from pvmap.training.clouds.datasets import levelling_of
from pvmap.training.datasets import open_dataset
from pvmap.training.metrics import ConfusionMatrix
from pvmap.training.recipe import read_recipe
from pvmap.training.validation import hold_out

SETTINGS = MapSettings(moving_classes="")


def score(title, scenes, weights):
    labeller, tallies = (
        CloudLabeller(read_cloud_model("sphere")),
        [ConfusionMatrix(nyu40()) for _ in weights],
    )
    for keyframes, truths in scenes:
        with SemanticMap(nyu40(), SETTINGS) as fused:
            for keyframe in keyframes:
                fused.fuse(*keyframe)
            with fused.stored() as stored:
                try:
                    found = refinement_of(stored, labeller, 0)
                except InputError as refusal:
                    print(f"Left out: {refusal}", file=sys.stderr)
                    continue
            for weight, confusion in zip(weights, tallies, strict=True):
                replace(found, weight=weight, edition=fused.file.edition).write_beside(fused.path)
                fused.flush()
                with fused.stored() as stored:
                    add_scores(stored.voxels(), truths, confusion)
    for weight, confusion in zip(weights, tallies, strict=True):
        scores = confusion.scores_by_class_set()
        figures = (scores["40"].pixel_accuracy, scores["13"].mean_iou, scores["40"].mean_iou)
        cells = " | ".join(f"{figure:.1f}" for figure in figures)
        print(f"| {title} | {weight:g} | {cells} | {confusion.calibration_error:.3f} |", flush=True)


def add_scores(voxels, truths, confusion):
    for frame, pose, truth in truths:
        step, seen = len(truth) // len(frame.depth), frame.depth > 0
        points = transform(pose, frame.points[seen])
        labels, confidence = voxels.labels_at(points, SETTINGS.voxel_size_m)
        confusion.add(truth[::step, ::step][seen] * (labels > 0), labels, confidence)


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
    arguments = parser.parse_args()
    dataset, segmenter = open_dataset(arguments.dataset), Segmenter(read_model("default"))
    held = hold_out(dataset.split("train"), read_recipe("default").held_out)[1]
    samples = (dataset.split("test") if arguments.split == "test" else held)[:: arguments.stride]
    print("| Data | Weight | Accuracy | mIoU, 13 | mIoU, 40 | Calibration error |")
    score(f"{len(samples)} frames", real_frames(dataset, samples, segmenter), arguments.weights)
    room = DemoRoom()
    views = [room.view(index) for index in range(len(room))]
    walk = keyframes_of(((view.frame, view.pose) for view in views), segmenter)
    score("Room", [(walk, [(v.frame, v.pose, v.labels) for v in views[::4]])], arguments.weights)


if __name__ == "__main__":
    main()
