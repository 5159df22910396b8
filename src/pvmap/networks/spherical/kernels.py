"""The centres of a kernel's cells, in units of the cell radius r (Wang et al., section III-B)."""

import numpy as np

EDGE = 4 / np.sqrt(6)  # equation 2: four neighbouring cells meet in their tetrahedron's centre
LAYER_HEIGHT = 4 / 3
CUBE_EDGE = 2 / np.sqrt(3)  # likewise, eight meet in their cube's centre


def sphere_kernel(size: int = 1) -> np.ndarray:
    """Returns the (cells, 3) centres of close-packed spheres.

    The layers hold 1, 3, 7, 3 and 1 cells at size 1, and 1, 3, 7, 12, 19, 12, 7, 3 and 1 at size 2.
    """
    steps = np.indices((4 * size + 1,) * 2).reshape(2, -1).T - 2 * size
    lattice = EDGE * steps @ np.array([[1, 0], [0.5, np.sqrt(3) / 2]])
    layers = []
    for level in range(-2 * size, 2 * size + 1):
        rings, is_between = divmod(2 * size - abs(level), 2)
        count = 3 * (rings + 1) ** 2 if is_between else 3 * rings * (rings + 1) + 1
        plane = lattice + is_between * EDGE * np.array([0.5, np.sqrt(3) / 6])  # over the hollows
        nearest = np.argsort(np.linalg.norm(plane, axis=1).round(9), kind="stable")[:count]
        layers.append(np.column_stack([plane[nearest], np.full(count, level * LAYER_HEIGHT)]))
    return np.concatenate(layers)


def cubic_kernel(size: int = 1) -> np.ndarray:
    """Returns the (cells, 3) centres of the baseline's cubic grid, 27 at size 1."""
    return CUBE_EDGE * (np.indices((2 * size + 1,) * 3).reshape(3, -1).T - size)


KERNELS = {"sphere": sphere_kernel, "cubic": cubic_kernel}
