"""Labelled RGB-D frames on disk, with one reader for each layout."""

from pathlib import Path

from pvmap.errors import InputError
from pvmap.settings import InputSettings
from pvmap.training.datasets import nyuv2, sun_rgbd
from pvmap.training.datasets.dataset import Dataset, Sample
from pvmap.training.datasets.folder import FolderDataset

__all__ = ["Dataset", "Sample", "open_dataset"]


def open_dataset(folder: Path, settings: InputSettings | None = None) -> Dataset:
    """Opens a folder of images, NYU Depth V2 or SUN RGB-D, whichever layout the folder has."""
    if (folder / "rgb").is_dir():
        return FolderDataset(folder, settings or InputSettings())
    if (folder / nyuv2.FRAMES).exists():
        return nyuv2.NyuV2(folder)
    if (folder / sun_rgbd.TOOLBOX).exists():
        return sun_rgbd.SunRgbd(folder)
    raise InputError(
        f"{folder} is not a data set. It needs rgb/, depth/ and camera.yaml; or NYUv2's "
        f"{nyuv2.FRAMES}; or SUN RGB-D's SUNRGBD/ and {sun_rgbd.TOOLBOX}/. For clouds, "
        "give a spherical network's --recipe or --model."
    )
