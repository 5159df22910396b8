"""Sets up the Python process of a command or a node, before NumPy and OpenCV are imported."""

import ctypes
import gc
import os
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from malloc.h
KEPT_BYTES, LARGE_BYTES = 24 << 20, 12 << 20
YOUNG_OBJECTS = 50_000
SWITCH_S = 0.0005


def tune_process() -> None:
    # Our arrays are small, and idle threads would spin on the cores that the network needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    # Or each frame's memory would go back to the kernel, and return by a thousand page faults.
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
    mallopt(M_MMAP_THRESHOLD, LARGE_BYTES)
    mallopt(M_ARENA_MAX, 1)  # so that threads reuse what the others have freed
    sys.setswitchinterval(SWITCH_S)  # each call into NumPy may wait so long for another thread
    gc.set_threshold(YOUNG_OBJECTS)  # with Python's own, imports take a tenth longer


def release_free_memory() -> None:
    """Returns to the kernel the free pages that lie between those in use."""
    ctypes.CDLL(None).malloc_trim(0)
