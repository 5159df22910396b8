"""The sender of `map/updates`: changes at full resolution, and the whole map on request."""

import secrets
from collections.abc import Iterable

import numpy as np
from rclpy.duration import Duration
from rclpy.publisher import Publisher

from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.volume import Changes
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.mapping.voxels.chunk import Key, centres_of
from pvmap.ros import messages
from pvmap.ros.map_client import REVISIONS, Event

VOXELS_A_MESSAGE = 40_000
NOWHERE = np.full((1, 3), np.nan, np.float32)


class MapUpdates:
    """Publishes numbered changes of the voxels, which a `MapClient` applies to its copy."""

    def __init__(self, publisher: Publisher, semantic_map: SemanticMap, frame: str) -> None:
        self._publisher, self._map, self._frame = publisher, semantic_map, frame
        self._revision = secrets.randbelow(REVISIONS)  # so that a restart shows as a gap
        self.resend()

    def send(self, changes: Changes) -> None:
        """Publishes the voxels that one keyframe has changed or removed."""
        if self._publisher.get_subscription_count():
            seen = self._voxels_in(changes.seen)
            size_m = self._map.file.header.voxel_size_m
            emptied = (centres_of(key, cells, size_m) for key, cells in changes.emptied.items())
            removed = np.concatenate([NOWHERE[:0], *emptied])
            self._publish(seen[seen.keyframes == changes.keyframe], removed, Event.REMOVE)
        else:
            self._revision += 1

    def refresh(self, keys: Iterable[Key]) -> None:
        """Has `resend_next_part` send these chunks again, as their objects or labels are new."""
        self._to_resend.update(keys)

    def resend(self) -> None:
        """Starts sending the whole map, which `resend_next_part` continues."""
        self._chunks = self._map.volume.chunks
        self._to_resend = {key for key, size in self._chunks.sizes.items() if size}
        self._is_sending_all = True
        self.mark(Event.BEGIN)

    def mark(self, event: Event = Event.NOTHING) -> None:
        """Publishes an event without voxels."""
        self._publish(Voxels.joined([]), NOWHERE, event)

    def resend_next_part(self) -> None:
        """Sends the next of the chunks that are due, once all subscribers have the last ones."""
        if self._chunks is not self._map.volume.chunks:  # rebuilt after a correction
            self.resend()
        if not (self._to_resend or self._is_sending_all):
            return
        if not self._publisher.get_subscription_count():
            self._to_resend, self._is_sending_all = set(), False
            self._revision += 1  # a gap, for a client that is only out of reach
        elif self._publisher.wait_for_all_acked(Duration()):
            keys, count = [], 0
            while self._to_resend and count < VOXELS_A_MESSAGE:
                keys.append(self._to_resend.pop())
                count += self._chunks.sizes[keys[-1]]
            is_end = self._is_sending_all and not self._to_resend
            self._publish(self._voxels_in(keys), NOWHERE, Event.END if is_end else Event.NOTHING)
            self._is_sending_all &= not is_end

    def _voxels_in(self, keys: list[Key]) -> Voxels:
        ids, size_m = self._map.classes.ids, self._map.file.header.voxel_size_m
        surfaces = map(self._map.volume.chunks.surface, keys)
        return Voxels.joined(Voxels.of_chunk(s.key, s.voxels, ids, size_m) for s in surfaces)

    def _publish(self, voxels: Voxels, others: np.ndarray, event: Event) -> None:
        if not len(voxels) + len(others):
            return
        self._revision = (self._revision + 1) % REVISIONS
        latest, padding = self._map.log.latest, (0, len(others))
        self._publisher.publish(
            messages.cloud(
                messages.header(latest.stamp_ns if latest else 0, self._frame),
                np.concatenate([voxels.centres, others]),
                np.pad(voxels.colours, (padding, (0, 0))),
                label=np.pad(voxels.labels, padding).astype("u4"),
                confidence=np.pad(voxels.confidence, padding),
                revision=np.full(len(voxels) + len(others), self._revision, "u4"),
                event=np.repeat([Event.SET, event], [len(voxels), len(others)]).astype("u4"),
                object=np.pad(voxels.objects, padding),
            )
        )
