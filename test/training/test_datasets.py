"""The public layouts, written small as their authors' files and toolboxes describe them."""

import shutil

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from pvmap.errors import InputError
from pvmap.io.images import write_image
from pvmap.settings import InputSettings
from pvmap.training.datasets import open_dataset

RNG = np.random.default_rng(0)


def test_nyuv2_as_published(tmp_path):
    rgb, depth = RNG.integers(0, 255, (3, 480, 640, 3), "u1"), RNG.random((3, 480, 640), "f4")
    fine = RNG.integers(0, 895, (3, 480, 640), "u2")
    with h5py.File(tmp_path / "nyu_depth_v2_labeled.mat", "w", userblock_size=512) as file:
        file["images"] = rgb.transpose(0, 3, 2, 1)
        file["rawDepths"], file["labels"] = depth.transpose(0, 2, 1), fine.transpose(0, 2, 1)
    savemat(tmp_path / "splits.mat", {"trainNdxs": [[1], [3]], "testNdxs": [[2], [1]]})
    savemat(tmp_path / "classMapping40.mat", {"mapClass": (np.arange(894) % 40 + 1).astype("u1")})
    dataset = open_dataset(tmp_path)
    assert [sample.name for sample in dataset.split("train")] == ["0001", "0003"]
    sample = dataset.split("test")[0]
    assert np.array_equal(dataset.frame(sample).rgb, rgb[1])
    assert np.array_equal(dataset.frame(sample).depth, depth[1])
    assert np.array_equal(dataset.labels(sample), np.where(fine[1], (fine[1] - 1) % 40 + 1, 0))


def test_sun_rgbd_as_published(tmp_path):
    scenes = ["SUNRGBD/kv2/a", "SUNRGBD/xtion/b", "SUNRGBD/kv1/c", "SUNRGBD/kv1/d"]
    theirs = [f"/n/fs/sun3d/data/{scene}" for scene in scenes]
    meta = np.empty((1, 4), [("rgbpath", "O"), ("depthpath", "O"), ("K", "O")])
    labels, toolbox = RNG.integers(0, 38, (4, 44, 59)), tmp_path / "SUNRGBDtoolbox"
    for index, scene in enumerate(scenes):
        write_image(tmp_path / scene / "image/0.jpg", np.zeros((44, 59, 3), np.uint8))
        write_image(tmp_path / scene / "depth/0.png", np.full((44, 59), (1000 << 3) | 1, np.uint16))
        k = np.array([[50.0 + index, 0, 30], [0, 50, 23], [0, 0, 1]])
        meta[0, index] = f"{theirs[index]}/image/0.jpg", f"{theirs[index]}/depth/0.png", k
    for folder in "Metadata", "traintestSUNRGBD":
        (toolbox / folder).mkdir(parents=True)
    savemat(toolbox / "Metadata/SUNRGBDMeta.mat", {"SUNRGBDMeta": meta})
    splits = {"alltrain": theirs[::2], "alltest": [theirs[1] + "/", theirs[3]]}
    savemat(
        toolbox / "traintestSUNRGBD/allsplit.mat", {k: np.array(v, "O") for k, v in splits.items()}
    )
    with h5py.File(toolbox / "Metadata/SUNRGBD2Dseg.mat", "w") as file:
        stored = [
            [file.create_dataset(f"#refs#/{i}", data=m.T * 1.0).ref] for i, m in enumerate(labels)
        ]
        file.create_dataset("SUNRGBD2Dseg/seglabel", data=stored, dtype=h5py.ref_dtype)

    dataset = open_dataset(tmp_path)
    assert len(dataset.classes) == 37
    assert [sample.name for sample in dataset.split("test")] == ["00002", "00004"]
    sample = dataset.split("test")[0]
    frame = dataset.frame(sample)
    assert (frame.camera.fx, frame.camera.cx, frame.depth[0, 0]) == pytest.approx((51, 29, 9.192))
    assert np.array_equal(dataset.labels(sample), labels[1])


def test_a_folder_counts_its_frames_and_reads_palette_masks(room_dataset, room_views, tmp_path):
    folder = shutil.copytree(room_dataset, tmp_path / "copy")
    mask = Image.fromarray(room_views[0].labels)
    mask.putpalette(RNG.integers(0, 255, 768).tolist())
    mask.save(folder / "labels/0.png")
    dataset = open_dataset(folder)
    samples = dataset.split("all")
    assert [sample.name for sample in samples] == [str(number) for number in range(12)]
    assert np.array_equal(dataset.labels(samples[0]), room_views[0].labels)

    write_image(folder / "labels/1.png", np.full((240, 320), 255, np.uint8))
    with pytest.raises(InputError, match=r"1\.png holds id 255"):
        dataset.labels(samples[1])
    (folder / "train.txt").write_text("3\n../../secret\n")
    with pytest.raises(InputError, match="not in"):
        dataset.split("train")


def test_frames_copied_from_a_tum_recording_are_not_taken_for_millimetres(room_folder, room_views):
    with pytest.raises(InputError, match="--depth-scale"):
        open_dataset(room_folder).split("all")
    dataset = open_dataset(room_folder, InputSettings(depth_scale=5000))
    depth = dataset.frame(dataset.split("all")[0]).depth
    np.testing.assert_allclose(depth, room_views[0].frame.depth, atol=1e-3)
