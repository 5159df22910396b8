"""Puts the keyframes and sessions of several maps in the order of time, each only once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pvmap.mapping.store.session import Session
from pvmap.pipeline.remaking.source import Source

FIRST_DATE_NS = 10**18  # September 2001. A clock that reads less has counted from its own start


class Entry(NamedTuple):
    """A keyframe or a session of one of the sources."""

    source: int  # its index
    number: int  # the keyframe's id, or the session's number


class Timeline:
    """The order in which the sources' keyframes are fused, which makes the newer ones win."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._keyframes = {
            Entry(index, id): keyframe
            for index, source in enumerate(sources)
            for id, keyframe in source.keyframes.items()
        }
        self.originals: dict[Entry, Entry] = {}  # of keyframes that an earlier source has too
        self._twins: dict[Entry, Entry] = {}  # likewise, of sessions
        self._undated: set[Entry] = set()  # sessions whose stamps are made up
        by_stamp = defaultdict(list)
        for entry, keyframe in self._keyframes.items():
            by_stamp[keyframe.stamp_ns].append(entry)
        for entries in by_stamp.values():
            if len({self._own_session(entry) for entry in entries}) > 1:
                self._compare(entries)
        self._undated = {self._twins.get(each, each) for each in self._undated}
        self.ids: dict[Entry, int] = {}  # in the merged map, ascending; copies have none
        id = -1
        for entry in sorted(self._keyframes.keys() - self.originals.keys(), key=self._time):
            # The first source's voxels may be kept, and they must not name a later keyframe.
            self.ids[entry] = id = max(id + 1, entry.number if entry.source == 0 else 0)
        sessions = dict.fromkeys(map(self._session, self.ids))
        self._numbers = {session: number for number, session in enumerate(sessions, 1)}

    def sessions(self) -> list[Session]:
        """Returns the merged map's sessions, oldest first."""
        return [self._record(s).model_copy(update={"number": n}) for s, n in self._numbers.items()]

    def session_number(self, keyframe: Entry) -> int:
        return self._numbers[self._session(keyframe)]

    def shares_a_session(self, source: int) -> bool:
        """Whether a source has grown from the same map as an earlier one."""
        return any(session.source == source for session in self._twins)

    def _compare(self, entries: list[Entry]) -> None:
        """Tells, among keyframes with one stamp, the copies from those that only share it."""
        by_picture: dict[str, Entry] = {}
        for entry in entries:
            picture = self._sources[entry.source].file.observation(entry.number).frame(0)
            original = by_picture.setdefault(picture.fingerprint, entry)
            if original.source != entry.source:
                self.originals[entry] = original
                ours, theirs = self._own_session(entry), self._session(original)
                first, second = self._record(ours), self._record(theirs)
                if (first.recording, first.started) == (second.recording, second.started):
                    self._twins[ours] = theirs
        if len(sessions := set(map(self._own_session, by_picture.values()))) > 1:
            self._undated |= sessions

    def _time(self, keyframe: Entry) -> tuple[int, Entry]:
        """Returns the key to sort by. A session of unknown age is of format 1, and so old."""
        session, stamp_ns = self._session(keyframe), self._keyframes[keyframe].stamp_ns
        if stamp_ns < FIRST_DATE_NS or session in self._undated:
            started = self._record(session).started
            stamp_ns = round(started.timestamp() * 1e9) if started else 0
        return stamp_ns, keyframe

    def _own_session(self, keyframe: Entry) -> Entry:
        return Entry(keyframe.source, self._keyframes[keyframe].session)

    def _session(self, keyframe: Entry) -> Entry:
        return self._twins.get(session := self._own_session(keyframe), session)

    def _record(self, session: Entry) -> Session:
        return self._sources[session.source].sessions[session.number]
