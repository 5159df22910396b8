"""Turns what a user asks for into an edit, or says why it cannot be done."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.ndimage import distance_transform_edt

from pvmap.common.packing import pack
from pvmap.errors import InputError
from pvmap.mapping.edits.anchor import Anchor
from pvmap.mapping.edits.records import Drop, Edit, Erasure, ObjectEdit, RoomEdit, checked_name
from pvmap.mapping.edits.wiping import contents
from pvmap.mapping.layers.instances.priors import Priors
from pvmap.mapping.layers.objects.records import MapObject, OrientedBox, rounded
from pvmap.mapping.layers.rooms.user_names import room_edit
from pvmap.mapping.store.map_file import FORMAT
from pvmap.mapping.stored_map import FAR_M, StoredMap
from pvmap.mapping.voxels.arrays import Voxels
from pvmap.mapping.voxels.chunk import SIDE
from pvmap.settings import GridSettings

Request = Callable[[StoredMap], Edit]  # one of this module's functions, with its arguments
Box = Sequence[float]  # the lowest corner, and then the highest
AROUND_VOXELS = 5  # so far around an object, its distance field and its stray voxels go too


def about_room(
    stored: StoredMap, room: str | int, name: str | None, kind: str | None, grid: GridSettings
) -> RoomEdit:
    """Gives a room a name, a kind or both."""
    return room_edit(stored.rooms(grid), stored.viewpoints(), room, name, kind)


def about_object(stored: StoredMap, id: int, name: str | None, label: str | None) -> ObjectEdit:
    """Gives an object an own name, another class or both."""
    thing, classes, told = stored.object_list().with_id(id), stored.classes, []
    if label is not None:
        label = classes.classes[classes.channel_named(label)].name
        told.append(f"is of the class {label}")
    if name is not None:
        stored.lexicon.check_teachable(name := checked_name(name, "An object"))
        told.append(f'is named "{name}"')
    return ObjectEdit(
        text=f"Object {thing.id} ({thing.name}) {' and '.join(told)}",
        anchor=Anchor.at(thing.centre, stored.viewpoints(), thing.keyframe),
        thing=thing,
        name=name or "",
        label=label or "",
    )


def erase_object(stored: StoredMap, id: int) -> Erasure:
    """Erases an object by its shape, so that what is under it or beside it stays."""
    thing, size_m = stored.object_list().with_id(id), stored.voxel_size_m
    if not (own := stored.voxels_of(thing)):
        raise InputError(f"Object {id} has no voxels left.")
    low, high = np.rint(thing.corners / size_m).astype(int)
    low, high = low - AROUND_VOXELS, high + AROUND_VOXELS
    near = stored.voxels((low * size_m, high * size_m))

    def distances(voxels: Voxels) -> np.ndarray:
        is_empty = np.ones(high - low, bool)
        is_empty[*(np.floor(voxels.centres / size_m).astype(int) - low).T] = False
        return distance_transform_edt(is_empty) if voxels else np.full(is_empty.shape, np.inf)

    is_plane = Priors.of(stored.classes).is_plane[stored.classes.channel_of_id[near.labels]]
    others = near[(near.objects != thing.id) & (is_plane | (near.objects > 0))]
    mask = distances(own) < np.minimum(distances(others), AROUND_VOXELS)
    text = f"Object {thing.id} ({thing.name}) is erased"
    erasure = _erasure(stored, text, np.array([low, high]) * size_m, own, _touching(stored, near))
    return erasure.model_copy(update={"mask": pack(mask=mask)})


def erase_box(stored: StoredMap, box: Box) -> Erasure:
    """Erases all that is in a box."""
    inside = stored.voxels(tuple(corners := _corners(box)))
    if not (inside or _holds_anything(stored, corners)):
        raise InputError(f"There is nothing to erase in that box. {_extent(stored)}")
    if len(inside) == stored.count():
        raise InputError("That box holds the whole map. To start anew, map with --overwrite.")
    text = f"The box {_spelt(corners)} is erased"
    return _erasure(stored, text, corners, inside, _touching(stored, inside))


def crop(stored: StoredMap, box: Box) -> Erasure:
    """Erases all that is outside a box."""
    if not (inside := stored.voxels(tuple(corners := _corners(box)))):
        raise InputError(f"Cropping to that box would leave nothing. {_extent(stored)}")
    if len(inside) == stored.count():
        raise InputError(f"That box holds the whole map, so it crops nothing. {_extent(stored)}")
    things = stored.object_list().all
    cut = [
        t for t in things if (t.corners[0] < corners[0]).any() or (t.corners[1] > corners[1]).any()
    ]
    erasure = _erasure(stored, f"The map is cropped to {_spelt(corners)}", corners, inside, cut)
    return erasure.model_copy(update={"is_crop": True})


def drop_session(stored: StoredMap, number: int) -> Drop:
    """Leaves a session's keyframes out of the map."""
    keyframes = stored.file.keyframes()
    if not (ours := {k.id: k for k in keyframes if k.session == number}):
        known = ", ".join(map(str, sorted({keyframe.session for keyframe in keyframes}))) or "none"
        raise InputError(f"The map has no keyframes of session {number}. It has sessions: {known}.")
    if all(keyframe.is_dropped for keyframe in ours.values()):
        raise InputError(f"Session {number} is dropped already.")
    if not any(k.in_map and k.id not in ours for k in keyframes):
        raise InputError(f"Dropping session {number} would leave nothing of the map.")
    camera = rounded(ours[max(ours)].T_map_camera[:3, 3])
    return Drop(
        text=f"Session {number} is dropped",
        anchor=Anchor.at(camera, stored.viewpoints(), None),
        sessions=(number,),
        until=max(ours),
        things=tuple(thing for thing in stored.object_list().all if thing.keyframe in ours),
    )


def _erasure(
    stored: StoredMap, text: str, corners: np.ndarray, inside: Voxels, things: list[MapObject]
) -> Erasure:
    """Hangs the box on the keyframe that has seen most of its voxels last."""
    point, witness, keyframes = corners.mean(axis=0), None, stored.file.keyframes()
    if inside:
        ids, counts = np.unique(inside.keyframes, return_counts=True)
        witness = int(ids[counts.argmax()])
        point = (shown := inside.centres[inside.keyframes == witness])[len(shown) // 2]
    return Erasure(
        text=text,
        anchor=Anchor.at(rounded(point), stored.viewpoints(), witness),
        sessions=tuple(sorted({keyframe.session for keyframe in keyframes})),
        until=keyframes[-1].id,
        things=tuple(things),
        box=OrientedBox(centre=corners.mean(axis=0).tolist(), size=np.ptp(corners, 0).tolist()),
    )


def _touching(stored: StoredMap, voxels: Voxels) -> list[MapObject]:
    ids = set(np.unique(voxels.objects).tolist())
    return [thing for thing in stored.object_list().all if thing.id in ids]


def _corners(box: Box) -> np.ndarray:
    if np.shape(box) != (6,) or np.isnan(box).any():
        raise InputError("A box is six numbers in metres: x, y and z of two opposite corners.")
    corners = np.reshape(box, (2, 3)).clip(-FAR_M, FAR_M)
    for axis, (low, high) in zip("xyz", corners.T, strict=True):
        if low >= high:
            raise InputError(
                f"The box is empty, as its {axis} goes from {low:g} to {high:g}. Give x, y and z "
                "of its lowest corner, and then those of its highest."
            )
    return corners


def _holds_anything(stored: StoredMap, corners: np.ndarray) -> bool:
    """Also finds where a person was last seen, which blocks the grid but has no voxels."""
    file, (low, high) = stored.file, corners / stored.voxel_size_m
    for key in file.chunk_sizes() if file.format == FORMAT else ():
        corner = SIDE * np.array(key)
        if (corner <= high).all() and (corner + SIDE >= low).all():
            surface = file.surface(key, file.generation)
            points = corner + contents(*surface[1:]) if surface else np.empty((0, 3))
            if ((points >= low) & (points <= high)).all(axis=1).any():
                return True
    return False


def _extent(stored: StoredMap) -> str:
    corners = stored.info()["extent_m"]
    return f"The map fills the box {_spelt(np.round(corners, 2))}." if corners else "It is empty."


def _spelt(corners: np.ndarray) -> str:
    return " ".join(f"{value:g}" for value in corners.ravel())
