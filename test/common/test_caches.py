"""A cache is made anew when it is damaged or out of date, and is never fatal."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

import pvmap
from pvmap.networks import onnx_sessions
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel import backbone_weights
from pvmap.networks.pixel_voxel.segmenter import Segmenter

CONFIDENCE = """
import numpy as np
from pvmap.mapping.voxels import chunk
from pvmap.mapping import refinement
voxels, costs = np.zeros(1, chunk.VOXEL), np.zeros((1, 2), np.uint16)
refinement._add(voxels, costs, np.zeros(1, int), np.array([[0, 20]], np.uint8), 1.0)
print(voxels["confidence"][0], len(refinement._add.stats.cache_hits))
"""


def cut_in_half(files):
    assert files
    for file in files:
        os.truncate(file, file.stat().st_size // 2)


def test_kernels_outlive_a_truncated_cache_and_follow_the_files_that_they_inline(tmp_path):
    shutil.copytree(Path(pvmap.__file__).parent, tmp_path / "pvmap", symlinks=True)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def confidence_and_hits():
        command = [sys.executable, "-c", CONFIDENCE]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    right, _ = confidence_and_hits()
    for suffix in ("nbc", "nbi"):
        cut_in_half(list(tmp_path.glob(f"cache/*/*.{suffix}")))
        assert confidence_and_hits() == [right, "0"]
    assert confidence_and_hits() == [right, "1"]
    for file in tmp_path.glob("cache/*/*.nbc"):
        file.write_bytes((content := file.read_bytes())[:2000] + bytes(500) + content[2500:])
    assert confidence_and_hits() == [right, "0"]
    source = (bayes := tmp_path / "pvmap/mapping/voxels/bayes.py").read_text()
    bayes.write_text(source.replace("\n\n\n@", "\nVIEW_UNITS = 8\n\n\n@", 1))
    assert confidence_and_hits()[0] != right


@pytest.mark.parametrize("fault", ["truncated", "cannot be written"])
def test_a_graph_is_exported_anew(segmenter, room_views, tmp_path, monkeypatch, fault):
    model, frame = read_model("default"), room_views[0].frame
    graphs = shutil.copytree(onnx_sessions.GRAPHS, tmp_path / "graphs")
    monkeypatch.setattr(onnx_sessions, "GRAPHS", graphs)
    size = (head := graphs / f"head-{model.digest[:16]}.onnx").stat().st_size
    if fault == "truncated":
        cut_in_half([head])
    else:
        head.unlink()
        head.mkdir()  # even root cannot put a file in its place
    np.testing.assert_allclose(
        Segmenter(model).segment(frame).probabilities,
        segmenter.segment(frame).probabilities,
        atol=1e-4,
    )
    assert head.is_dir() or head.stat().st_size > 0.9 * size


@pytest.mark.parametrize("name", backbone_weights.FILES)
def test_a_damaged_download_is_fetched_again(tmp_path, monkeypatch, name):
    spec = read_model("default").card.architecture.trunk
    cached = backbone_weights.find_backbone(spec).folder.parents[1]
    shutil.copytree(cached, tmp_path / cached.name, symlinks=True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    (file,) = tmp_path.glob(f"*/snapshots/*/{name}")
    content = file.read_bytes()
    file.unlink()  # it is a link, which may lead out of the copy
    file.write_bytes(content[: len(content) // 2])
    assert (backbone_weights.find_backbone(spec).folder / name).read_bytes() == content
    assert file.read_bytes() == content
