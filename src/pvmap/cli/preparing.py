"""Prepares a stored map for a command's questions, with a progress bar."""

from typing import TYPE_CHECKING

from pvmap.cli.terminal import progress
from pvmap.settings import Settings

if TYPE_CHECKING:
    from pvmap.mapping.stored_map import StoredMap
    from pvmap.pipeline.preparing import Preparer


def preparer_of(stored: "StoredMap", settings: Settings) -> "Preparer":
    from pvmap.pipeline.preparing import Preparer

    return Preparer(stored, settings.words.words_model, settings.segmenter.trunk, progress)


def prepare_names(stored: "StoredMap", settings: Settings, *names: str) -> None:
    """Lets the map take these names, and those to keep out of, wherever it takes a class."""
    preparer_of(stored, settings).for_names([*names, *settings.grid.keepout_names])
