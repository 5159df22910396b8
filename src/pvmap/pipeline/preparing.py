"""Adds to a stored map what a question needs from a network, and loads none otherwise."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from pvmap.common.progress import Progress, silently
from pvmap.mapping.stored_map import StoredMap

if TYPE_CHECKING:
    from pvmap.pipeline.words import Words


class Preparer:
    """Prepares a map for questions. It writes, so call it outside `StoredMap.snapshot`."""

    def __init__(
        self, stored: StoredMap, model: str = "", trunk: str = "", progress: Progress = silently
    ) -> None:
        """`model` and `trunk` are folders with the networks' files, in place of the model hub."""
        self.stored, self._model, self._trunk, self._progress = stored, model, trunk, progress

    @cached_property
    def words(self) -> "Words":
        from pvmap.pipeline.words import Words  # slow to import

        return Words(self.stored, self._model, self._trunk, self._progress)

    def for_text(self, text: str) -> None:
        """Lets the map match these words, even if they name a class."""
        if not self.stored.lexicon.can_match(text):
            self.words.prepare_question(text)

    def for_names(self, names: Iterable[str]) -> None:
        """Lets the map take these names wherever it takes a class."""
        for words in self.stored.lexicon.words_among(names):
            self.for_text(words)

    def for_rooms(self) -> None:
        """Recognises the kinds of room in a map whose keyframes were labelled without them."""
        if self.stored.scenes.kinds.lacking():
            self._recognise_rooms()

    def _recognise_rooms(self) -> None:
        from pvmap.pipeline.room_kinds import add_room_kinds  # slow to import

        add_room_kinds(self.stored, self._progress, self._trunk)
