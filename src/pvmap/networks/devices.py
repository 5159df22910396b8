"""Choosing where a network runs."""

import os
from ctypes import CDLL

from pvmap.errors import InputError


def resolve_device(wanted: str) -> str:
    """'cpu', or a CUDA device that exists."""
    if wanted == "cpu" or (wanted == "auto" and not _has_cuda_driver()):
        return "cpu"
    import torch  # takes seconds, and the CPU does without it

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if wanted == "auto":
        return "cuda" if count else "cpu"
    if int(wanted.partition(":")[2] or 0) >= count:
        raise InputError(f"There is no device '{wanted}': torch sees {count} GPUs. Use 'cpu'.")
    return wanted


def _has_cuda_driver() -> bool:
    try:
        return bool(CDLL("libcuda.so.1"))
    except OSError:
        return False


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))
