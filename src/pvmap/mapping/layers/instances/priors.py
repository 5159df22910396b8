"""What is known of common classes before any is seen: how large they are, and how they stand."""

from typing import NamedTuple, Self

import numpy as np

from pvmap.semantics.classes import STRUCTURE, ClassTable

# The length and height, in metres, that must have been seen of a thing before it is named so.
LEAST_M = {
    "bed": (1.3, 0.2), "sofa": (0.9, 0.3), "chair": (0.3, 0.2), "table": (0.4, 0.0),
    "desk": (0.7, 0.0), "counter": (0.5, 0.0), "cabinet": (0.3, 0.3), "dresser": (0.6, 0.4),
    "night stand": (0.3, 0.3), "bookshelf": (0.5, 0.5), "shelves": (0.5, 0.3),
    "refrigerator": (0.45, 0.7), "door": (0.5, 1.0), "window": (0.35, 0.35),
    "curtain": (0.25, 0.6), "blinds": (0.4, 0.4), "floor mat": (0.5, 0.0), "mirror": (0.3, 0.3),
    "whiteboard": (0.5, 0.4), "television": (0.4, 0.25), "bathtub": (1.0, 0.3),
    "shower curtain": (0.5, 1.0), "toilet": (0.35, 0.3), "sink": (0.3, 0.0),
    "other furniture": (0.25, 0.25), "picture": (0.15, 0.15), "pillow": (0.25, 0.1),
}  # fmt: skip
PLANES = ("wall", "floor", "ceiling")
TABLES = ("table", "desk")
ALIKE = {"desk": "table", "bookshelf": "shelves"}  # even people often disagree on these
# These often lie against others of their class, so touching does not make two of them one.
LOOSE = ("other prop", "pillow", "box", "bag", "books", "paper", "clothes", "towel", "picture")
# Of the classes above, only these can lie in the plane of a wall, floor or ceiling.
FLUSH = (
    "picture", "door", "window", "mirror", "whiteboard", "blinds", "curtain", "shower curtain",
    "television", "cabinet", "refrigerator", "floor mat", "paper", "towel", "clothes",
)  # fmt: skip
# The network gives this class to a part, such as a headboard, whose whole it does not see.
VAGUE, VAGUE_WEIGHT = "other furniture", 0.5


class Priors(NamedTuple):
    """The priors by channel. A class that is not named above may have any size and place."""

    names: np.ndarray
    least_m: np.ndarray  # (classes, 2)
    weights: np.ndarray  # of each class's probability, when classes compete
    is_structure: np.ndarray
    is_plane: np.ndarray
    is_loose: np.ndarray
    is_table: np.ndarray
    are_alike: np.ndarray  # (classes, classes)
    stands_out: np.ndarray  # from walls, floors and ceilings

    @classmethod
    def of(cls, classes: ClassTable) -> Self:
        names = np.array([name.casefold() for name in classes.names.values()])
        kinds = np.array([ALIKE.get(name, name) for name in names])
        return cls(
            names,
            np.array([LEAST_M.get(name, (0.0, 0.0)) for name in names]),
            np.where(names == VAGUE, VAGUE_WEIGHT, 1.0),
            np.isin(names, STRUCTURE),
            np.isin(names, PLANES),
            np.isin(names, LOOSE),
            np.isin(names, TABLES),
            np.equal.outer(kinds, kinds),
            np.isin(names, [*LEAST_M, *LOOSE]) & ~np.isin(names, FLUSH),
        )
