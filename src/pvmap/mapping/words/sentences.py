"""Takes a request such as "go to the nearest chair in the bedroom" apart."""

import re
from collections.abc import Callable
from typing import NamedTuple

from pvmap.mapping.words.lexicon import normalised

COMMAND = re.compile(
    r"^(please,? )?((go|drive|move|navigate|come|take me|bring me)( back)? to|find( me)?|show me"
    r"|where(.s| is| are)) |(,? please)?[.?!]*$"
)
ARTICLE = re.compile(r"^(the|an?|my|our) ")
NEAREST = re.compile(r"^(nearest|closest) ")


class Sentence(NamedTuple):
    """What is asked for. With no `thing`, that is the room itself."""

    thing: str
    room: str = ""
    wants_nearest: bool = False


def without_article(words: str, is_name: Callable[[str], bool]) -> str:
    """Returns the words without their article if that leaves a name, and else as they are."""
    bare = ARTICLE.sub("", normalised(words))
    return bare if is_name(bare) and not is_name(words) else words


def parsed(text: str, is_name: Callable[[str], bool], is_room: Callable[[str], bool]) -> Sentence:
    """Parses English. A name stays whole, even if it is "my mug" or "lamp in the kitchen"."""

    def less(pattern: re.Pattern[str], words: str) -> str:
        return words if is_name(words) or is_room(words) else pattern.sub("", words) or words

    with_nearest = less(ARTICLE, whole := less(COMMAND, normalised(text)))
    words = less(NEAREST, with_nearest)
    wants_nearest = words != with_nearest
    if is_name(words):
        return Sentence(words, "", wants_nearest)
    if is_room(words):
        return Sentence("", words, wants_nearest)
    thing, _, place = whole.rpartition(" in ")
    if thing and is_room(room := less(ARTICLE, place)):
        return Sentence(less(NEAREST, less(ARTICLE, thing)), room, wants_nearest)
    return Sentence(words, "", wants_nearest)
