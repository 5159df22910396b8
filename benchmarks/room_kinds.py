"""How well a model tells the kind of room, on the test frames of NYUv2's ten commonest kinds.

    python benchmarks/room_kinds.py NYUV2 [--model default]

Each kind counts the same in the balanced accuracy and in the calibration error.
"""

import argparse
from pathlib import Path

import numpy as np

from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.semantics.room_kinds import ROOM_KINDS
from pvmap.training.datasets import open_dataset
from pvmap.training.datasets.scenes import read_scenes
from pvmap.training.metrics import CALIBRATION_BINS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", default="default")
    arguments = parser.parse_args()
    dataset, scenes = open_dataset(arguments.dataset), read_scenes(arguments.dataset)
    segmenter = Segmenter(read_model(arguments.model))
    samples = [sample for sample in dataset.split("test") if sample.name in scenes]
    truth = np.array([scenes[sample.name].kind for sample in samples])
    answers = np.array([segmenter.room_kinds(dataset.frame(sample)) for sample in samples])

    is_right, confidence = answers.argmax(axis=1) == truth, answers.max(axis=1)
    weights = 1 / np.bincount(truth)[truth] / len(set(truth))
    excess, _ = np.histogram(
        confidence, CALIBRATION_BINS, (0, 1), weights=weights * (confidence - is_right)
    )
    for kind in np.unique(truth):
        ours = is_right[truth == kind]
        print(f"{ROOM_KINDS[kind]:12} {ours.mean():6.1%} of {len(ours)} frames")
    print(
        f"{len(truth)} frames: balanced accuracy {weights @ is_right:.1%}, "
        f"accuracy {is_right.mean():.1%}, calibration error {np.abs(excess).sum():.3f}"
    )


if __name__ == "__main__":
    main()
