"""SUN RGB-D as published: SUNRGBD.zip and SUNRGBDtoolbox.zip, unpacked into one folder."""

from pathlib import Path, PurePosixPath

import numpy as np

from pvmap.geometry.camera import Camera
from pvmap.geometry.frame import Frame, depth_in_metres
from pvmap.io.images import read_colour, read_image
from pvmap.semantics.classes import SUN_RGBD_CLASSES, ClassTable, nyu40
from pvmap.training.datasets.dataset import Sample
from pvmap.training.datasets.matlab import check_split, open_large, read_variable

TOOLBOX = "SUNRGBDtoolbox"
AUTHORS_ROOT = "/n/fs/sun3d/data"  # where the toolbox's paths begin


class SunRgbd:
    """The frames of SUN RGB-D with its 37 classes. Each frame has its own calibration."""

    camera = Camera(640, 480, 520, 520, 320, 240)  # about the middle of its four sensors

    def __init__(self, folder: Path) -> None:
        self.classes = ClassTable(classes=nyu40().classes[:SUN_RGBD_CLASSES])
        self._folder, metadata = folder, folder / TOOLBOX / "Metadata"
        self._frames = read_variable(metadata / "SUNRGBDMeta.mat", "SUNRGBDMeta")
        self._labels = open_large(metadata / "SUNRGBD2Dseg.mat")

    def split(self, name: str) -> list[Sample]:
        check_split(name)
        samples = [
            Sample(f"{number:05d}", (self._local(meta["rgbpath"]), self._local(meta["depthpath"])))
            for number, meta in enumerate(self._frames, start=1)
        ]
        if name == "all":
            return samples
        splits = self._folder / TOOLBOX / "traintestSUNRGBD" / "allsplit.mat"
        scenes = set(map(self._local, read_variable(splits, f"all{name}")))
        return [sample for sample in samples if sample.files[0].parents[1] in scenes]

    def frame(self, sample: Sample) -> Frame:
        rgb, rotated = read_colour(sample.files[0]), read_image(sample.files[1])
        millimetres = (rotated >> 3) | (rotated << 13)  # as the toolbox's read3dPoints.m
        (fx, _, cx), (_, fy, cy), _ = self._frames[int(sample.name) - 1]["K"].tolist()
        camera = Camera(rgb.shape[1], rgb.shape[0], fx, fy, cx - 1, cy - 1)  # MATLAB counts from 1
        return Frame(0, rgb, depth_in_metres(millimetres, sample.units_per_metre), camera)

    def labels(self, sample: Sample) -> np.ndarray:
        reference = self._labels["SUNRGBD2Dseg/seglabel"][int(sample.name) - 1, 0]
        return np.ascontiguousarray(self._labels[reference][:].T, np.uint8)

    def _local(self, path: str) -> Path:
        return self._folder / PurePosixPath(path).relative_to(AUTHORS_ROOT)
