"""What adding a class costs the old ones, and how well it is learnt.

    python benchmarks/fine_tuning.py NYUV2 WORK_FOLDER [NAME ...] [--recipe FILE]

For each of NYUv2's fine names, a user's data set is made of the first 25 frames of the train split
that show it. `pvmap segment` labels them, the true outlines of the new class are painted in, and
`pvmap train --from` runs. The old classes are scored on every third frame of the test split,
without the new class's pixels. The new class is scored on the same frames.

NYUV2 is a data set folder that also has fine_labels/ and fine_classes.csv. Finished runs are kept
in WORK_FOLDER and not repeated. Choose designs with --split train.
"""

import argparse
import csv
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from pvmap.io.images import write_image
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.semantics.classes import NYU40, UNKNOWN
from pvmap.training.datasets import open_dataset
from pvmap.training.metrics import ConfusionMatrix

FRAMES, MIN_PIXELS, NEW_ID = 25, 1000, 41


def pvmap(*arguments):
    subprocess.run([sys.executable, "-m", "pvmap", *map(str, arguments)], check=True)


def outline(nyu, frame, name):
    """Returns the mask of the pixels that have a fine name."""
    with (nyu / "fine_classes.csv").open() as file:
        ids = [int(row["id894"]) for row in csv.DictReader(file) if row["name"] == name]
    return np.isin(cv2.imread(str(nyu / f"fine_labels/{frame}.png"), cv2.IMREAD_UNCHANGED), ids)


def make_data_set(nyu, name, model, folder):
    train = (nyu / "train.txt").read_text().split()
    frames = list(islice((f for f in train if outline(nyu, f, name).sum() >= MIN_PIXELS), FRAMES))
    for kind, suffix in ("rgb", "jpg"), ("depth", "png"):
        (folder / kind).mkdir(parents=True)
        for frame in frames:
            shutil.copy(nyu / kind / f"{frame}.{suffix}", folder / kind)
    shutil.copy(nyu / "camera.yaml", folder)
    pvmap("segment", folder, "--split", "all", "--model", model, "--out", folder / "labels")
    for frame in frames:
        labels = cv2.imread(str(path := folder / f"labels/{frame}.png"), cv2.IMREAD_UNCHANGED)
        write_image(path, np.where(outline(nyu, frame, name), np.uint8(NEW_ID), labels))
    (folder / "classes.csv").write_text(f"{NYU40.read_text()}{NEW_ID},{name}\n")


def label_images(model, dataset, samples):
    segmenter = Segmenter(read_model(str(model)))
    return [segmenter.segment(dataset.frame(sample)).label_image()[0] for sample in samples]


def scores(classes, truths, predictions):
    confusion = ConfusionMatrix(classes)
    for truth, labels in zip(truths, predictions, strict=True):
        confusion.add(truth, labels, np.ones(truth.shape, np.float32))
    return confusion.scores_by_class_set()[str(len(classes))]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("nyu", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("names", nargs="*", default=["monitor", "printer"])
    parser.add_argument("--model", default="default")
    parser.add_argument("--recipe", default="fine_tune")
    parser.add_argument("--split", default="test")
    parser.add_argument("--stride", type=int, default=3)
    arguments = parser.parse_args()
    nyu, model, dataset = arguments.nyu, arguments.model, open_dataset(arguments.nyu)
    samples = dataset.split(arguments.split)[:: arguments.stride]
    labels_before = label_images(model, dataset, samples)
    rows = ["| New class | Its IoU | Old mIoU before | After | The old class that loses most |"]
    for name in arguments.names:
        folder = arguments.work / f"{name}-{Path(model).stem}"
        out = folder.with_name(f"{folder.name}-{Path(arguments.recipe).stem}")
        if not folder.exists():
            make_data_set(nyu, name, model, folder)
        if not (tuned := out / "model.safetensors").exists():
            pvmap("train", folder, "--from", model, "--recipe", arguments.recipe, "--out", out)
        labels_after = label_images(tuned, dataset, samples)
        truths = np.stack([dataset.labels(sample) for sample in samples])
        new = np.stack([outline(nyu, sample.name, name) for sample in samples])
        truths[new] = UNKNOWN
        before, after = (scores(dataset.classes, truths, x) for x in (labels_before, labels_after))
        truths[new] = NEW_ID
        learnt = scores(open_dataset(folder).classes, truths, labels_after).iou[name]
        worst = min(before.iou, key=lambda old: after.iou[old] - before.iou[old])
        rows.append(
            f"| {name} | {learnt:.1f} | {before.mean_iou:.2f} | {after.mean_iou:.2f} "
            f"| {worst}, {before.iou[worst]:.1f} to {after.iou[worst]:.1f} |"
        )
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
