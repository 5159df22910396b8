import json
import subprocess
import sys

import pytest
import torch
import yaml

from pvmap.errors import InputError
from pvmap.networks.model_file import read_model
from pvmap.semantics.classes import ClassTable
from pvmap.settings import SegmenterSettings
from pvmap.training.datasets import open_dataset
from pvmap.training.recipe import Recipe, read_recipe
from pvmap.training.run import FILES, train

TINY = {
    "architecture": {
        "trunk": {"taps": [1, 1, 1, 1], "image_pixels": 84 * 56},
        "context_width": 16,
        "point_grid": 32,
    },
    "augmentation": {"views": 2},
    "stages": [
        {"epochs": 1, "learning_rate": 0.01, "branch": "voxel"},
        {"epochs": 4, "learning_rate": 0.02, "inherited_rate": 0.5},
    ],
    "batch_size": 2,
}


class Killed(Exception):
    pass


def test_a_killed_run_resumes_to_the_same_weights(room_dataset, tiny_backbone, tmp_path):
    dataset, settings = open_dataset(room_dataset), SegmenterSettings(trunk=str(tiny_backbone))
    epochs = []

    def run(out, kill_in="", **changes):
        def progress(items, description):
            epochs.append(description)
            for item in items:
                yield item
                if description == kill_in:
                    raise Killed

        recipe = Recipe(**TINY | changes)
        return train(
            dataset, dataset.split("all"), recipe, tmp_path / out, settings, None, progress
        )

    assert run("whole")["after"]["40"]["pixel_accuracy"] > 55
    with pytest.raises(Killed):
        run("resumed", kill_in="Epoch 4/5")
    epochs.clear()
    run("resumed")
    assert [name for name in epochs if "Epoch" in name] == ["Epoch 4/5", "Epoch 5/5"]
    whole, resumed = (read_model(str(tmp_path / out / FILES[0])) for out in ("whole", "resumed"))
    assert whole.digest == resumed.digest
    assert all((tmp_path / "resumed" / name).exists() for name in FILES)
    with pytest.raises(InputError, match="another recipe"):
        run("whole", seed=1)
    dataset.classes = ClassTable(classes=dataset.classes.classes[:-1])
    with pytest.raises(InputError, match="classes"):
        run("whole")


def test_the_papers_schedule_trains_each_part_in_its_turn(room_dataset, tiny_backbone, tmp_path):
    paper = read_recipe("paper_vgg16").model_dump()
    paper["stages"] = [stage | {"epochs": 1} for stage in paper["stages"]]
    recipe = Recipe(
        **paper | {key: TINY[key] for key in ("architecture", "augmentation", "batch_size")}
    )
    trained_before = []

    def progress(items, description):
        for path in tmp_path.glob("state-*.pt"):
            trained_before.append(set(torch.load(path)["inherited"]))
        return items

    dataset, settings = open_dataset(room_dataset), SegmenterSettings(trunk=str(tiny_backbone))
    train(dataset, dataset.split("all"), recipe, tmp_path, settings, None, progress)
    parts = ["context.score", "voxelnets.2.score", "fusions.0.correlate", "fusions.1.correlate"]
    for stage, trained in enumerate(trained_before, start=1):
        assert [part for part in parts if f"{part}.weight" in trained] == parts[:stage]
    assert len(trained_before) == 4


def test_two_processes_train_one_model_in_mixed_precision(room_dataset, tiny_backbone, tmp_path):
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(TINY | {"precision": "bfloat16"}))
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--local-addr", "127.0.0.1"]
    launcher += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    command = ["train", room_dataset, "--out", "out", "--recipe", "recipe.yaml", "--device", "cpu"]
    result = subprocess.run(
        [sys.executable, *launcher, "-m", "pvmap", *command, "--trunk", tiny_backbone],
        cwd=tmp_path, capture_output=True, text=True, timeout=300,
    )  # fmt: skip
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Wrote") == 1
    scores = json.loads((tmp_path / "out/scores.json").read_text())
    assert scores["after"]["40"]["pixel_accuracy"] > 55
