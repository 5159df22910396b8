"""Labelled clouds on disk, with one reader for each layout."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from pvmap.common.paths import CONFIG
from pvmap.common.text_files import read_lines
from pvmap.errors import InputError
from pvmap.geometry.cloud import Cloud
from pvmap.geometry.frame import Frame
from pvmap.geometry.surface import levelling_rotation, surface_normals, up_direction
from pvmap.io.clouds.files import cloud_parts
from pvmap.semantics.classes import ClassTable, nyu40, read_class_rows, read_class_table
from pvmap.settings import InputSettings
from pvmap.training.datasets import Dataset, Sample, open_dataset

SEMANTIC_KITTI = CONFIG / "classes" / "semantic_kitti.csv"
PARIS_LILLE = CONFIG / "classes" / "paris_lille.csv"


class CloudDataset(Protocol):
    """The interface of a data set of labelled point clouds."""

    @property
    def classes(self) -> ClassTable: ...

    def split(self, name: str) -> list[Sample]: ...

    def parts(self, sample: Sample) -> Iterator[Cloud]:
        """Yields a sample's cloud in parts, with labels and with z up."""


def open_cloud_dataset(folder: Path, settings: InputSettings | None = None) -> CloudDataset:
    """Recognises ScanNet, Paris-Lille-3D or SemanticKITTI, or else opens RGB-D frames as clouds."""
    if (folder / "scans").is_dir():
        return ScanNet(folder)
    if (folder / "training_10_classes").is_dir():
        return ParisLille(folder)
    for sequences in (folder, folder / "sequences", folder / "dataset/sequences"):
        if any(sequences.glob("*/velodyne")):
            return SemanticKitti(sequences)
    return LevelledFrames(open_dataset(folder, settings))


class LevelledFrames:
    """An RGB-D data set as clouds, with each frame rotated upright by its surface normals."""

    def __init__(self, frames: Dataset) -> None:
        self._frames, self.classes = frames, frames.classes

    def split(self, name: str) -> list[Sample]:
        return self._frames.split(name)

    def parts(self, sample: Sample) -> Iterator[Cloud]:
        frame = self._frames.frame(sample)
        size, seen = frame.depth.shape[::-1], frame.depth > 0
        labels = cv2.resize(self._frames.labels(sample), size, interpolation=cv2.INTER_NEAREST)
        yield Cloud(frame.points[seen] @ levelling_of(frame).T, frame.colours[seen], labels[seen])


def levelling_of(frame: Frame) -> np.ndarray:
    """Returns the rotation that puts z up, estimated from a frame's surface normals."""
    step = max(frame.depth.shape[1] // 160, 1)
    normals = surface_normals(np.ascontiguousarray(frame.points[::step, ::step]))
    return levelling_rotation(up_direction(cv2.GaussianBlur(normals, (0, 0), 0.8)[::4, ::4]))


class ScanNet:
    """ScanNet's mesh vertices with their NYU-40 labels, in the benchmark's splits."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.classes = folder, nyu40()

    def split(self, name: str) -> list[Sample]:
        listing = self._folder / f"scannetv2_{'val' if name == 'test' else name}.txt"
        scenes = (self._folder / "scans" / scene / scene for _, scene in read_lines(listing))
        ends = ("_vh_clean_2.ply", "_vh_clean_2.labels.ply")
        samples = [Sample(s.name, tuple(Path(f"{s}{end}") for end in ends)) for s in scenes]
        return _existing(samples, name)

    def parts(self, sample: Sample) -> Iterator[Cloud]:
        mesh, labelled = cloud_parts(sample.files[0]), cloud_parts(sample.files[1], "label")
        for part, truth in zip(mesh, labelled, strict=False):
            yield _labelled(part, truth.labels, self.classes, sample)


class ParisLille:
    """Paris-Lille-3D. As in Wang et al., Lille1_2 is held out: the test scenes have no labels."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.classes = folder, read_class_table(PARIS_LILLE)

    def split(self, name: str) -> list[Sample]:
        scenes = sorted(self._folder.glob("training_10_classes/*.ply"))
        samples = [Sample(s.stem, (s,)) for s in scenes if _is_in(name, s.stem == "Lille1_2")]
        return _existing(samples, name)

    def parts(self, sample: Sample) -> Iterator[Cloud]:
        for part in cloud_parts(sample.files[0], "class"):
            yield _labelled(part, part.labels, self.classes, sample)


class SemanticKitti:
    """SemanticKITTI's scans with the benchmark's 19 classes. Sequence 08 is held out."""

    def __init__(self, sequences: Path) -> None:
        self._sequences, self.classes = sequences, read_class_table(SEMANTIC_KITTI)
        self._id_of_raw = np.zeros(1 << 16, np.uint8)
        for row in read_class_rows(SEMANTIC_KITTI):
            self._id_of_raw[list(map(int, row["raw ids"].split()))] = int(row["id"])

    def split(self, name: str) -> list[Sample]:
        samples = []
        for labels in sorted(self._sequences.glob("*/labels/*.label")):
            if _is_in(name, (sequence := labels.parents[1]).name == "08"):
                scan = sequence / "velodyne" / f"{labels.stem}.bin"
                samples.append(Sample(f"{sequence.name}_{labels.stem}", (scan, labels)))
        return _existing(samples, name)

    def parts(self, sample: Sample) -> Iterator[Cloud]:
        raw = np.fromfile(sample.files[1], "<u4") & 0xFFFF  # the other half is an instance's id
        points = np.vstack([np.empty((0, 3)), *(p.points for p in cloud_parts(sample.files[0]))])
        yield _labelled(Cloud(points), self._id_of_raw[raw], self.classes, sample)


def _is_in(split: str, is_set_aside: bool) -> bool:
    return split in (("val", "test", "all") if is_set_aside else ("train", "all"))


def _existing(samples: list[Sample], split: str) -> list[Sample]:
    """Returns the samples, after checking that there are some and that their files exist."""
    if not samples:
        raise InputError(
            f"The split '{split}' has no clouds. 'val' and 'test' are ScanNet's val list, "
            "Paris-Lille's Lille1_2, or SemanticKITTI's sequence 08."
        )
    if missing := [file for sample in samples for file in sample.files if not file.exists()]:
        raise InputError(f"{missing[0]} does not exist.")
    return samples


def _labelled(part: Cloud, ids: np.ndarray | None, classes: ClassTable, sample: Sample) -> Cloud:
    """Attaches labels to a part. Ids that the class table lacks become unlabelled."""
    if ids is None or len(ids) != len(part.points):
        raise InputError(f"{sample.files[-1]} does not have one label for each point.")
    return replace(part, labels=np.where(np.isin(ids, classes.ids), ids, 0).astype(np.uint8))
