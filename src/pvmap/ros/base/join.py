"""Synchronises the messages of several topics by their exact stamps."""

from typing import Any

MAX_WAITING = 30  # stamps: a second of camera frames, for a pose that comes late


class StampJoin:
    """An exact-time synchroniser that tolerates repeated stamps and a clock that is set back."""

    def __init__(self, topics: int) -> None:
        self._topics = topics
        # In order of arrival, not of time, so that stamps may repeat or step back.
        self._waiting: dict[int, dict[int, Any]] = {}

    def clear(self) -> None:
        self._waiting.clear()

    def holds(self, topic: int) -> bool:
        """Returns whether a message of this topic waits for others."""
        return any(topic in parts for parts in self._waiting.values())

    def add(self, topic: int, stamp_ns: int, message: Any) -> list[Any] | None:
        """Returns the whole set, in the topics' order, if this message completes it."""
        parts = self._waiting.setdefault(stamp_ns, {})
        parts[topic] = message
        stamps = list(self._waiting)
        # Each topic has its own allowance, so that late poses do not crowd out newer frames.
        own = [stamp for stamp in stamps if topic in self._waiting[stamp]]
        complete = len(parts) == self._topics
        # Topics deliver in order, so what came before a complete set will never be completed.
        for stamp in stamps[: stamps.index(stamp_ns) + 1] if complete else own[:-MAX_WAITING]:
            del self._waiting[stamp]
        return [parts[index] for index in range(self._topics)] if complete else None
