from dataclasses import replace

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.architecture import BackboneSpec
from pvmap.networks.pixel_voxel.backbone_weights import find_backbone
from pvmap.networks.pixel_voxel.backbones import Backbone
from pvmap.networks.pixel_voxel.torch_runtime import TorchBackbone
from pvmap.semantics.classes import nyu40
from pvmap.settings import SegmenterSettings
from pvmap.training import hardware
from pvmap.training.datasets import open_dataset
from pvmap.training.loss import UNLABELLED, overlap_loss
from pvmap.training.recipe import Recipe
from pvmap.training.run import MODEL, train
from pvmap.training.trunk_tuning import TunedBlocks

STAGE = {"epochs": 1, "learning_rate": 0.01}
TUNING = STAGE | {"trunk_rate": 0.01}


def test_merged_updates_give_the_maps_that_training_saw():
    torch.manual_seed(0)
    pretrained = find_backbone(read_model("fast").card.architecture.trunk)
    image = torch.randint(256, (1, 42, 56, 3), dtype=torch.uint8)
    *maps, tokens = Backbone.of(cached := replace(pretrained, tuned_from=8))(image)
    blocks = TunedBlocks(cached, rank=2, dropout=0.5).eval()
    torch.testing.assert_close(blocks(maps, tokens), maps)
    for factor in blocks.up.values():
        torch.nn.init.normal_(factor, std=0.05)
    tuned = replace(pretrained, updates=blocks.updates())
    merged = Backbone.of(tuned)(image)
    torch.testing.assert_close(merged, blocks(maps, tokens), atol=2e-3, rtol=0)
    assert [torch.equal(a, b) for a, b in zip(maps, merged, strict=True)] == [True] + 3 * [False]
    assert len({pretrained.key, cached.key, tuned.key}) == 3


def test_fine_tuning_keeps_a_tuned_backbone(room_dataset, tiny_backbone, tmp_path, monkeypatch):
    # Exporting two backbones would take half a minute.
    monkeypatch.setattr(hardware, "CpuBackbone", lambda weights, _: TorchBackbone(weights, "cpu"))
    dataset, settings = open_dataset(room_dataset), SegmenterSettings(trunk=str(tiny_backbone))
    trunk = BackboneSpec(taps=(1, 1, 1, 1), image_pixels=84 * 56)

    def run(name, stages, base=None, **fields):
        if not base:
            fields["architecture"] = {"trunk": trunk, "context_width": 8, "point_grid": 16}
        recipe = Recipe(stages=stages, augmentation={"views": 1}, lovasz_weight=1, **fields)
        train(dataset, dataset.split("all")[:4], recipe, tmp_path / name, settings, base)
        return read_model(str(tmp_path / name / MODEL))

    tuned = run("tuned", [STAGE, TUNING])
    assert len(tuned.trunk_updates) == 12
    assert all(factor.any() for factor in tuned.trunk_updates.values())
    fine_tuned = run("fine-tuned", [TUNING], base=tuned)
    np.testing.assert_equal(fine_tuned.trunk_updates, tuned.trunk_updates)


@pytest.mark.parametrize(
    "fields",
    [
        {"stages": [TUNING, STAGE]},
        {"stages": [TUNING], "architecture": {"trunk": {"family": "vgg16"}, "context_taps": 1}},
    ],
)
def test_impossible_tuning_is_refused(fields):
    with pytest.raises(ValidationError, match="trunk_rate"):
        Recipe(**fields)


def test_the_overlap_loss_of_sure_scores_is_the_iou_that_they_lose():
    wall, floor = 0, 1  # each is also a group of its own
    targets = torch.tensor([[[wall, wall], [floor, UNLABELLED]]])
    scores = 50 * torch.eye(40)[torch.tensor([[[wall, floor], [floor, wall]]])]
    assert overlap_loss(scores, targets, nyu40()) == pytest.approx(1.5 * 0.5)
    assert overlap_loss(scores, torch.full_like(targets, UNLABELLED), nyu40()) == 0
