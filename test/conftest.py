import os
import tempfile
from pathlib import Path

import pytest

# Set before pvmap or ROS is imported. A cache of their own makes the tests a first start.
_cache = tempfile.TemporaryDirectory(prefix="pvmap-test-")
os.environ.setdefault("PVMAP_CACHE", _cache.name)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
_is_second_worker = os.environ.get("PYTEST_XDIST_WORKER") == "gw1"  # each has a range of domains
os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 25 + 50 * _is_second_worker)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("PVMAP_DATA", ""))
    if not (folder / "redkitchen").is_dir():
        pytest.skip("needs real recordings: set PVMAP_DATA (see docs/development.md)")
    return folder.resolve()


@pytest.fixture(scope="session")
def room():
    from pvmap.simulation.demo_room import DemoRoom

    return DemoRoom()


@pytest.fixture(scope="session")
def room_views(room):
    """A stretch of the walk that passes the bed, the window and the table."""
    return [room.view(index) for index in range(0, 48, 2)]


@pytest.fixture(scope="session")
def room_folder(room_views, tmp_path_factory):
    from support import write_recording

    return write_recording(tmp_path_factory.mktemp("room"), room_views)


@pytest.fixture(scope="session")
def room_dataset(room_views, tmp_path_factory):
    from support import write_dataset

    return write_dataset(tmp_path_factory.mktemp("dataset"), room_views[::2])


@pytest.fixture(scope="session")
def segmenter():
    from pvmap.networks.model_file import read_model
    from pvmap.networks.pixel_voxel.segmenter import Segmenter

    return Segmenter(read_model("default"))


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """A real DINOv2 with random weights, small enough to train on in seconds."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
    folder = tmp_path_factory.mktemp("trunk")
    Dinov2Model(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    from ros.workspace import Workspace

    return Workspace(tmp_path_factory.mktemp("workspace"))
