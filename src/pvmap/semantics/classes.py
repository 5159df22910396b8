"""Class tables: the ids, names and colours that a model's outputs stand for."""

import colorsys
import csv
import difflib
import re
from collections import Counter
from itertools import zip_longest
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from pvmap.common.paths import CONFIG
from pvmap.common.text_files import read_text, validated
from pvmap.errors import InputError

NYU40 = CONFIG / "classes" / "nyu40.csv"
SUN_RGBD_CLASSES = 37  # SUN RGB-D uses the first 37 classes of NYU-40
UNKNOWN = 0
STRUCTURE = ("wall", "floor", "ceiling", "other structure")  # these do not form objects
USUAL_MOVERS = ("person",)  # the default `moving_classes`, which a table need not have
SYNONYMS = {
    "couch": "sofa", "settee": "sofa", "fridge": "refrigerator", "tv": "television",
    "rug": "floor mat", "mat": "floor mat", "cushion": "pillow", "cupboard": "cabinet",
    "bookcase": "bookshelf", "shelf": "shelves", "nightstand": "night stand",
    "bedside table": "night stand", "chest of drawers": "dresser", "worktop": "counter",
    "countertop": "counter", "bath": "bathtub", "blind": "blinds", "people": "person",
}  # fmt: skip
MISSPELT = 0.8  # the share of letters that agree
GOLDEN_RATIO = 0.618034


class SemanticClass(BaseModel):
    """One class of a table: its id in label images, its name and its display colour."""

    model_config = ConfigDict(frozen=True)

    id: int = Field(gt=UNKNOWN, le=255)
    name: str = Field(pattern=r"^[^\x00-\x1f]+$")  # it is printed, so no control codes
    colour: str = Field(pattern=r"^#[0-9a-fA-F]{6}$")


class ClassTable(BaseModel):
    """The classes that a model tells apart. Its output channel i stands for `classes[i]`."""

    model_config = ConfigDict(frozen=True)

    classes: tuple[SemanticClass, ...] = Field(min_length=2)

    @model_validator(mode="after")
    def _refuse_repeats(self) -> Self:
        keys = Counter(key for entry in self.classes for key in (entry.id, entry.name.casefold()))
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise ValueError(f"class {repeated[0]!r} is given twice")
        return self

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def ids(self) -> np.ndarray:
        """The class id of each channel."""
        return np.array([entry.id for entry in self.classes], np.uint8)

    @property
    def channel_of_id(self) -> np.ndarray:
        """The channel of each class id; -1 for unknown and ids not in the table."""
        channels = np.full(256, -1)
        channels[self.ids] = np.arange(len(self))
        return channels

    @property
    def names(self) -> dict[int, str]:
        return {entry.id: entry.name for entry in self.classes}

    @property
    def palette(self) -> np.ndarray:
        """The RGB colour of each class id; black for ids that are not in the table."""
        palette = np.zeros((256, 3), np.uint8)
        palette[self.ids] = [tuple(bytes.fromhex(entry.colour[1:])) for entry in self.classes]
        return palette

    def means_the_same_as(self, other: "ClassTable") -> bool:
        """Returns whether ids, names and their order match. Colours may differ."""
        return list(self.names.items()) == list(other.names.items())

    def channel_named(self, name: str) -> int:
        """Returns what `find_channel` does, but raises InputError if there is no such class."""
        if (channel := self.find_channel(name)) is None:
            raise InputError(self.lack_of(name))
        return channel

    def lack_of(self, name: str) -> str:
        """Returns the message for a name that is of no class."""
        return f"There is no class '{name.strip()}'; the nearest is '{self.nearest_name(name)}'."

    def find_channel(self, name: str) -> int | None:
        """Returns the channel of a class by its name in any case, its plural, or a synonym."""
        names, wanted = [entry.name.casefold() for entry in self.classes], name.strip().casefold()
        forms = [wanted, wanted.removesuffix("s"), wanted.removesuffix("es")]
        forms += [SYNONYMS.get(form, "") for form in forms]
        return next((names.index(form) for form in forms if form in names), None)

    def is_misspelt(self, name: str) -> bool:
        """Whether a name that is of no class is spelt nearly like one."""
        names = _normalised(name), _normalised(self.nearest_name(name))
        return difflib.SequenceMatcher(None, *names).ratio() >= MISSPELT

    def nearest_name(self, name: str) -> str:
        """Returns the class name that is spelt most like `name`."""
        names = {_normalised(entry.name): entry.name for entry in self.classes}
        return names[difflib.get_close_matches(_normalised(name), names, n=1, cutoff=0)[0]]

    def channels_named(self, names: str, usual: tuple[str, ...] = ()) -> list[int]:
        """Returns the channels of a comma-separated list of class names.

        Names in `usual` come from a default setting, so they are skipped if the table lacks them.
        """
        lacking = set(usual) - {entry.name.casefold() for entry in self.classes}
        wanted = (name.strip() for name in names.split(","))
        return [self.channel_named(name) for name in wanted if name and name not in lacking]

    def translation_to(self, other: "ClassTable") -> np.ndarray:
        """Returns a look-up table from our ids to the same names' ids in `other`.

        A class that `other` lacks gets 0. Case is ignored. Spaces, hyphens and underscores are
        ignored too, unless they decide between two names.
        """
        translation = np.zeros(256, np.uint8)
        for spelling in (_normalised, str.casefold):
            id_of_name = {spelling(entry.name): entry.id for entry in other.classes}
            for entry in self.classes:
                translation[entry.id] = id_of_name.get(spelling(entry.name), translation[entry.id])
        return translation


def nyu40() -> ClassTable:
    """Returns the 40 classes of the NYU Depth V2 benchmark."""
    return read_class_table(NYU40)


def nyu13_groups() -> dict[int, str]:
    """Returns the name of the NYU-13 group that each NYU-40 id belongs to."""
    return {int(row["id"]): row["group"] for row in read_class_rows(NYU40)}


def class_table_in(folder: Path) -> ClassTable:
    """Returns the table in a folder's classes.csv, or NYU-40 if there is no such file."""
    path = folder / "classes.csv"
    return read_class_table(path if path.exists() else NYU40)


def read_class_table(path: Path) -> ClassTable:
    """Reads a CSV file with the columns id, name and, optionally, colour."""
    nyu_colours = {row["name"]: row["colour"] for row in read_class_rows(NYU40)}
    classes = [
        row | {"colour": row.get("colour") or nyu_colours.get(row["name"]) or _spread_colour(index)}
        for index, row in enumerate(read_class_rows(path))
        if row["id"] != str(UNKNOWN)
    ]
    table = validated(ClassTable, {"classes": classes}, source=str(path))
    return ClassTable(classes=tuple(sorted(table.classes, key=lambda entry: entry.id)))


def write_class_table(path: Path, table: ClassTable) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        rows.writerow(["id", "name", "colour"])
        for entry in table.classes:
            # A spreadsheet would run =A1. After a space, which reading strips, it is text.
            name = f" {entry.name}" if entry.name[0] in "=+-@" else entry.name
            rows.writerow([entry.id, name, entry.colour])


def read_class_rows(path: Path) -> list[dict[str, str]]:
    """Returns a class file's rows by column name. Titles may precede its header."""
    lines = read_text(path).splitlines(keepends=True)
    for delimiter in ",;\t":
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for row in rows:
            header = [name.strip().lower().replace("color", "colour") for name in row]
            if {"id", "name"} <= set(header):
                filled = (row for row in rows if any(row) and not row[0].startswith("# "))
                stripped = (map(str.strip, row) for row in filled)
                return [dict(zip_longest(header, row, fillvalue="")) for row in stripped]
    raise InputError(f"{path} needs a header row with the columns id and name.")


def _normalised(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def _spread_colour(index: int) -> str:
    """Returns a colour whose hue is far from those of the neighbouring indices."""
    rgb = colorsys.hsv_to_rgb(index * GOLDEN_RATIO % 1, 0.9 - 0.2 * (index % 3), 0.95)
    return "#" + bytes(round(255 * channel) for channel in rgb).hex()
