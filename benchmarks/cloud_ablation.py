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
    "colour": {},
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
    parser.add_argument("--seeds", type=int, default=1, help="train each variant so many times")
    arguments = parser.parse_args()
    dataset, base = open_cloud_dataset(arguments.dataset), read_recipe("sphere_indoor").model_dump()
    runs = {
        (name, seed): arguments.work / f"{name}-{arguments.epochs}-{seed}"
        for seed in range(arguments.seeds)
        for name in arguments.variants
    }
    for (name, seed), out in runs.items():
        if not (out / MODEL).exists():
            changes = {"architecture": VARIANTS[name], "epochs": arguments.epochs, "seed": seed}
            train(dataset, dataset.split("train"), CloudRecipe(**merged(base, changes)), out)
    print("| Variant | Seed | mIoU, 13 | mIoU, 40 |")
    for (name, seed), out in sorted(runs.items()):
        labeller = CloudLabeller(read_cloud_model(str(out / MODEL)))
        scores = evaluate(labeller, dataset, dataset.split("test")[:: arguments.stride])["classes"]
        cells = " | ".join(f"{scores[classes]['mean_iou']:.1f}" for classes in ("13", "40"))
        print(f"| {name} | {seed} | {cells} |")


if __name__ == "__main__":
    main()
