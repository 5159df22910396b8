"""RVL, the run-length code for depth of Wilson (ISS 2017), as compressedDepth stores it."""

import struct

import numpy as np

from pvmap.common.compiling import jit
from pvmap.errors import InputError
from pvmap.io.images import check_size

SIZE = struct.Struct("<II")  # columns, rows
MAX_SHIFT = 30


def decode_rvl(payload: bytes) -> np.ndarray:
    """Returns the 16-bit image of an RVL stream that starts with its width and height."""
    if len(payload) > SIZE.size:
        width, height = SIZE.unpack_from(payload)
        check_size(width, height, "An RVL image")
        words = np.frombuffer(payload, "<u4", (len(payload) - SIZE.size) // 4, SIZE.size)
        pixels = np.zeros(width * height, np.uint16)
        if _fill(words, pixels):
            return pixels.reshape(height, width)
    raise InputError("An RVL image is damaged.")


@jit()
def _fill(words: np.ndarray, pixels: np.ndarray) -> bool:
    """Decodes the stream into `pixels`, and returns False if it is damaged.

    Each run holds a count of zeros, a count of readings, and a zigzag-coded delta for each reading.
    """
    at = filled = reading = 0
    while filled < len(pixels):
        zeros, at = _number(words, at)
        count, at = _number(words, at)
        filled += zeros
        if zeros < 0 or count < 0 or filled + count > len(pixels):
            return False
        for index in range(filled, filled + count):
            zigzag, at = _number(words, at)
            if zigzag < 0:
                return False
            reading += (zigzag >> 1) ^ -(zigzag & 1)
            pixels[index] = reading
        filled += count
    return True


@jit(inline="always")
def _number(words: np.ndarray, at: int) -> tuple[int, int]:
    """Returns the variable-length number at nibble `at`, or -1 if it is bad, and the next `at`.

    Each nibble holds three bits, the lowest first, and a flag that more follow.
    """
    value = shift = 0
    while at < 8 * len(words) and shift <= MAX_SHIFT:
        nibble = np.int64(words[at // 8]) >> (28 - 4 * (at % 8))
        value, at, shift = value | int(nibble & 7) << shift, at + 1, shift + 3
        if not nibble & 8:
            return value, at
    return -1, at
