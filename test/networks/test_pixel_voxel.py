from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from transformers import ResNetConfig, ResNetModel

from pvmap.errors import InputError
from pvmap.geometry.camera import Camera
from pvmap.networks.pixel_voxel.architecture import BackboneSpec
from pvmap.networks.pixel_voxel.backbone_weights import find_backbone
from pvmap.networks.pixel_voxel.backbones import Backbone
from pvmap.networks.pixel_voxel.inputs import POINT_CHANNELS, point_input
from pvmap.networks.pixel_voxel.network import PixelVoxelNet
from pvmap.training.recipe import RECIPES, read_recipe

VGG16_CONVOLUTIONS = {0: 64, 2: 64, 5: 128, 7: 128, 10: 256, 12: 256, 14: 256}
VGG16_CONVOLUTIONS |= dict.fromkeys([17, 19, 21, 24, 26, 28], 512)


def save_vgg16(folder):
    weights, inputs = {}, 3
    for index, width in VGG16_CONVOLUTIONS.items():
        weights[f"features.{index}.weight"] = 0.03 * torch.randn(width, inputs, 3, 3)
        weights[f"features.{index}.bias"], inputs = torch.zeros(width), width
    save_file(weights, folder / "model.safetensors")


def save_resnet101(folder):
    ResNetModel(ResNetConfig(depths=[3, 4, 23, 3])).save_pretrained(folder)


@pytest.mark.parametrize(
    ("recipe", "save", "channels"),
    [
        ("paper_vgg16", save_vgg16, [128, 256, 512, 512]),
        ("paper_resnet101", save_resnet101, [256, 512, 1024, 2048]),
    ],
)
@torch.no_grad()
def test_the_papers_networks_have_the_papers_shapes(recipe, save, channels, tmp_path):
    config = read_recipe(recipe).architecture
    save(tmp_path)
    maps = Backbone(config.trunk, tmp_path)(torch.zeros((1, 128, 128, 3), dtype=torch.uint8))
    assert [m.shape[1:] for m in maps] == [(32 >> i, 32 >> i, c) for i, c in enumerate(channels)]
    net = PixelVoxelNet(config, channels, 13).eval()
    assert [stack[0].weight.shape for stack in net.context.layers] == [(512, 512, 5, 5)] * 6
    assert len(net.skips) == len(net.fusions) == 3
    scores = net(maps, torch.randn(1, 128, 128, 16))
    assert [s.shape[1] * s.shape[2] for s in scores] == [1024, 4096, 16384]


@pytest.mark.parametrize(
    "recipe", sorted(p.stem for p in RECIPES.glob("*.yaml") if "sphere" not in p.stem)
)
def test_each_recipe_trains_every_weight_in_its_last_stage(recipe):
    recipe = read_recipe(recipe)
    config, stage = recipe.architecture.model_copy(update={"context_width": 8}), recipe.stages[-1]
    net, maps = PixelVoxelNet(config, [4] * 4, 3), [torch.randn(2, 3, 4, 4)] * 4
    outputs = net(maps, torch.randn(2, 16, 16, 16), stage.scales, stage.branch, stage.fusions)
    outputs[-1].sum().backward()
    assert [name for name, weight in net.named_parameters() if weight.grad is None] == []


def test_each_sampled_point_projects_onto_the_centre_of_its_cell(room_views):
    camera = Camera(320, 240, 260, 250, 150, 125, skew=3, distortion=(0.1, -0.05, 0.002, 0.001, 0))
    cloud = point_input(replace(room_views[0].frame, camera=camera), 32)
    pixels = camera.project(1.5 * cloud[..., 3:6] + (0, 0, 3))
    rows, columns = np.indices((32, 32)) + 0.5
    np.testing.assert_allclose(pixels, np.dstack([10 * columns, 7.5 * rows]) - 0.5, atol=0.01)


def test_heights_and_normals_of_the_floor_come_from_the_frame_alone(room_views):
    view = room_views[0]
    cloud = point_input(view.frame, 80)
    floor = view.labels[1::3, 2::4] == 2
    assert np.median(cloud[floor, 8]) == pytest.approx(-view.pose[2, 3], abs=0.05)
    assert np.median(cloud[floor, 12]) / 2 > 0.95


@pytest.mark.parametrize("valid", [np.s_[:0], np.s_[5, 5], np.s_[:, :160]])
def test_missing_depth_gives_finite_input(room_views, valid):
    depth = np.zeros((240, 320), np.float32)
    depth[valid] = 2
    cloud = point_input(replace(room_views[0].frame, depth=depth), 64)
    assert cloud.shape == (64, 64, POINT_CHANNELS["surface"])
    assert np.isfinite(cloud).all()


@pytest.mark.parametrize("size", [(640, 480), (960, 540), (480, 640), (1920, 1080)])
def test_pictures_are_not_stretched(size):
    width, height = BackboneSpec().image_size(*size)
    assert width / height == pytest.approx(size[0] / size[1], rel=0.03)
    assert width * height == pytest.approx(BackboneSpec().image_pixels, rel=0.1)


def test_a_folder_with_another_network_is_not_used_with_random_weights(tiny_backbone):
    with pytest.raises(InputError, match="VGG-16"):
        Backbone(BackboneSpec(family="vgg16"), tiny_backbone)
    with pytest.raises(InputError, match="is not the facebook/dinov2-small"):
        find_backbone(BackboneSpec(sha256="0" * 64), str(tiny_backbone))
