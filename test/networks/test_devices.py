"""torch is told that it has a GPU, on which its kernels then really fail."""

import logging

import numpy as np
import pytest
import torch

from pvmap.errors import Fault, InputError, diagnose
from pvmap.networks import devices
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.settings import SegmenterSettings

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")


@pytest.fixture
def useless_gpu(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "pvmap")
    monkeypatch.setattr(devices, "_has_cuda_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


@pytest.fixture
def failing_gpu(useless_gpu, monkeypatch):
    def run_out(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.\nSee the documentation.")

    monkeypatch.setattr(devices, "_gpu_fault", lambda _: "")
    monkeypatch.setattr(torch.cuda, "device", run_out)


@pytest.mark.parametrize(
    ("gpu", "cause"),
    [("useless_gpu", "cannot compute on the GPU"), ("failing_gpu", "out of memory")],
)
def test_auto_ends_on_the_cpu_and_says_why(segmenter, room_views, request, caplog, gpu, cause):
    request.getfixturevalue(gpu)
    frame = room_views[0].frame
    found = Segmenter(read_model("default")).segment(frame)
    np.testing.assert_array_equal(found.probabilities, segmenter.segment(frame).probabilities)
    assert "runs on cpu" in caplog.messages[-1] and cause in caplog.messages[-1]


@pytest.mark.parametrize(
    ("device", "cause"), [("cuda", "cannot compute"), ("cuda:9", "sees 1 GPU")]
)
def test_a_gpu_that_was_asked_for_is_refused_at_the_start(useless_gpu, device, cause):
    with pytest.raises(InputError, match=f"'{device}'.*{cause}"):
        Segmenter(read_model("default"), SegmenterSettings(device=device))


def test_its_later_failure_is_the_machines_and_not_the_keyframes(failing_gpu, room_views):
    segmenter = Segmenter(read_model("default"), SegmenterSettings(device="cuda"))
    with pytest.raises(Exception, match="out of memory") as caught:
        segmenter.segment(room_views[0].frame)
    assert diagnose(caught.value)[0] is Fault.MACHINE
