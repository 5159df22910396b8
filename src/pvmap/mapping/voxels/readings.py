"""Prepares a depth image for fusion, and packs all that a voxel needs of a pixel into 32 bits."""

from typing import NamedTuple

import cv2
import numpy as np

from pvmap.common.compiling import jit

# The fields of a pixel, above its 16 bits of depth in millimetres.
FREE_SHIFT, FREE_ALL = 16, 255  # the share of the depth over which nearby rays are empty too
SLANT_SHIFT, SLANT_ALL = 24, 63  # turns a gap in depth into a distance; 0 if not to be fused
MOVER = 1 << 30  # it shows a moving class
BLEED = 1 << 31  # it lies just behind an outline, and may have the foreground's label

WINDOW = np.ones((5, 5), np.uint8)  # of pixels, all of which must reach past a voxel to clear it
PINHOLE = np.ones((3, 3), np.uint8)
LABEL_BLEED = np.ones((7, 7), np.uint8)
AROUND_MOVERS = np.ones((3, 3), np.uint8)  # a label's outline is not exact
STEEP, CLIFF = np.float32(0.012), np.float32(0.05)  # steps between pixels, as shares of the depth
REACH = 6  # in pixels, over which a surface's slope is measured
MIN_SLANT = np.float32(0.12)
ZERO, ONE = np.float32(0), np.float32(1)


class Readings(NamedTuple):
    """A depth image as the fusion kernels read it."""

    pixels: np.ndarray  # uint32, packed as above
    sources: np.ndarray  # int32: how far away, in the flat image, the pixel's reading was made
    lens: tuple[float, float, float, float]  # fx, fy, cx, cy
    voxels_per_mm: float
    max_depth: float  # in voxels


def readings_of(
    depth_mm: np.ndarray,
    pinhole: np.ndarray,
    movers: np.ndarray,
    max_range_m: float,
    voxel_size_m: float,
) -> Readings:
    """Returns the readings of a depth image. `movers` is a mask of any size over the picture."""
    far_holes = depth_mm - np.uint16(1)  # holes wrap around to far away
    known = cv2.morphologyEx((depth_mm > 0).view(np.uint8), cv2.MORPH_CLOSE, PINHOLE)
    free_mm = (cv2.erode(far_holes, WINDOW) + np.uint16(1)) * cv2.erode(known, WINDOW)
    moving = np.zeros(depth_mm.shape, np.uint8)
    if movers.any():
        levels = movers.view(np.uint8) + cv2.dilate(movers.view(np.uint8), AROUND_MOVERS)
        moving = cv2.resize(levels, depth_mm.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    padded = cv2.copyMakeBorder(depth_mm, *[REACH] * 4, cv2.BORDER_CONSTANT).astype(np.float32)
    fx, fy, cx, cy = lens = tuple(pinhole.astype(np.float32))
    pixels = _packed(
        padded, free_mm, cv2.erode(far_holes, LABEL_BLEED), moving, lens, 1000 * max_range_m
    )
    sources, voxel_mm = np.zeros(pixels.shape, np.int32), 1000 * voxel_size_m
    _widen_thin_things(pixels, sources, fx * voxel_mm, 1)
    _widen_thin_things(pixels.T, sources.T, fy * voxel_mm, pixels.shape[1])
    units = np.float32([1 / voxel_mm, max_range_m / voxel_size_m])
    return Readings(pixels, sources, (fx, fy, cx, cy), *units)


@jit(fastmath=True, error_model="numpy")
def _packed(
    padded: np.ndarray,
    free_mm: np.ndarray,
    nearest_mm: np.ndarray,
    moving: np.ndarray,
    lens: tuple[float, float, float, float],
    max_depth_mm: float,
) -> np.ndarray:
    (fx, fy, cx, cy), (height, width), d = lens, free_mm.shape, padded
    pixels, slants = np.empty((height, width), np.uint32), np.empty(width, np.float32)
    limit = np.float32(max_depth_mm)
    for v in range(height):
        r, y = v + REACH, (np.float32(v) - cy) / fy
        row, above, below = d[r], d[r - REACH, REACH:], d[r + REACH, REACH:]
        for u in range(width):  # a plane is linear in inverse depth
            inverse = ONE / row[u + REACH]
            a = fx * _slope(row[u], inverse, row[u + 2 * REACH])
            b = fy * _slope(above[u], inverse, below[u])
            c = inverse - a * (np.float32(u) - cx) / fx - b * y
            slants[u] = min(max(inverse / np.sqrt(a * a + b * b + c * c), MIN_SLANT), ONE)
        p, q, s, t = d[r - 3, REACH:], d[r - 2, REACH:], d[r - 1, REACH:], d[r + 1, REACH:]
        w, x, line = d[r + 2, REACH:], d[r + 3, REACH:], row[REACH - 3 :]
        for u in range(width):
            depth = line[u + 3]
            across = _is_flying(
                line[u], line[u + 1], line[u + 2], depth, line[u + 4], line[u + 5], line[u + 6]
            )
            down = _is_flying(p[u], q[u], s[u], depth, t[u], w[u], x[u])
            usable = (depth > 0) & (depth <= limit) & ~across & ~down
            slants[u] = slants[u] if usable else ZERO
        frees, nearests, moves, out = free_mm[v], nearest_mm[v], moving[v], pixels[v]
        for u in range(width):
            free = np.float32(frees[u])
            depth = max(line[u + 3], free)  # a pinhole takes its neighbours' depth
            share = np.int32(np.float32(FREE_ALL) * free / max(depth, ONE))
            slant = np.int32(slants[u] * np.float32(SLANT_ALL) + np.float32(0.5))
            bleeds = np.float32(nearests[u]) < np.float32(0.75) * depth
            out[u] = (
                np.int32(depth)
                | share << FREE_SHIFT
                | (slant << SLANT_SHIFT if moves[u] == 0 else 0)
                | (MOVER if moves[u] == 2 else 0)
                | (BLEED if bleeds else 0)
            )
    return pixels


@jit(inline="always", fastmath=True, error_model="numpy")
def _slope(before: float, inverse: float, after: float) -> float:
    """Returns the slope of inverse depth by the minmod rule, which ignores outlines and noise."""
    left, right = inverse - ONE / max(before, ONE), ONE / max(after, ONE) - inverse
    left, right = left if before > 0 else right, right if after > 0 else left
    gentler = left if abs(left) < abs(right) else right
    return gentler / np.float32(REACH) if (left * right > 0) & (before + after > 0) else ZERO


@jit(inline="always", fastmath=True, error_model="numpy")
def _is_flying(a: float, b: float, c: float, depth: float, e: float, f: float, g: float) -> bool:
    """Tells whether the middle of seven pixels floats between two surfaces at an outline.

    A floor seen at a low angle is steep too, but stays so beyond those pixels.
    """
    between = (c > 0) & (e > 0) & ((depth - c) * (e - depth) > 0)
    step, beyond = min(abs(depth - c), abs(e - depth)), min(abs(b - a), abs(g - f))
    ramp = (step > STEEP * depth) & (step > beyond + beyond)
    return bool(between & (ramp | (step > CLIFF * depth)))


@jit(error_model="numpy")
def _widen_thin_things(
    pixels: np.ndarray, sources: np.ndarray, voxel_pixel_mm: float, stride: int
) -> None:
    """Widens, along rows, what is thinner than a voxel, so that it covers some voxel's centre."""
    height, width = pixels.shape
    depths = np.zeros(width + 1, np.int32)
    for v in range(height):
        for u in range(width):
            depths[u] = _fused_depth(pixels[v, u])
        start, last = 0, 0  # where the present foreground began; the last pixel's depth
        for u in range(width + 1):
            depth = depths[u]
            if _is_before(depth, last):
                start = u
            elif _is_before(last, depth):
                spare = voxel_pixel_mm / last - (u - start)
                for step in range(int(np.ceil(spare)) if start >= 0 else 0):
                    source, to = (
                        (start, start - 1 - step // 2) if step & 1 else (u - 1, u + step // 2)
                    )
                    if 0 <= to < width and _is_before(last, depths[to]):
                        pixels[v, to] = pixels[v, source]
                        sources[v, to] = sources[v, source] + stride * (source - to)
                start = -1
            last = depth


@jit(inline="always")
def _fused_depth(pixel: int) -> int:
    return np.int64(pixel & 0xFFFF) if pixel >> SLANT_SHIFT & SLANT_ALL else 0


@jit(inline="always")
def _is_before(depth: int, other: int) -> bool:
    """Tells whether a reading is well in front of another, or of a hole."""
    return (depth > 0) & ((other == 0) | (depth + (depth >> 4) < other))


@jit(inline="always", fastmath=True, error_model="numpy")
def look_up(
    readings: Readings,
    origin: tuple[float, float, float],
    offsets: np.ndarray,
    depths: np.ndarray,
    places: np.ndarray,
    pixels: np.ndarray,
) -> None:
    """Projects the points `origin + offsets`, given in voxels in the camera's frame.

    Fills in each one's depth, its place in the flat image, and its pixel, which is 0 if it is
    out of view.
    """
    (fx, fy, cx, cy), (height, width) = readings.lens, readings.pixels.shape
    right, bottom, half = np.float32(width), np.float32(height), np.float32(0.5)
    xs, ys, zs, image = offsets[0], offsets[1], offsets[2], readings.pixels.reshape(-1)
    for i in range(len(depths)):
        depths[i] = z = origin[2] + zs[i]
        inverse = ONE / z
        u = fx * (origin[0] + xs[i]) * inverse + (cx + half)
        v = fy * (origin[1] + ys[i]) * inverse + (cy + half)
        in_view = (z > 0) & (u >= 0) & (u < right) & (v >= 0) & (v < bottom)
        places[i] = np.int32(np.int32(v) * np.int32(width) + np.int32(u)) if in_view else -1
    for i in range(len(depths)):
        place = places[i]
        pixels[i] = image[np.uint32(max(place, 0))] * (place >= 0)


@jit(inline="always", fastmath=True, error_model="numpy")
def unpacked(pixel: int, voxels_per_mm: float) -> tuple[float, float, float]:
    """Returns a pixel's depth and the depth up to which it is surely free, in voxels; and slant."""
    depth = np.float32(np.int32(pixel & 0xFFFF)) * voxels_per_mm
    share = np.float32(np.int32(pixel >> FREE_SHIFT & FREE_ALL)) * np.float32(1 / FREE_ALL)
    slant = np.float32(np.int32(pixel >> SLANT_SHIFT & SLANT_ALL)) * np.float32(1 / SLANT_ALL)
    return depth, depth * share, slant
