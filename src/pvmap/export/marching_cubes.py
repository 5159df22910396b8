"""Triangulates a sparse distance field by marching cubes (Lorensen and Cline), chunk by chunk."""

from collections.abc import Iterable, Iterator
from itertools import pairwise, product

import numpy as np

from pvmap.common.compiling import loop_kernel
from pvmap.mapping.voxels.chunk import SIDE, Key

Corner = tuple[int, ...]  # of a cube: 0 or 1 along each axis
Edge = tuple[int, ...]  # its upper corner, and then its axis

CORNERS = list(product((0, 1), repeat=3))  # in the order of a case's bits
MAX_TRIANGLES = 5  # in a cube


def zero_crossing(fields: Iterable[tuple[Key, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Returns vertices, in voxels, and triangles that wind anticlockwise from the positive side.

    `fields` has each chunk's distances by x, y and z, with 0 for unobserved, in ascending order of
    the keys. A chunk hands its last layers on to those after it, so the mesh has no seams.
    """
    table, counts = _triangle_table()
    ids = np.empty((*(SIDE + 1,) * 3, 3), np.int32)  # of the vertex on each edge
    new_points = np.empty((3 * SIDE**3, 3), np.float32)
    new_triangles = np.empty((MAX_TRIANGLES * SIDE**3, 3), np.int32)
    handed: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}  # by key and axis
    points, triangles, total = bytearray(), bytearray(), 0  # these grow without being copied
    for key, distances in fields:
        padded = np.zeros((SIDE + 1,) * 3, np.float32)
        padded[1:, 1:, 1:] = distances
        for axis in range(3):
            if layer := handed.pop((*key, axis), None):
                np.moveaxis(padded, axis, 0)[0], np.moveaxis(ids, axis, 0)[0] = layer
        crossed, made = _march(padded, ids, total, table, counts, new_points, new_triangles)
        points.extend(new_points[:crossed] + np.array(key, np.float32) * SIDE)
        triangles.extend(new_triangles[:made])
        total += crossed
        for axis in range(3):
            if (last := np.moveaxis(padded, axis, 0)[-1]).any():
                after = (key[each] + (each == axis) for each in range(3))
                handed[*after, axis] = last.copy(), np.moveaxis(ids, axis, 0)[-1].copy()
    return (
        np.frombuffer(points, np.float32).reshape(-1, 3),
        np.frombuffer(triangles, np.int32).reshape(-1, 3),
    )


@loop_kernel
def _march(
    padded: np.ndarray,
    ids: np.ndarray,
    first_id: int,
    table: np.ndarray,
    counts: np.ndarray,
    points: np.ndarray,
    triangles: np.ndarray,
) -> tuple[int, int]:
    """Meshes the edges and cubes that end in a chunk, and counts its new points and triangles."""
    crossed, made = 0, 0
    for cell in range(SIDE**3):
        x, y, z = cell // SIDE**2, cell // SIDE % SIDE, cell % SIDE
        upper = padded[x + 1, y + 1, z + 1]
        if upper == 0:
            continue
        for axis in range(3):
            lower = padded[x + (axis != 0), y + (axis != 1), z + (axis != 2)]
            if lower * upper < 0:
                points[crossed, 0], points[crossed, 1] = x + 0.5, y + 0.5
                points[crossed, 2] = z + 0.5
                points[crossed, axis] -= upper / (upper - lower)
                ids[x + 1, y + 1, z + 1, axis] = first_id + crossed
                crossed += 1
        case, is_observed = 0, True
        for bit in range(8):
            distance = padded[x + (bit >> 2), y + (bit >> 1 & 1), z + (bit & 1)]
            case |= 1 << bit if distance > 0 else 0
            is_observed &= distance != 0
        for triangle in range(counts[case] if is_observed else 0):
            for vertex in range(3):
                dx, dy, dz, along = table[case, triangle, vertex]
                triangles[made, vertex] = ids[x + dx, y + dy, z + dz, along]
            made += 1
    return crossed, made


def _triangle_table() -> tuple[np.ndarray, np.ndarray]:
    """Returns the triangles of each case of positive corners, as edges, and their number."""
    table, counts = np.zeros((256, MAX_TRIANGLES, 3, 4), np.uint8), np.zeros(256, np.uint8)
    for case in range(256):
        positive = {corner for bit, corner in enumerate(CORNERS) if case >> bit & 1}
        for outline in _outlines(positive):
            # A triangle that lay in a face of the cube could coincide with one of the next cube.
            fans = (outline[start:] + outline[:start] for start in range(len(outline)))
            fan = min(fans, key=lambda fan: sum(_share_a_face(fan[0], edge) for edge in fan))
            for second, third in pairwise(fan[1:]):
                table[case, counts[case]] = fan[0], second, third
                counts[case] += 1
    return table, counts


def _outlines(positive: set[Corner]) -> Iterator[list[Edge]]:
    """Yields the closed loops of edges that have the positive corners on their left.

    On an ambiguous face the negative corners stay joined, so that a thin thing does not break.
    """
    following = {}
    for face in _faces():
        for index in range(4):
            if face[index] not in positive and face[index - 1] in positive:
                start = next(i for i in range(index - 2, index - 5, -1) if face[i] not in positive)
                following[_edge(face[index - 1], face[index])] = _edge(face[start], face[start + 1])
    while following:
        outline = [next(iter(following))]
        while (edge := following.pop(outline[-1])) != outline[0]:
            outline.append(edge)
        yield outline


def _faces() -> Iterator[list[Corner]]:
    """Yields the corners of each face of a cube, anticlockwise as seen from outside."""
    for axis, side in product(range(3), (0, 1)):
        ring = [(side, u, v) for u, v in ((0, 0), (1, 0), (1, 1), (0, 1))]
        yield [corner[-axis:] + corner[:-axis] for corner in (ring if side else ring[::-1])]


def _edge(one: Corner, other: Corner) -> Edge:
    return *max(one, other), next(axis for axis in range(3) if one[axis] != other[axis])


def _share_a_face(one: Edge, other: Edge) -> bool:
    return any(one[axis] == other[axis] for axis in {0, 1, 2} - {one[3], other[3]})
