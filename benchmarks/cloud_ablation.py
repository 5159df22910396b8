"""The spherical paper's Table III, and VoxelNet alone, on levelled clouds.

    python benchmarks/cloud_ablation.py DATASET WORK_FOLDER [--epochs 5] [--variants NAME ...]

Each trains by the shipped model's recipe. Finished runs are kept in WORK_FOLDER and not repeated.
"""

import argparse
from pathlib import Path

from pvmap.networks.model_file import read_cloud_model
from pvmap.networks.spherical.labeller import CloudLabeller
from pvmap.training.clouds.datasets import open_cloud_dataset
from pvmap.training.clouds.evaluation import evaluate
from pvmap.training.clouds.run import train
from pvmap.training.recipe import CloudRecipe, merged, read_recipe
from pvmap.training.run import MODEL

VARIANTS = {
    "cubic": {"kernel": "cubic", "colour": False},
    "sphere": {"colour": False},
    "density": {"colour": False, "density": True},
    "density_colour": {"density": True},
    "voxelnet": {"kernel": "none", "head": 128},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--stride", type=int, default=1, help="score every so many test frames")
    arguments = parser.parse_args()
    dataset, base = open_cloud_dataset(arguments.dataset), read_recipe("sphere_indoor").model_dump()
    runs = {name: arguments.work / f"{name}-{arguments.epochs}" for name in arguments.variants}
    for name, out in runs.items():
        if not (out / MODEL).exists():
            changes = {"architecture": VARIANTS[name], "epochs": arguments.epochs}
            train(dataset, dataset.split("train"), CloudRecipe(**merged(base, changes)), out)
    print("| Variant | mIoU, 13 | mIoU, 40 |")
    for name, out in runs.items():
        labeller = CloudLabeller(read_cloud_model(str(out / MODEL)))
        scores = evaluate(labeller, dataset, dataset.split("test")[:: arguments.stride])["classes"]
        print(f"| {name} | {scores['13']['mean_iou']:.1f} | {scores['40']['mean_iou']:.1f} |")


if __name__ == "__main__":
    main()
