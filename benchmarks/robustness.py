"""How much accuracy a model loses when the camera is not NYUv2's.

    python benchmarks/robustness.py DATASET [--model default] [--every 4]

Where a change hides part of the picture, the unchanged frame is scored on the same part. The low
view leaves out the frames that show no floor.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.training.augmentation import motion_blurred, reframed, with_holes, without_border
from pvmap.training.datasets import open_dataset
from pvmap.training.evaluation import Evaluation
from pvmap.training.low_view import from_below

VIEWS = {
    "16:9, at 960x540": partial(reframed, zoom=1.05, size=(960, 540)),
    "focal length x 1.3": partial(reframed, zoom=1.3),
    "focal length x 0.8": partial(reframed, zoom=0.8),
    "rolled by 20 degrees": partial(reframed, roll_deg=20),
    "30 cm above the floor": partial(from_below, height_m=0.3),
}
FAULTS = {
    "no white border": lambda f, _: without_border(f),
    "30 % of depth missing": lambda f, rng: replace(f, depth=with_holes(f.depth, 0.3, rng)),
    "blurred over 13 pixels": lambda f, rng: replace(f, rgb=motion_blurred(f.rgb, 0.02, rng)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--every", type=int, default=4, help="use every nth test frame")
    arguments = parser.parse_args()
    dataset, segmenter = open_dataset(arguments.dataset), Segmenter(read_model(arguments.model))
    scores = {
        name: [Evaluation(segmenter.classes, dataset.classes) for _ in ("unchanged", "changed")]
        for name in [*FAULTS, *VIEWS]
    }
    rng = np.random.default_rng(0)
    for sample in dataset.split("test")[:: arguments.every]:
        frame, truth = dataset.frame(sample), dataset.labels(sample)
        labels, confidence = segmenter.segment(frame).label_image()
        for name, fault in FAULTS.items():
            scores[name][0].add(truth, labels, confidence)
            scores[name][1].add(truth, *segmenter.segment(fault(frame, rng)).label_image())
        for name, view in VIEWS.items():
            if (other := view(without_border(frame), truth)) is None:
                continue
            (changed, seen), same_labels = other, view(frame, labels)[1]
            scores[name][0].add(seen, same_labels, cv2.resize(confidence, seen.shape[::-1]))
            scores[name][1].add(seen, *segmenter.segment(changed).label_image())
    print("| Camera | Change of mIoU, 13 | Change of mIoU, 40 | Calibration error |")
    for name, pair in scores.items():
        before, after = (evaluation.report() for evaluation in pair)
        changes = (
            after["classes"][n]["mean_iou"] - before["classes"][n]["mean_iou"] for n in ("13", "40")
        )
        print(
            f"| {name} |", *(f"{c:+.1f} |" for c in changes), f"{after['calibration_error']:.3f} |"
        )


if __name__ == "__main__":
    main()
