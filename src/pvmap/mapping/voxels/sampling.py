"""Back-projects a depth image to one sample for each voxel that it shows, grouped by chunk."""

import numpy as np

from pvmap.common.compiling import jit
from pvmap.mapping.voxels.chunk import CHUNK_BITS, FINE_BITS, SIDE, cell_at

SAMPLE = np.dtype([(field, "u2") for field in ("x", "y", "z", "u", "v", "cell")], align=True)
HALF_VOXEL = 1 << FINE_BITS - 1
STEEP, CLIFF = 0.012, 0.05  # steps between neighbouring pixels, as shares of the depth


@jit(fastmath=True, error_model="numpy")
def sample_voxels(
    depth_mm: np.ndarray,
    wanted: np.ndarray,
    max_depth_mm: float,
    pinhole: np.ndarray,
    T_fine_mm: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the samples, their chunks' keys, and the index at which each chunk's samples end.

    `T_fine_mm` takes millimetres in the camera's frame to fixed-point positions in the map. All
    points in a voxel count as one observation, represented by the point nearest its centre.
    """
    fx, fy, cx, cy = pinhole
    m, (height, width) = T_fine_mm, depth_mm.shape
    points, chunk_of, count = np.empty(depth_mm.size, SAMPLE), np.empty(depth_mm.size, np.int32), 0
    # Chunks are numbered as they are met, in a table of all that the camera's rays can reach.
    longest = np.sqrt(1 + (max(cx, width - cx) / fx) ** 2 + (max(cy, height - cy) / fy) ** 2)
    reach = (int(longest * np.sqrt(np.sum(m[0, :3] ** 2)) * max_depth_mm) >> CHUNK_BITS) + 2
    x0, y0, z0 = [(int(m[axis, 3]) >> CHUNK_BITS) - reach for axis in range(3)]
    numbers = np.zeros((2 * reach + 1, 2 * reach + 1, 2 * reach + 1), np.int32)
    keys, chunks = np.empty((depth_mm.size, 3), np.int32), 0
    for v in range(height):
        down = (v - cy) / fy
        for u in range(width):
            if not wanted[v, u] or depth_mm[v, u] > max_depth_mm:
                continue
            right, depth = (u - cx) / fx, depth_mm[v, u]
            x = int(np.floor((m[0, 0] * right + m[0, 1] * down + m[0, 2]) * depth + m[0, 3]))
            y = int(np.floor((m[1, 0] * right + m[1, 1] * down + m[1, 2]) * depth + m[1, 3]))
            z = int(np.floor((m[2, 0] * right + m[2, 1] * down + m[2, 2]) * depth + m[2, 3]))
            key = (x >> CHUNK_BITS, y >> CHUNK_BITS, z >> CHUNK_BITS)
            number = numbers[key[0] - x0, key[1] - y0, key[2] - z0] - 1
            if number < 0:
                keys[chunks, 0], keys[chunks, 1], keys[chunks, 2] = key
                number, chunks = chunks, chunks + 1
                numbers[key[0] - x0, key[1] - y0, key[2] - z0] = chunks
            point = points[count]
            point.x, point.y, point.z, point.u, point.v = x, y, z, u, v
            point.cell, chunk_of[count] = cell_at(point.x, point.y, point.z), number
            count += 1
    samples, ends = _one_for_each_voxel(points[:count], chunk_of[:count], chunks)
    return samples, keys[:chunks], ends


@jit()
def _one_for_each_voxel(
    points: np.ndarray, chunk_of: np.ndarray, chunks: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sorts the points by chunk (counting sort), and keeps the most central one of each voxel."""
    ends = np.zeros(chunks + 1, np.int64)
    for chunk in chunk_of:
        ends[chunk + 1] += 1
    ends, order = np.cumsum(ends)[:-1], np.empty(len(points), np.int32)
    for i, chunk in enumerate(chunk_of):
        order[ends[chunk]] = i
        ends[chunk] += 1
    samples, count, start = np.empty_like(points), 0, 0
    best = np.full(SIDE**3, 1 << 62, np.int64)  # by cell: the offset, then the point's index
    for chunk in range(chunks):
        first = count
        for i in order[start : ends[chunk]]:
            point = points[i]
            offset = _off_centre(point.x) + _off_centre(point.y) + _off_centre(point.z)
            samples[count].cell = point.cell
            count += best[point.cell] == 1 << 62
            best[point.cell] = min(best[point.cell], offset << 32 | i)
        for row in range(first, count):
            cell = samples[row].cell
            samples[row], best[cell] = points[best[cell] & 0xFFFFFFFF], 1 << 62
        start, ends[chunk] = ends[chunk], count
    return samples[:count], ends


@jit(inline="always")
def _off_centre(position: int) -> int:
    return abs((position & 2 * HALF_VOXEL - 1) - HALF_VOXEL)


@jit(fastmath=True, error_model="numpy")
def on_surfaces(depth_mm: np.ndarray) -> np.ndarray:
    """Returns a mask of the valid readings, without the flying pixels at depth edges."""
    height, width = depth_mm.shape
    d = np.zeros((height + 6, width + 6), np.float32)
    for v in range(height):
        for u in range(width):
            d[v + 3, u + 3] = depth_mm[v, u]
    solid = np.empty((height, width), np.bool_)
    for v in range(height):
        r0, r1, r2, r3 = d[v], d[v + 1], d[v + 2], d[v + 3]
        r4, r5, r6 = d[v + 4], d[v + 5], d[v + 6]
        for u in range(width):
            c = u + 3
            across = _is_flying(r3[u], r3[u + 1], r3[u + 2], r3[c], r3[u + 4], r3[u + 5], r3[u + 6])
            down = _is_flying(r0[c], r1[c], r2[c], r3[c], r4[c], r5[c], r6[c])
            solid[v, u] = (r3[c] > 0) & ~across & ~down
    return solid


@jit(inline="always", fastmath=True, error_model="numpy")
def _is_flying(a: float, b: float, c: float, depth: float, e: float, f: float, g: float) -> bool:
    """Returns whether the middle of seven pixels in a line is a flying pixel.

    A floor at a grazing angle is steep too, but stays steep beyond the nearest neighbours.
    """
    between = (c > 0) & (e > 0) & ((depth - c) * (e - depth) > 0)
    step, beyond = min(abs(depth - c), abs(e - depth)), min(abs(b - a), abs(g - f))
    ramp = (step > np.float32(STEEP) * depth) & (step > beyond + beyond)
    return bool(between & (ramp | (step > np.float32(CLIFF) * depth)))
