"""Writes into voxels which object they belong to, and which class that is of."""

from collections.abc import Mapping

import numpy as np

from pvmap.mapping.layers.objects.records import MapObject, Objects
from pvmap.mapping.layers.objects.search import JUDGED_FIELDS
from pvmap.mapping.store.map_file import Header
from pvmap.mapping.store.pager import Pager
from pvmap.mapping.voxels.chunk import CERTAIN, SIDE, Key, keys_between


def keys_of(thing: MapObject, chunks: Pager, voxel_size_m: float) -> set[Key]:
    """Returns the chunks that may hold an object's voxels."""
    corners = (thing.corners // (SIDE * voxel_size_m)).astype(int)
    return chunks.sizes.keys() & keys_between(*corners)


def put_judged(found: Mapping[Key, np.ndarray], chunks: Pager) -> None:
    """Takes in the JUDGED voxels of a search."""
    for key, judged in found.items():
        chunk = chunks.get(key)
        rows = chunk.rows[judged["cell"]]  # the surface may have left a cell since
        for name in JUDGED_FIELDS:
            chunk.voxels[name][rows[rows > 0] - 1] = judged[name][rows > 0]
        chunks.changed(key)


def relabel_voxels(thing: MapObject, chunks: Pager, header: Header) -> None:
    """Gives an object's voxels its class, for certain."""
    channel = header.classes.channel_of_id[thing.label]
    _mark(thing, chunks, header, judged_channel=channel, judged_confidence=CERTAIN)


def renumbered(objects: Objects, ids: Mapping[int, int], chunks: Pager, header: Header) -> Objects:
    """Gives some objects and their voxels other ids, which no object has."""
    for thing in objects.all:
        if thing.id in ids:
            _mark(thing, chunks, header, object=ids[thing.id])
    things = (thing.model_copy(update={"id": ids.get(thing.id, thing.id)}) for thing in objects.all)
    return Objects.of(things, {ids.get(t.id, t.id) for t in objects.objects}, objects.next_id)


def _mark(thing: MapObject, chunks: Pager, header: Header, **values: int) -> None:
    for key in keys_of(thing, chunks, header.voxel_size_m):
        voxels = chunks.get(key).voxels
        rows = np.flatnonzero(voxels["object"] == thing.id)
        for name, value in values.items():
            voxels[name][rows] = value
        chunks.changed(key)
