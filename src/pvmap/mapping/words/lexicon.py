"""The words, taught names and embeddings that a map has stored. It needs no network."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from pvmap.errors import DiskError, InputError, MapFileError
from pvmap.mapping.layers.objects.records import MapObject, Objects
from pvmap.mapping.store.map_file import MapFile
from pvmap.mapping.words.matching import MIN_SCORE, Match, members, scores_of
from pvmap.mapping.words.records import Concept, Embedding

# The number in a name rises when such values are computed in another way.
EMBEDDING, PHRASE, TAUGHT = "embedding 1 ", "phrase 1 ", "taught "
MAX_CHARACTERS = 200

logger = logging.getLogger(__name__)


def normalised(words: str) -> str:
    """Returns words in lower case and with single spaces. Refuses none, or too many."""
    text = " ".join(words.casefold().split())
    if not (0 < len(text) <= MAX_CHARACTERS and text.isprintable()):
        raise InputError(f"A question or name needs 1 to {MAX_CHARACTERS} printable characters.")
    return text


def stored_objects(file: MapFile) -> Objects:
    """Returns the objects in a file, without goals."""
    return _parsed_objects(file.metadata("objects"))


@lru_cache(maxsize=1)  # one question reads them many times
def _parsed_objects(text: bytes) -> Objects:
    return Objects.model_validate_json(text or "{}")


class Lexicon:
    """Finds the objects that words or a taught name fit, as far as the map has embedded both."""

    def __init__(self, file: MapFile) -> None:
        self._file, self._classes = file, file.header.classes
        self._unsaved: dict[str, bytes] = {}

    def taught(self) -> dict[str, Concept]:
        """Returns the taught names."""
        return {name: Concept.unpacked(value) for name, value in self._under(TAUGHT).items()}

    def concept(self, words: str) -> Concept | None:
        """Returns what a taught name, or words that were asked before, mean."""
        for name in (prefix + normalised(words) for prefix in (TAUGHT, PHRASE)):
            if packed := self._unsaved.get(name) or self._file.metadata(name):
                return Concept.unpacked(packed)
        return None

    def embeddings(self) -> dict[int, Embedding]:
        """Returns the objects' embeddings, by id."""
        return {int(id): Embedding.unpacked(value) for id, value in self._under(EMBEDDING).items()}

    def lacking(self, things: Iterable[MapObject]) -> list[MapObject]:
        """Returns the objects that have no embedding, or have changed much since theirs."""
        known = self.embeddings()
        return [t for t in things if not (t.id in known and known[t.id].is_of(t))]

    def words_among(self, names: Iterable[str]) -> list[str]:
        """Returns the names that are of no class. Raises InputError for one that is misspelt."""
        words = [name for name in names if name and self._classes.find_channel(name) is None]
        for name in words:
            if self._classes.is_misspelt(name) and not (
                normalised(name) in self.taught() or self.is_own_name(name)
            ):
                remedy = f"If you mean the word, say 'the {name}'."
                raise InputError(f"{self._classes.lack_of(name)} {remedy}")
        return words

    def is_own_name(self, words: str) -> bool:
        """Whether the user has given an object this name."""
        return bool(stored_objects(self._file).called(words))

    def is_name(self, words: str) -> bool:
        """Whether the words are a class, a taught name or an object's own name."""
        is_taught = bool(self._file.metadata(TAUGHT + normalised(words)))
        return is_taught or self._classes.find_channel(words) is not None or self.is_own_name(words)

    def can_match(self, words: str) -> bool:
        """Whether `matches` has all that it needs, so that no network need be loaded."""
        if self.is_own_name(words):
            return True
        return bool(self.concept(words)) and not self.lacking(stored_objects(self._file).all)

    def check_teachable(self, name: str) -> None:
        """Raises InputError unless a name can be taught."""
        if "," in normalised(name):
            raise InputError("A name cannot have a comma, which separates the names of a list.")
        if self._classes.find_channel(name) is not None:
            raise InputError(f"'{name}' means one of the map's classes. Choose another name.")

    def of_class(self, things: Iterable[MapObject], name: str) -> list[MapObject]:
        """Returns the objects whose class has this name."""
        channel = self._classes.find_channel(name)
        label = None if channel is None else self._classes.classes[channel].id
        return [thing for thing in things if thing.label == label]

    def matches(self, words: str, objects: Objects) -> list[Match]:
        """Returns the objects that fit words or a taught name, the best first.

        If the words name a class, that counts as more evidence for its listed objects.
        """
        if named := objects.called(words):
            return [Match(1.0, thing) for thing in named]
        if (concept := self.concept(words)) is None:
            remedy = "To ask in words, first use `pvmap embed --words`, or `Words.prepare`."
            raise InputError(f"{self._classes.lack_of(words)} {remedy}")
        known = {id: each for id, each in self.embeddings().items() if each.meaning.size}
        scores = dict(zip(known, scores_of(concept, [*known.values()]).tolist(), strict=True))
        for thing in self.of_class(objects.objects, words):
            doubt = (1 - max(thing.confidence, MIN_SCORE)) * (1 - scores.get(thing.id, 0))
            scores[thing.id] = 1 - doubt
        found = (Match(scores[t.id], t) for t in objects.all if scores.get(t.id, 0) >= MIN_SCORE)
        return sorted(found, key=lambda match: -match.score)

    def ids_fitting(self, words: Iterable[str], objects: Objects) -> frozenset[int]:
        """Returns the objects that fit any of these."""
        return frozenset(t.id for each in words for t in members(self.matches(each, objects)))

    def with_taught_names(self, objects: Objects) -> Objects:
        names: dict[int, tuple[str, ...]] = {}
        for name in self.taught():
            for thing in members(self.matches(name, objects)):
                names[thing.id] = *names.get(thing.id, ()), name
        return objects.having("taught", names, ()) if names else objects

    def take_over(self, other: "Lexicon", names: Sequence[str] = ()) -> list[str]:
        """Adds another map's taught names, or only these, and returns them."""
        theirs = other.taught()
        for name in (wanted := list(map(normalised, names)) or list(theirs)):
            if name not in theirs:
                raise InputError(f"{other._file.path} has not been taught '{name}'.")
            self.check_teachable(name)
        self._add_examples({name: theirs[name] for name in wanted})
        return wanted

    def inherit(self, other: "Lexicon", ids: Mapping[int, int]) -> None:
        """Adds all that another map has stored. `ids` has our id for each of its objects."""
        self._add_examples(other.taught())
        self._cache({PHRASE + words: packed for words, packed in other._under(PHRASE).items()})
        self.add_embeddings({ids[id]: e for id, e in other.embeddings().items() if id in ids}, ())

    def forget(self, name: str) -> None:
        if normalised(name) not in self.taught():
            raise InputError(f"The map has not been taught '{name}'.")
        self._file.annotate({TAUGHT + normalised(name): None})

    def add_embeddings(self, embeddings: Mapping[int, Embedding], gone: Iterable[int]) -> None:
        values = {f"{EMBEDDING}{id}": each.packed() for id, each in embeddings.items()}
        self._cache(values, [f"{EMBEDDING}{id}" for id in gone])

    def add_phrase(self, words: str, concept: Concept) -> None:
        self._cache({PHRASE + normalised(words): concept.packed()})

    def teach(self, concepts: Mapping[str, Concept]) -> None:
        self._file.annotate({TAUGHT + normalised(n): each.packed() for n, each in concepts.items()})

    def _add_examples(self, concepts: Mapping[str, Concept]) -> None:
        ours = self.taught()
        self.teach({n: ours.get(n, each).having(each.examples) for n, each in concepts.items()})

    def _cache(self, values: dict[str, bytes], gone: Iterable[str] = ()) -> None:
        """Stores what can be computed again, or only remembers it if the map cannot be written."""
        try:
            self._file.annotate(dict.fromkeys(gone) | values)
        except (MapFileError, DiskError):
            if not self._unsaved:
                path = self._file.path
                logger.warning("%s cannot be written, so each run embeds its objects again.", path)
            self._unsaved |= values

    def _under(self, prefix: str) -> dict[str, bytes]:
        values = self._file.metadata_under(prefix) | self._unsaved
        return {n.removeprefix(prefix): v for n, v in values.items() if n.startswith(prefix)}
