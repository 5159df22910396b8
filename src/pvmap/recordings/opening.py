"""Opening a recording, whether it is a bag or a folder."""

from pathlib import Path

from pvmap.errors import InputError
from pvmap.recordings.bags.files import bag_files
from pvmap.recordings.bags.source import BagSource
from pvmap.recordings.bags.storage import Bag
from pvmap.recordings.folders.layouts import Layout, find_layout
from pvmap.recordings.folders.source import FolderSource
from pvmap.recordings.playback import Playback
from pvmap.recordings.recording import Source
from pvmap.settings import InputSettings, SlamSettings


def open_recording(
    path: Path, settings: InputSettings | None = None, slam: SlamSettings | None = None
) -> Playback:
    """Opens and checks a bag or a folder, and returns its frames as an iterable."""
    settings = settings or InputSettings()
    source = source_of(find_contents(path, settings), settings)
    return Playback(source, settings, slam or SlamSettings())


def source_of(contents: Bag | Layout, settings: InputSettings) -> Source:
    if isinstance(contents, Bag):
        return BagSource(contents, settings)
    return FolderSource(contents, settings)


def find_contents(path: Path, settings: InputSettings) -> Bag | Layout:
    """Returns the bag or the folder layout at a path, and refuses anything else."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir() and (layout := find_layout(path, settings)):
        return layout
    if files := bag_files(path):
        return Bag(files)
    raise InputError(
        f"{path} is not a recording. Expected a ROS bag (.mcap, .db3, .bag, or a folder of them), "
        "or a folder with rgb.txt and depth.txt, with color/ and depth/, or as 7-Scenes, ScanNet, "
        "Replica or Stray Scanner lay it out."
    )
