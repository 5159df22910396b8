"""Lets long jobs report progress without depending on a terminal."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Progress(Protocol):
    """A function that passes items through while it shows how far they have got."""

    def __call__(self, items: Iterable[Item], description: str, /) -> Iterable[Item]: ...


def silently(items: Iterable[Item], description: str, /) -> Iterable[Item]:
    """Passes the items through and shows nothing."""
    return items
