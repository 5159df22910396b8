"""The spherical network against its paper."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist, pdist

from pvmap.errors import InputError
from pvmap.geometry.cloud import Cloud
from pvmap.networks.model_file import CloudCard, Model
from pvmap.networks.spherical import cubes
from pvmap.networks.spherical.architecture import CloudArchitecture
from pvmap.networks.spherical.convolution import Bags, Balls, SphericalConvolution, interpolate
from pvmap.networks.spherical.kernels import cubic_kernel, sphere_kernel
from pvmap.networks.spherical.labeller import CloudLabeller
from pvmap.networks.spherical.neighbours import ball_query, members
from pvmap.networks.spherical.sampling import farthest_points
from pvmap.networks.spherical.unet import network_for
from pvmap.semantics.classes import nyu40

R = 0.3
CPU = torch.device("cpu")


def scattered(count, seed=0):
    return np.random.default_rng(seed).random((count, 3), np.float32)


def bags_of(points, centres, offsets):
    bags = Bags.of(members(points, centres, offsets, R), len(centres) * len(offsets), CPU)
    return bags._replace(weights=bags.weights.double())


def balls_of(points):
    bags = Bags.of(ball_query(points, R, 64), len(points), CPU)
    return Balls(bags, torch.from_numpy(points).double() / R)


def convolution():
    torch.manual_seed(0)
    return SphericalConvolution(4, 5, 15, has_density=True).double().eval()


def untrained(**config):
    torch.manual_seed(0)
    config = CloudArchitecture(encoder=(8,) * 5, decoder=(8,) * 5, head=8, **config)
    weights = {name: w.numpy() for name, w in network_for(config, 40).state_dict().items()}
    return CloudLabeller(Model(CloudCard(architecture=config, classes=nyu40()), weights))


@pytest.mark.parametrize(
    ("size", "layers"), [(1, [1, 3, 7, 3, 1]), (2, [1, 3, 7, 12, 19, 12, 7, 3, 1])]
)
def test_the_kernel_is_close_packed_in_layers(size, layers):
    cells = sphere_kernel(size)
    heights, counts = np.unique(cells[:, 2].round(9), return_counts=True)
    assert counts.tolist() == layers
    np.testing.assert_allclose(np.diff(heights), 4 / 3)
    np.testing.assert_allclose(cells.mean(axis=0), 0, atol=1e-12)
    nearest_three = np.sort(cdist(cells, cells), axis=1)[:, 1:4]
    np.testing.assert_allclose(nearest_three * np.sqrt(6) / 4, 1)  # equation 2


def test_four_cells_meet_in_the_centre_of_their_tetrahedron_and_eight_in_their_cube():
    top = sphere_kernel()[-4:]
    np.testing.assert_allclose(pdist(top), 4 / np.sqrt(6))
    np.testing.assert_allclose(np.linalg.norm(top - top.mean(axis=0), axis=1), 1)
    cells = cubic_kernel()
    assert len(cells) == 27
    corner = cells[(cells >= 0).all(axis=1)]
    np.testing.assert_allclose(np.linalg.norm(corner - corner.mean(axis=0), axis=1), np.ones(8))


@pytest.mark.parametrize(("kernel", "millions"), [("sphere", 9.06), ("cubic", 15.34)])
def test_the_full_network_has_about_the_papers_parameters(kernel, millions):
    net = network_for(CloudArchitecture(kernel=kernel), 20)
    assert sum(w.numel() for w in net.parameters()) == pytest.approx(1e6 * millions, rel=0.025)


def test_each_sampled_point_is_the_farthest_from_those_before_it():
    picks, spacings = farthest_points(points := scattered(900), 0.1)
    nearest = np.minimum.accumulate(cdist(points[picks], points))
    np.testing.assert_allclose(spacings[1:], nearest.max(axis=1)[:-1], rtol=1e-5)
    np.testing.assert_allclose(spacings[1:], nearest[:-1, picks[1:]].diagonal(), rtol=1e-5)
    assert nearest[-1].max() < 0.1 <= spacings.min()


@pytest.mark.parametrize(("inputs", "outputs"), [(60, 9), (9, 60), (900, 4)])
def test_the_convolution_agrees_with_the_equations_as_printed(inputs, outputs):
    points, centres, layer = scattered(inputs), scattered(outputs, 1), convolution()
    x, f, net = torch.from_numpy(points).double(), torch.randn(inputs, 4).double(), layer.density
    one_by_one = torch.cat([net.from_offset.weight, net.from_feature.weight], dim=1)
    density = []
    for at in x:  # equation 4
        distances = (x - at).norm(dim=1)
        ball = distances.argsort()[: min(int((distances <= R).sum()), 64)]
        joined = torch.cat([(x[ball] - at) / R, f[ball]], dim=1)
        pooled = (joined @ one_by_one.T + net.from_feature.bias).relu().amax(dim=0)
        density.append(net.judge(pooled).sigmoid())
    sums = torch.zeros(outputs, 5).double()
    for j, centre in enumerate(centres):  # equations 5 and 1
        for offset, weight in zip(R * sphere_kernel(), layer.weight.view(15, 4, 5), strict=True):
            distances = (x - torch.from_numpy(centre + offset)).norm(dim=1)
            if (inside := distances <= R).any():
                w = 1 / (distances**2 * torch.cat(density))[inside]
                sums[j] += w @ f[inside] / w.sum() @ weight
    ours = layer(f, bags_of(points, centres, sphere_kernel()), balls_of(points))
    torch.testing.assert_close(ours, layer.norm(sums).relu(), atol=1e-5, rtol=1e-4)
    assert ours.any()


@pytest.mark.parametrize(("inputs", "outputs"), [(20, 4), (10, 14)])
def test_gradients_agree_with_finite_differences(inputs, outputs):
    points, layer = 0.6 * scattered(inputs), convolution()
    around = bags_of(points, 0.6 * scattered(outputs, 1), sphere_kernel()), balls_of(points)
    names, weights = zip(*layer.named_parameters(), strict=True)

    def run(features, *weights):
        named = dict(zip(names, weights, strict=True))
        return torch.func.functional_call(layer, named, (features, *around))

    features = torch.randn(inputs, 4).double().requires_grad_()
    assert torch.autograd.gradcheck(run, (features, *weights), fast_mode=True)
    run(features, *weights).sum().backward()
    assert all(weight.grad.any() for weight in weights)


def test_a_doubled_point_of_twice_the_density_counts_once():
    """Equations 6 to 10."""
    points, features, cell = 0.15 * scattered(5), torch.randn(5, 3).double(), np.zeros((1, 3))
    ideal = interpolate(features, bags_of(points, cell, cell))
    doubled = features[[0, *range(5)]], bags_of(points[[0, *range(5)]], cell, cell)
    assert not torch.allclose(interpolate(*doubled), ideal, atol=1e-3)
    density = torch.tensor([0.8, 0.8, 0.4, 0.4, 0.4, 0.4]).double()
    torch.testing.assert_close(interpolate(*doubled, density), ideal)


def test_points_a_radius_apart_need_no_search_for_their_density():
    points, density = scattered(200), convolution().density
    points = points[farthest_points(points, R)[0]]
    features = torch.randn(len(points), 4).double()
    torch.testing.assert_close(density(features, None), density(features, balls_of(points)))


def test_an_empty_cell_is_zero_and_points_at_its_centre_share_it():
    points, centres = (
        np.array([[0, 0, 0], [0, 0, 0], [0.2, 0, 0]]),
        np.array([[0, 0, 0], [9, 0, 0]]),
    )
    features = torch.tensor([[1.0], [3.0], [50.0]]).double().requires_grad_()
    cells = interpolate(features, bags_of(points, centres, np.zeros((1, 3))))
    assert cells[:, 0].tolist() == pytest.approx([2, 0], abs=0.01)
    cells.sum().backward()
    assert features.grad.isfinite().all()


def test_the_order_of_the_points_does_not_matter():
    points, centres, layer = scattered(300), scattered(20, 1), convolution()
    features, order = torch.randn(300, 4).double(), np.random.default_rng(0).permutation(300)
    outputs = (
        layer(
            features[rows], bags_of(points[rows], centres, sphere_kernel()), balls_of(points[rows])
        )
        for rows in (np.arange(300), order)
    )
    torch.testing.assert_close(*outputs)
    labeller, colours = untrained(), (255 * scattered(300, 2)).astype(np.uint8)
    straight = labeller.label([Cloud(points, colours)]).at(points)
    mixed = labeller.label([Cloud(points[rows], colours[rows]) for rows in np.split(order, 3)])
    np.testing.assert_array_equal(mixed.at(points), straight)


@pytest.mark.parametrize(
    "config", [{}, {"kernel": "cubic"}, {"kernel_size": 2}, {"kernel": "none"}]
)
def test_overlapping_windows_and_tiles_label_every_point(config, monkeypatch):
    monkeypatch.setattr(cubes, "TILE_CUBES", 400)
    points = scattered(700) * (9, 1, 0.1)
    points[4], points[5], points[6] = 1e30, np.nan, (500, 0, 0)
    top_k = untrained(block_points=256, **config).label([Cloud(points)]).at(points)
    assert np.flatnonzero(top_k.best()[1] == 0).tolist() == [4, 5]
    assert np.flatnonzero(top_k.best()[0] == 0).tolist() == [4, 5]


@pytest.mark.parametrize("points", [np.ones((1, 3)), np.ones((50, 3)), np.eye(3)])
def test_a_cloud_may_be_as_small_as_it_likes(points):
    assert untrained().label([Cloud(points)]).at(points).best()[0].all()


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (np.full((4, 3), np.inf), "no finite"),
        (1e6 * np.eye(3), "spans over"),
        (1000 * scattered(2000), "m apart"),
    ],
)
def test_an_impossible_cloud_is_refused(points, cause):
    with pytest.raises(InputError, match=cause):
        untrained().label([Cloud(points)])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_gpu_gives_the_cpus_answer():
    labeller, points = untrained(), scattered(3000)
    assert next(labeller._net.parameters()).is_cuda  # `auto` may have fallen back to the CPU
    on_gpu = labeller.label([Cloud(points)]).at(points).best()[1]
    labeller._net.cpu()
    np.testing.assert_allclose(
        labeller.label([Cloud(points)]).at(points).best()[1], on_gpu, atol=0.01
    )
