"""How long jobs show their progress, without knowing who watches."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Progress(Protocol):
    def __call__(self, items: Iterable[Item], description: str, /) -> Iterable[Item]: ...


def silently(items: Iterable[Item], description: str, /) -> Iterable[Item]:
    return items
