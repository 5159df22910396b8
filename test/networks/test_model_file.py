from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file

from pvmap.common.paths import MODELS
from pvmap.errors import InputError
from pvmap.networks import model_file
from pvmap.networks.model_file import read_cloud_model, read_model, write_model
from pvmap.networks.pixel_voxel.network import PixelVoxelNet
from pvmap.semantics.classes import nyu40

SHIPPED = [MODELS / f"{name}.safetensors" for name in ("accurate", "default", "fast")]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_models_are_small_whole_and_trained_at_every_scale(path):
    model = read_model(path.stem)
    assert path.stat().st_size < 15e6
    assert model.card.classes == nyu40()
    assert len(model.card.architecture.trunk.sha256) == 64
    assert all(weight.any() for weight in PixelVoxelNet.trained(model).parameters())


def test_the_shipped_cloud_model_is_small_and_is_not_taken_for_the_other_kind():
    assert (MODELS / "sphere.safetensors").stat().st_size < 10e6
    assert read_cloud_model("sphere").card.classes == nyu40()
    with pytest.raises(InputError, match="labels point clouds"):
        read_model("sphere")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data.replace(b"chair", b"stool"),
        lambda data: b"",
    ],
)
def test_a_damaged_model_is_refused_by_name(tmp_path, damage):
    (tmp_path / "mine.safetensors").write_bytes(damage(SHIPPED[0].read_bytes()))
    with pytest.raises(InputError, match=r"mine\.safetensors is damaged"):
        read_model(str(tmp_path / "mine.safetensors"))


def test_another_programs_weights_are_refused(tmp_path):
    save_file({"weight": np.zeros(3)}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match="pvmap train"):
        read_model(str(tmp_path / "other.safetensors"))


def test_a_file_of_format_1_is_read_whole(tmp_path, monkeypatch):
    model = replace(read_model("default"), trunk_updates={})
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT", 1)
        write_model(tmp_path / "old.safetensors", model)
    old = read_model(str(tmp_path / "old.safetensors"))
    assert (old.card, old.trunk_updates) == (model.card, {})
    np.testing.assert_equal(old.weights, model.weights)


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    model = read_model("default")
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT", 99)
        write_model(tmp_path / "new.safetensors", model)
    with pytest.raises(InputError, match="format 99"):
        read_model(str(tmp_path / "new.safetensors"))


def test_an_unknown_name_lists_the_shipped_models():
    with pytest.raises(InputError, match=r"one of: .*default"):
        read_model("defualt")
