import json
import shutil

import numpy as np
import pytest
from plyfile import PlyData, PlyElement
from support import in_process

from pvmap.errors import InputError
from pvmap.geometry.cloud import as_records
from pvmap.networks.model_file import read_cloud_model
from pvmap.training.clouds import run
from pvmap.training.clouds.datasets import open_cloud_dataset
from pvmap.training.recipe import RECIPES, CloudRecipe, merged, read_recipe

TINY = {"architecture": {"encoder": [8, 8, 8, 8, 32], "decoder": [8] * 5, "block_points": 512}}


def write_scene(path, **fields):
    """A floor and a wall. A field is given by its two values."""
    on_wall, (a, b) = np.arange(2000) % 2, np.random.default_rng(0).random((2, 2000), "f4") * 2
    columns = {"x": a, "y": b * (1 - on_wall), "z": b * on_wall}
    columns |= {name: values[on_wall] for name, values in fields.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    PlyData([PlyElement.describe(as_records(columns), "vertex")]).write(str(path))


@pytest.fixture
def scannet(tmp_path):
    for split, scene in {"train": "scene0000_00", "val": "scene0011_00"}.items():
        stem, colours = tmp_path / "scans" / scene / scene, np.array([90, 200], "u1")
        mesh = dict.fromkeys(("red", "green", "blue", "alpha"), colours)
        write_scene(stem.with_name(f"{scene}_vh_clean_2.ply"), **mesh)
        labels = np.array([2, 1], "u2")
        write_scene(stem.with_name(f"{scene}_vh_clean_2.labels.ply"), **mesh, label=labels)
        (tmp_path / f"scannetv2_{split}.txt").write_text(f"{scene}\n")
    return tmp_path


def names_in(dataset, split):
    (sample,) = dataset.split(split)
    ids = np.concatenate([part.labels for part in dataset.parts(sample)])
    return sample.name, {dataset.classes.names[id] for id in np.unique(ids) if id}


def test_scannet_is_read_as_published(scannet):
    dataset = open_cloud_dataset(scannet)
    assert names_in(dataset, "val") == ("scene0011_00", {"floor", "wall"})
    assert set(next(dataset.parts(dataset.split("train")[0])).colours.ravel()) == {90, 200}
    shutil.rmtree(scannet / "scans/scene0011_00")
    with pytest.raises(InputError, match="does not exist"):
        dataset.split("val")


def test_paris_lille_sets_the_papers_scene_aside(tmp_path):
    for name, ids in {"Lille1_1": [1, 2], "Lille1_2": [0, 8]}.items():
        write_scene(tmp_path / f"training_10_classes/{name}.ply", **{"class": np.array(ids, "i4")})
    dataset = open_cloud_dataset(tmp_path)
    assert names_in(dataset, "train") == ("Lille1_1", {"ground", "building"})
    assert names_in(dataset, "val") == ("Lille1_2", {"car"})


def test_semantic_kitti_drops_instances_and_joins_moving_classes(tmp_path):
    for folder in ("velodyne", "labels"):
        (tmp_path / "sequences/08" / folder).mkdir(parents=True)
    np.ones((4, 4), "<f4").tofile(tmp_path / "sequences/08/velodyne/000000.bin")
    labels = tmp_path / "sequences/08/labels/000000.label"
    np.array([252 | 7 << 16, 60, 1, 10], "<u4").tofile(labels)
    dataset = open_cloud_dataset(tmp_path)
    assert names_in(dataset, "val") == ("08_000000", {"car", "road"})
    labels.write_bytes(labels.read_bytes()[:8])
    with pytest.raises(InputError, match="one label for each point"):
        names_in(dataset, "val")


def test_frames_are_levelled_by_their_own_surfaces(room_dataset):
    dataset = open_cloud_dataset(room_dataset)
    (cloud,) = dataset.parts(dataset.split("all")[0])
    floor = cloud.points[cloud.labels == 2, 2]
    assert floor.std() < 0.04 and floor.mean() < -0.8


@pytest.mark.parametrize("name", [path.stem for path in sorted(RECIPES.glob("sphere*"))])
def test_each_recipe_trains_and_a_killed_run_resumes_to_the_same_weights(
    name, scannet, monkeypatch
):
    recipe = CloudRecipe(**merged(read_recipe(name).model_dump(), TINY | {"epochs": 2}))
    dataset = open_cloud_dataset(scannet)

    def digest_in(folder):
        run.train(dataset, dataset.split("train"), recipe, scannet / folder, "cpu")
        return read_cloud_model(str(scannet / folder / "model.safetensors")).digest

    monkeypatch.setattr(run, "plot_curves", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        digest_in("killed")
    epochs = []
    monkeypatch.setattr(run, "plot_curves", lambda _, history: epochs.append(len(history)))
    resumed = digest_in("killed")
    assert epochs == [2]  # starting again from epoch 1 would give the same weights too
    assert resumed == digest_in("whole")


def test_the_commands_train_and_score(scannet, monkeypatch):
    recipe = {"extends": "sphere_indoor", "epochs": 12, "learning_rate": 0.03, "joined": 0} | TINY
    (scannet / "recipe.yaml").write_text(json.dumps(recipe))
    monkeypatch.setattr(run, "plot_curves", lambda *_: None)
    in_process("train", scannet, "--recipe", scannet / "recipe.yaml", "--out", out := scannet / "a")
    in_process(
        "eval", scannet, "--model", out / "model.safetensors", "--split", "val", "--out", out
    )
    assert json.loads((out / "report.json").read_text())["clouds"]["classes"]["40"]["mean_iou"] > 80
