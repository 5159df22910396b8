import numpy as np
import pytest
import torch

from pvmap.networks.pixel_voxel.fusion import SoftmaxFusion
from pvmap.networks.pixel_voxel.upsampling import GuidedUpsampling
from pvmap.networks.voxelnet import VoxelNet


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def randomised(module):
    for weight in module.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    return module.requires_grad_(False).eval()


@pytest.mark.parametrize("modalities", [2, 3, 5])
@pytest.mark.parametrize("per_class", [False, True])
def test_fusion_follows_equations_6_to_8(modalities, per_class):
    fusion = randomised(SoftmaxFusion(modalities, 4, per_class))
    scores = torch.randn(modalities, 4)
    fused = fusion.correlate.weight.numpy() @ scores.numpy().ravel() + fusion.correlate.bias.numpy()
    weights = np.exp(fused).reshape(modalities, 4)
    weights /= weights.sum(axis=0) if per_class else weights.sum()
    expected = (scores.numpy() * weights).sum(axis=0) / weights.mean()
    result = fusion([row.view(1, 1, 1, 4) for row in scores])
    np.testing.assert_allclose(result.ravel(), expected, rtol=1e-4)


@pytest.mark.parametrize("per_class", [False, True])
def test_an_untrained_fusion_is_the_plain_sum(per_class):
    maps = list(torch.randn(3, 2, 5, 5, 4))
    torch.testing.assert_close(SoftmaxFusion(3, 4, per_class)(maps), sum(maps))


def test_voxelnet_does_not_depend_on_the_order_of_points():
    net, cloud = randomised(VoxelNet(6, 8, 4)), torch.randn(1, 4, 4, 6)
    order = torch.randperm(16)
    shuffled = net(cloud.flatten(1, 2)[:, order].view_as(cloud))[0]
    torch.testing.assert_close(shuffled.flatten(1, 2), net(cloud)[0].flatten(1, 2)[:, order])


def test_one_point_reaches_the_others_through_the_global_feature():
    net, cloud = randomised(VoxelNet(6, 32, 4)), torch.randn(1, 4, 4, 6)
    before = net(cloud)[0]
    cloud[0, 0, 0] = 30
    assert not torch.allclose(net(cloud)[0][0, 3, 3], before[0, 3, 3])


@torch.no_grad()
def test_upsampling_puts_the_boundary_where_the_guide_has_it():
    upsampling = GuidedUpsampling(1)
    upsampling.embed.weight.fill_(3)
    guide = (torch.arange(8) >= 3).float().expand(1, 4, 8)[..., None]  # an edge inside a cell
    scores = torch.tensor([0, 0.5, 1, 1]).expand(1, 2, 4)[..., None]
    torch.testing.assert_close(upsampling(scores, guide), guide, atol=1e-3, rtol=0)
