"""Keeps a derived layer current from the chunks that have changed."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, Protocol, TypeVar

from pvmap.mapping.voxels.chunk import Key, Surface

Summary = TypeVar("Summary")


class Layer(Protocol[Summary]):
    """Something that is derived from the map chunk by chunk, so that its cost follows changes."""

    def summarise(self, surface: Surface) -> Summary:
        """Returns what the layer needs of one chunk, without changing the layer."""

    def apply(self, summaries: Mapping[Key, Summary]) -> None:
        """Takes these in place of the same chunks' earlier ones."""


class Follower(Generic[Summary]):
    """Feeds a layer what keyframes change at once, and what a rebuild changes in time slices.

    A rebuild's chunks are applied together, so the layer never shows a wall that is half moved.
    """

    def __init__(self, layer: Layer[Summary], read: Callable[[Key], Surface]) -> None:
        self._layer, self._read = layer, read
        self._urgent: set[Key] = set()
        self._backlog: set[Key] = set()
        self._staged: dict[Key, Summary] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._urgent or self._backlog or self._staged)

    @property
    def is_whole(self) -> bool:
        """Whether the layer has had all chunks of the last rebuild, or of the stored map."""
        return not (self._backlog or self._staged)

    @property
    def unapplied(self) -> set[Key]:
        """The changed chunks that the layer has not had yet."""
        return self._urgent.union(self._backlog, self._staged)

    def notify(self, fused: Iterable[Key], rebuilt: Iterable[Key]) -> None:
        """Notes the chunks that keyframes have changed, and those that a rebuild has."""
        self._urgent.update(fused)
        self._backlog.update(rebuilt)

    def work(self, seconds: float) -> bool:
        """Applies the urgent chunks, spends so long on the others, and tells if any was applied."""
        ready = {key: self._layer.summarise(self._read(key)) for key in self._urgent}
        self._backlog -= self._urgent
        for key in self._urgent:
            self._staged.pop(key, None)
        self._urgent, end_s = set(), time.monotonic() + seconds
        while self._backlog and time.monotonic() < end_s:
            key = self._backlog.pop()
            self._staged[key] = self._layer.summarise(self._read(key))
        staged, self._staged = ({}, self._staged) if self._backlog else (self._staged, {})
        for summaries in filter(None, (staged, ready)):  # apart, as they may lie far apart
            self._layer.apply(summaries)
        return bool(staged or ready)
