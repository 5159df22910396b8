"""Keeps each surface voxel's class evidence and colour, which follow the surface as it moves."""

from typing import Any, NamedTuple

import numpy as np

from pvmap.common.compiling import jit, loop_kernel, prefetch
from pvmap.mapping.voxels import bayes
from pvmap.mapping.voxels.chunk import CERTAIN, FINE_BITS, SIDE, UNIT, VOXEL, cell_at
from pvmap.mapping.voxels.readings import BLEED, Readings
from pvmap.semantics.labelled_frame import UNSURE

NEW_VIEWPOINT = np.cos(np.radians(12))
SLOT_BITS, AHEAD = 16, 6
DOUBT = 0.5  # the exponent of a doubtful view's probabilities
AXIS_STEPS = np.array([1 << 42, 1 << 21, 1])  # make one number of a voxel's coordinates


class Departed(NamedTuple):
    """A hash table of the records whose cells the surface has just left, for others to inherit."""

    rows: np.ndarray  # by slot: the row + 1, or 0; and last, the number of rows in use
    places: np.ndarray
    voxels: np.ndarray
    costs: np.ndarray


def departed_table(classes: int) -> Departed:
    capacity = 1 << SLOT_BITS - 1
    rows, places = np.zeros(2 * capacity + 1, np.uint16), np.empty(capacity, int)
    return Departed(rows, places, np.empty(capacity, VOXEL), np.empty((capacity, classes), "u2"))


@loop_kernel
def remove(
    voxels: np.ndarray,
    costs: np.ndarray,
    rows: np.ndarray,
    size: int,
    cells: np.ndarray,
    key: tuple[int, int, int],
    departed: Departed,
) -> int:
    """Moves the records of these cells out of a chunk, and returns its new size."""
    for cell in cells:
        row, size = rows[cell] - 1, size - 1
        place = _place(key, voxels[row])
        kept = departed.rows[-1]
        if kept < len(departed.places):
            departed.places[kept] = place
            departed.rows[_slot(departed, place)] = departed.rows[-1] = kept + 1
            _copy(voxels, costs, row, departed.voxels, departed.costs, kept)
        _copy(voxels, costs, size, voxels, costs, row)
        rows[cell_at(voxels[row].x, voxels[row].y, voxels[row].z)] = row + 1
        rows[cell] = 0
    return size


@loop_kernel
def label(
    voxels: np.ndarray,
    costs: np.ndarray,
    rows: np.ndarray,
    size: int,
    samples: np.ndarray,
    key: tuple[int, int, int],
    departed: Departed,
    camera_at: tuple[float, float, float],
    readings: Readings,
    colours: np.ndarray,
    seen_costs: np.ndarray,
    keyframe: int,
    plain: bool,
) -> int:
    """Updates the record of each sample by what its pixel shows, and returns the chunk's size.

    `camera_at` is in the units of a voxel's position.
    """
    (height, width), (grid_rows, grid_columns, classes) = readings.pixels.shape, seen_costs.shape
    per_row, per_column = grid_rows / height, grid_columns / width
    seen = seen_costs.reshape(-1, classes)
    guess_cost = max(-bayes.VIEW_UNITS * np.log(1 / classes + UNSURE), 1)
    pixels, sources = readings.pixels.reshape(-1), readings.sources.reshape(-1)
    for index, sample in enumerate(samples):
        # Waiting for memory would take a third of the time.
        later = samples[min(index + AHEAD, len(samples) - 1)]
        row, (v, u) = rows[later.cell] - 1, divmod(np.uint32(later.pixel), np.uint32(width))
        cell = int((v + 0.5) * per_row) * grid_columns + int((u + 0.5) * per_column)
        prefetch(voxels, row * voxels.itemsize)
        prefetch(costs, row * 2 * classes)
        prefetch(costs, (row + 1) * 2 * classes - 1)
        prefetch(seen, cell * classes)
        prefetch(seen, (cell + 1) * classes - 1)
        prefetch(colours, 3 * later.pixel)
        prefetch(sources, 4 * later.pixel)

        if rows[sample.cell] == 0:
            rows[sample.cell], size = size + 1, size + 1
            _start(voxels, costs, size - 1, _place(key, sample), sample.steep_axis, departed)
        row = rows[sample.cell] - 1
        voxel = voxels[row]
        voxel.x, voxel.y, voxel.z, voxel.keyframe = sample.x, sample.y, sample.z, keyframe
        voxel.normal_x, voxel.normal_y = sample.normal_x, sample.normal_y
        voxel.normal_z = sample.normal_z
        # A doubtful view labels only a voxel that has no better one, and then has no weight.
        is_sound = sample.is_shown and not pixels[sample.pixel] & BLEED
        v, u = divmod(np.uint32(sample.pixel + sources[sample.pixel]), np.uint32(width))
        cell = int((v + 0.5) * per_row) * grid_columns + int((u + 0.5) * per_column)
        is_guess = bayes.least_cost(seen, cell) >= guess_cost  # any earlier label is better
        is_sound &= not is_guess
        if (voxel.weight and not is_sound) or (voxel.confidence and is_guess):
            continue

        x, y, z = sample.x - camera_at[0], sample.y - camera_at[1], sample.z - camera_at[2]
        scale = UNIT / np.sqrt(x * x + y * y + z * z)
        along = x * voxel.seen_along_x + y * voxel.seen_along_y + z * voxel.seen_along_z
        weight, viewpoints = bayes.SAME_VIEW_WEIGHT, int(voxel.viewpoints)
        if viewpoints == 0 or along * scale < NEW_VIEWPOINT * UNIT**2:
            weight, viewpoints = bayes.NEW_VIEW_WEIGHT, min(viewpoints + 1, 255)
            voxel.seen_along_x, voxel.seen_along_y = np.rint(x * scale), np.rint(y * scale)
            voxel.seen_along_z = np.rint(z * scale)

        keep, gain = 1.0 if voxel.weight else 0.0, 1.0
        if not plain:
            keep, gain = bayes.calibrated_exponents(
                voxel.weight, voxel.viewpoints, weight, viewpoints
            )
        gain *= 1.0 if is_sound else DOUBT
        voxel.channel, confidence = bayes.update(costs, row, seen, cell, keep, gain)
        voxel.confidence = confidence * CERTAIN + 0.5

        share = weight / (voxel.weight + weight)
        voxel.red = _blend(voxel.red, colours[v, u, 0], share)
        voxel.green = _blend(voxel.green, colours[v, u, 1], share)
        voxel.blue = _blend(voxel.blue, colours[v, u, 2], share)
        if is_sound:
            voxel.weight = min(voxel.weight + weight, bayes.MAX_WEIGHT)
            voxel.viewpoints = viewpoints
    return size


@jit(inline="always")
def _start(
    voxels: np.ndarray, costs: np.ndarray, row: int, place: int, axis: int, departed: Departed
) -> None:
    """Gives a new surface voxel the record of the one that the surface came from, or none."""
    for step in (1, -1, 2, -2):
        source = place + step * AXIS_STEPS[axis]
        kept = departed.rows[_slot(departed, source)] - 1
        if kept >= 0:
            _copy(departed.voxels, departed.costs, kept, voxels, costs, row)
            return
    costs[row] = voxels[row].weight = voxels[row].viewpoints = voxels[row].confidence = 0
    voxels[row].object = voxels[row].judged_channel = voxels[row].judged_confidence = 0


@jit(inline="always")
def _copy(
    voxels: np.ndarray, costs: np.ndarray, row: int, to: np.ndarray, to_costs: np.ndarray, at: int
) -> None:
    to[at] = voxels[row]
    for channel in range(costs.shape[1]):
        to_costs[at, channel] = costs[row, channel]


@jit()
def _place(key: tuple[int, int, int], voxel: Any) -> int:
    x, y, z = voxel.x >> FINE_BITS, voxel.y >> FINE_BITS, voxel.z >> FINE_BITS
    return ((key[0] * SIDE + x) << 42) + ((key[1] * SIDE + y) << 21) + key[2] * SIDE + z


@loop_kernel
def _slot(departed: Departed, place: int) -> np.int64:
    """Returns the slot that has a place, or would get it: Fibonacci hashing and linear probing."""
    slot = np.int64(np.uint64(place) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - SLOT_BITS))
    while departed.rows[slot] and departed.places[departed.rows[slot] - 1] != place:
        slot = (slot + 1) % (1 << SLOT_BITS)
    return slot


@jit(inline="always")
def _blend(old: int, new: int, share: float) -> int:
    return int(old + share * (float(new) - old) + 0.5)
