"""The paper's ablation, and ours: every variant trains alike, and is scored on held-out frames.

    python benchmarks/ablation.py DATASET WORK_FOLDER --recipe ablation --seeds 0 1 2

Finished runs are kept in WORK_FOLDER and not repeated.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch

from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.backbone_weights import find_backbone
from pvmap.networks.pixel_voxel.cpu_runtime import CpuBackbone
from pvmap.networks.pixel_voxel.segmenter import Segmentation
from pvmap.networks.pixel_voxel.torch_runtime import Head
from pvmap.settings import SegmenterSettings
from pvmap.training.batches import load_batch
from pvmap.training.datasets import open_dataset
from pvmap.training.evaluation import Evaluation
from pvmap.training.examples import Examples
from pvmap.training.recipe import Recipe, merged, read_recipe
from pvmap.training.run import MODEL, train
from pvmap.training.validation import hold_out

PAPER = {"geometry": "position", "guided": False}
OURS = {"geometry": "surface", "guided": True, "fusion": "softmax_per_class"}
VARIANTS = {
    "pixelnet": PAPER | {"voxelnet": False},
    "equal": PAPER | {"fusion": "equal"},
    "as_printed": PAPER | {"fusion": "softmax_as_printed"},
    "per_class": PAPER | {"fusion": "softmax_per_class"},
    "ours_without_depth": OURS | {"geometry": "none"},
    "ours_as_printed": OURS | {"fusion": "softmax_as_printed"},
    "ours": OURS,
}


def held_out_report(dataset, recipe, model):
    """As `pvmap eval` scores, but on the backbone's cached features."""
    config, head = model.card.architecture, Head(model)
    weights = find_backbone(config.trunk)
    examples = Examples(
        dataset, config.point_grid, recipe.augmentation, weights, CpuBackbone(weights, 1)
    )
    evaluation = Evaluation(dataset.classes, dataset.classes)
    for sample in hold_out(dataset.split("train"), recipe.held_out)[1]:
        batch = load_batch([examples.prepare(sample, 0)], dataset.classes, torch.device("cpu"))
        probabilities = head(batch.backbone_maps, batch.cloud)[0].numpy()
        segmentation = Segmentation(dataset.frame(sample), probabilities, dataset.classes)
        evaluation.add(dataset.labels(sample), *segmentation.label_image())
    return evaluation.report()


def scores_of(dataset, recipe, out):
    if not (out / "held_out.json").exists():
        train(dataset, dataset.split("train"), recipe, out, SegmenterSettings())
        report = held_out_report(dataset, recipe, read_model(str(out / MODEL)))
        (out / "held_out.json").write_text(json.dumps(report))
    scores = json.loads((out / "held_out.json").read_text())["classes"]
    return scores["13"]["mean_iou"], scores["40"]["mean_iou"], scores["13"]["boundary_iou"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--recipe", default="ablation")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()
    dataset, base = open_dataset(arguments.dataset), read_recipe(arguments.recipe).model_dump()
    print("| Variant | mIoU, 13 | mIoU, 40 | At boundaries, 13 |")
    for variant in arguments.variants:
        runs = [
            scores_of(
                dataset,
                Recipe(**merged(base, {"architecture": VARIANTS[variant], "seed": seed})),
                arguments.work / f"{Path(arguments.recipe).stem}-{variant}-{seed}",
            )
            for seed in arguments.seeds
        ]
        cells = (
            f"{np.mean(column):.2f} ± {np.ptp(column) / 2:.2f}"
            for column in zip(*runs, strict=True)
        )
        print(f"| {variant} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
