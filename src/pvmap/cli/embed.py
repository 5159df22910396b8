"""The `pvmap embed` command."""

from typing import Annotated

from typer import Option

from pvmap.cli import options
from pvmap.cli.preparing import preparer_of
from pvmap.cli.terminal import stdout
from pvmap.settings import Settings


@options.takes_settings(*options.WORDS, "config")
def run(
    map: options.Map,
    words: Annotated[
        list[str] | None, Option(help="Also prepare these words as a class; may be repeated")
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Embed a map's objects now, so that the first question in words need not wait for it."""
    from pvmap.mapping.stored_map import StoredMap

    with StoredMap(map) as stored:
        asker = preparer_of(stored, settings).words
        asker.prepare(words or ())
        asker.embed_objects()
        stdout.print(f"{len(stored.lexicon.embeddings())} objects are embedded.")
