"""The kinds of edit. Their places are in the map as it was when they were made."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from pvmap.errors import InputError
from pvmap.mapping.edits.anchor import Anchor
from pvmap.mapping.layers.objects.records import MapObject, OrientedBox
from pvmap.mapping.store.keyframe import Keyframe

MAX_LETTERS = 60


class Statement(BaseModel):
    """What all edits have."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    text: str  # what it does, for people
    anchor: Anchor
    made: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))


class RoomEdit(Statement):
    """A name or a kind for whichever room holds the anchor's point."""

    type: Literal["room"] = "room"
    name: str = ""
    kind: str = ""


class ObjectEdit(Statement):
    """An own name or a class for an object."""

    type: Literal["object"] = "object"
    thing: MapObject
    name: str = ""
    label: str = ""  # the class's name, which outlives another class table


class Removal(Statement):
    """Takes back some of what the keyframes so far have shown."""

    sessions: tuple[int, ...]
    until: int  # the id of the last keyframe that it is about
    things: tuple[MapObject, ...]  # that it may remove, and that get their ids back if it is undone

    def is_about(self, keyframe: Keyframe) -> bool:
        return keyframe.id <= self.until and keyframe.session in self.sessions


class Erasure(Removal):
    """Removes what is in a box, or with `is_crop` what is outside it."""

    type: Literal["erasure"] = "erasure"
    box: OrientedBox
    mask: bytes = b""  # a packed grid over the box, if only an object's shape is erased
    is_crop: bool = False


class Drop(Removal):
    """Leaves whole keyframes out of the map."""

    type: Literal["drop"] = "drop"


Edit = Annotated[RoomEdit | ObjectEdit | Erasure | Drop, Field(discriminator="type")]


def checked_name(name: str, owner: str) -> str:
    """Returns a name without the spaces around it, or raises InputError if it cannot be one."""
    if not (name := name.strip()) or not name.isprintable() or len(name) > MAX_LETTERS:
        raise InputError(f"{owner}'s name must have 1 to {MAX_LETTERS} printable characters.")
    if name.isdigit():
        raise InputError(f"{owner}'s name cannot be a number, which would be taken for an id.")
    return name
