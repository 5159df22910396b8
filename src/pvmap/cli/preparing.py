"""Adds to a stored map what a question needs from a network, and loads none otherwise."""

from typing import TYPE_CHECKING

from pvmap.cli.terminal import progress
from pvmap.settings import Settings

if TYPE_CHECKING:
    from pvmap.mapping.stored_map import StoredMap
    from pvmap.pipeline.words import Words


def words_of(stored: "StoredMap", settings: Settings) -> "Words":
    from pvmap.pipeline.words import Words

    return Words(stored, settings.words.words_model, settings.segmenter.trunk, progress)


def prepare_rooms(stored: "StoredMap", settings: Settings) -> None:
    """Recognises the kinds of room in a map whose keyframes were labelled without them."""
    if stored.scenes.kinds.lacking():
        from pvmap.pipeline.room_kinds import add_room_kinds

        add_room_kinds(stored, progress, settings.segmenter.trunk)


def prepare_names(stored: "StoredMap", settings: Settings, *names: str) -> None:
    """Lets the map take these names, and those to keep out of, wherever it takes a class."""
    words = stored.lexicon.words_among([*names, *settings.grid.keepout_names])
    if not all(map(stored.lexicon.is_own_name, words)):
        words_of(stored, settings).prepare(words)
