import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import pvmap
from torch.utils._python_dispatch import TorchDispatchMode

from pvmap.geometry.up import SURE, Up
from pvmap.networks.image_up.upright_view import UprightView
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.backbone_weights import find_backbone
from pvmap.networks.pixel_voxel.inputs import image_input, point_input
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.networks.pixel_voxel.torch_runtime import WholeNetwork
from pvmap.networks.room_probe import RoomProbe
from pvmap.semantics.room_kinds import ROOM_KINDS
from pvmap.settings import SegmenterSettings


@pytest.fixture(scope="module")
def model():
    return read_model("default")


@pytest.fixture
def in_torch(model, room_views):
    frame, config = room_views[0].frame, model.card.architecture
    inputs = image_input(frame, config.trunk), point_input(frame, config.point_grid)
    return WholeNetwork(model, find_backbone(config.trunk)), [torch.tensor(x[None]) for x in inputs]


def assert_alike(segmentation, network, inputs):
    reference, features = (output[0].numpy() for output in network(*inputs))
    probe = RoomProbe.for_backbone(find_backbone(read_model("default").card.architecture.trunk))
    np.testing.assert_allclose(segmentation.room_kinds, probe.probabilities(features), atol=0.1)
    probabilities = segmentation.probabilities
    assert np.mean(probabilities.argmax(-1) == reference.argmax(-1)) > 0.97
    assert np.abs(probabilities - reference).sum(-1).mean() < 0.06


def test_the_room_is_recognised(segmenter, room_views):
    view = room_views[0]
    labels, _ = segmenter.segment(view.frame).label_image()
    for name, id in {"wall": 1, "floor": 2, "bed": 4, "picture": 11}.items():
        assert np.mean(labels[view.labels == id] == id) > 0.7, name


def test_a_bedroom_is_recognised_even_upside_down(segmenter, room_views):
    view = room_views[0]
    kinds = segmenter.segment(view.frame).room_kinds
    assert ROOM_KINDS[kinds.argmax()] == "bedroom"
    assert kinds.dtype == np.float32 and kinds.sum() == pytest.approx(1)
    turned = UprightView(replace(view.frame, up=Up(view.pose[2, :3], SURE)), 180).frame
    np.testing.assert_allclose(segmenter.room_kinds(turned), kinds, atol=0.02)


def test_a_backbone_without_a_room_probe_still_labels(model, room_views, monkeypatch, tmp_path):
    monkeypatch.setattr("pvmap.networks.room_probe.MODELS", tmp_path)
    assert Segmenter(model).segment(room_views[0].frame).room_kinds is None


def test_a_wide_picture_with_small_depth_is_labelled_in_place(segmenter, room_views):
    view = room_views[0]
    camera = replace(view.frame.camera, height=180, cy=view.frame.camera.cy - 30)
    wide = replace(
        view.frame, rgb=view.frame.rgb[30:210], depth=view.frame.depth[30:210:2, ::2], camera=camera
    )
    labels, _ = segmenter.segment(wide).label_image()
    assert np.mean(labels == view.labels[30:210]) > 0.8


def test_the_8_bit_graph_agrees_with_torch(segmenter, in_torch, room_views):
    assert_alike(segmenter.segment(room_views[0].frame), *in_torch)


def test_the_backbone_gives_what_the_librarys_own_forward_does(in_torch):
    network, (image, _) = in_torch
    backbone = network.backbone
    theirs = backbone.body.model((image.permute(0, 3, 1, 2) - backbone.mean) / backbone.std)
    ours = backbone(image)[-1].flatten(1, 2)
    assert torch.allclose(ours, theirs.last_hidden_state[:, 1:], atol=0.01)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_the_cpu(model, in_torch, room_views):
    on_gpu = Segmenter(model, SegmenterSettings(device="cuda"))
    on_gpu.segment(room_views[9].frame)  # the capture; the next frame is a replay
    assert_alike(on_gpu.segment(room_views[0].frame), *in_torch)


def test_the_network_never_turns_to_the_host_which_a_cuda_graph_forbids(in_torch):
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            assert all(arg.is_meta for arg in args if isinstance(arg, torch.Tensor)), function
            return function(*args, **(kwargs or {}))

    network, inputs = in_torch
    network, inputs = network.to("meta"), [tensor.to("meta") for tensor in inputs]
    with Watch():  # reading a value of a meta tensor raises by itself
        assert network(*inputs)[0].shape[-1] == 40


def test_an_offline_robot_needs_the_backbone_as_a_folder(model, room_dataset, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    out = tmp_path / "out"
    command = ["segment", room_dataset, "--split", "all", "--out", out, "--device", "cpu"]
    assert "--trunk" in pvmap(*command, env=offline, succeeds=False).stderr
    shutil.copytree(find_backbone(model.card.architecture.trunk).folder, tmp_path / "backbone")
    pvmap(*command, "--trunk", tmp_path / "backbone", env=offline)
    assert len(list(out.glob("*.png"))) == 12
