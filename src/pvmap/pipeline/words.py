"""Asks a stored map in words, and teaches it names. This is public API: see docs/words.md."""

from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from itertools import filterfalse

import numpy as np

from pvmap.common.progress import Progress, silently
from pvmap.errors import InputError
from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.scan_views import check_coloured
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.words.crops import Crop
from pvmap.mapping.words.lexicon import normalised
from pvmap.mapping.words.matching import Match
from pvmap.mapping.words.records import Concept, Embedding, diagonal_of
from pvmap.networks.devices import usable_cores
from pvmap.networks.image_text.embedder import CropEmbedder
from pvmap.networks.image_text.encoder import ImageTextEncoder
from pvmap.settings import GridSettings

BATCH = 32  # objects between saves, so that an interrupted run loses little


class Words:
    """Finds a map's objects by any words, and by names that are taught from examples.

    It loads networks only for what the map has not embedded yet. Its methods write to the map, so
    call them outside `StoredMap.snapshot`.
    """

    def __init__(
        self, stored: StoredMap, model: str = "", trunk: str = "", progress: Progress = silently
    ) -> None:
        """`model` and `trunk` are folders with the networks' files, in place of the model hub."""
        self._stored, self._lexicon, self._progress = stored, stored.lexicon, progress
        self._encoder, self._trunk = ImageTextEncoder(model), trunk

    def find(self, words: str, settings: GridSettings | None = None) -> list[Match]:
        """Returns the objects that fit, the best first. It is empty if none does."""
        self.prepare_question(words)
        return self._stored.matches(words, settings)

    def prepare_question(self, words: str) -> None:
        """Embeds what `StoredMap.matches` needs for these words, even if they name a class."""
        if not self._lexicon.is_own_name(words):
            self._add(words)
            self.embed_objects()

    def prepare(self, names: Iterable[str]) -> None:
        """Lets the map take these words wherever it takes a class. Classes need no network."""
        if words := [*filterfalse(self._lexicon.is_own_name, self._lexicon.words_among(names))]:
            for each in words:
                self._add(each)
            self.embed_objects()

    def teach(
        self,
        name: str,
        ids: Sequence[int] = (),
        boxes: Sequence[tuple[np.ndarray, Sequence[int]]] = (),
    ) -> int:
        """Adds examples to a name, and returns how many it then has.

        They are objects of the map, and RGB pictures with a box: left, top, right and bottom.
        """
        self._lexicon.check_teachable(name)
        if not (ids or boxes):
            raise InputError("A name needs an example: an object's id, or a box in a picture.")
        things = [self._stored.object(id) for id in ids]
        crops = [Crop.of_box(rgb, box) for rgb, box in boxes]
        self.embed_objects()
        known = self._lexicon.embeddings()
        if unseen := [thing.id for thing in things if not known[thing.id].appearance.size]:
            raise InputError(f"The map has kept no keyframe that shows object {unseen[0]}.")
        examples = [known[thing.id].appearance for thing in things]
        examples += [self._embedder([crop.picture])[1] for crop in crops]
        concept = (self._lexicon.concept(name) or self._concept(name)).having(examples)
        self._lexicon.teach({name: concept})
        return len(concept.examples)

    def embed_objects(self) -> None:
        """Embeds the objects that are new, or have changed much, and stores that in the map."""
        check_coloured(self._stored.file, "to embed")
        things = self._stored.object_list().all
        if not (lacking := self._lexicon.lacking(things)):
            return
        gone = self._lexicon.embeddings().keys() - {thing.id for thing in things}
        done = {}
        with closing(self._embeddings(lacking, self._embedder)) as embeddings:
            for thing in self._progress(lacking, "Embedding objects"):
                done[thing.id] = next(embeddings)
                if len(done) == BATCH or thing is lacking[-1]:
                    self._lexicon.add_embeddings(done, gone)
                    done = {}

    def _embeddings(
        self, things: list[MapObject], embedder: CropEmbedder
    ) -> Generator[Embedding, None, None]:
        with ThreadPoolExecutor(usable_cores()) as threads:
            for batch in (things[start : start + BATCH] for start in range(0, len(things), BATCH)):
                views = ([crop.picture for crop in each] for each in self._stored.crops_of(batch))
                for thing, result in zip(batch, threads.map(embedder, views), strict=True):
                    yield Embedding(*result, diagonal_of(thing))

    def _add(self, words: str) -> None:
        check_coloured(self._stored.file, "to match words with. Ask for a class with --class")
        if not self._lexicon.concept(words):
            self._lexicon.add_phrase(words, self._concept(words))

    def _concept(self, words: str) -> Concept:
        return Concept(self._encoder.embed_phrases([normalised(words)])[0])

    @cached_property
    def _embedder(self) -> CropEmbedder:
        return CropEmbedder(self._encoder, self._trunk)
