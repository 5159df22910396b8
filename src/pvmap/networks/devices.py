"""Choosing where a network runs."""

import logging
import os
import warnings
from ctypes import CDLL
from typing import NamedTuple

from pvmap.errors import InputError

logger = logging.getLogger(__name__)


class Device(NamedTuple):
    """The device that a network runs on, and the reason for that choice."""

    name: str  # 'cpu', 'cuda' or 'cuda:N'
    reason: str

    def __str__(self) -> str:
        return f"The network runs on {self.name}: {self.reason}."


def resolve_device(wanted: str) -> Device:
    """Returns a device that has been tested. `auto` falls back to the CPU if no GPU works."""
    if wanted == "cpu":
        return Device("cpu", "it was asked for")
    name = "cuda" if wanted == "auto" else wanted
    if not (fault := _gpu_fault(name)):
        return logged(Device(name, "the GPU works"))
    if wanted != "auto":
        raise InputError(f"The device '{wanted}' cannot be used: {fault}. Use --device cpu.")
    return logged(Device("cpu", fault))


def logged(device: Device) -> Device:
    """Logs the choice of device and returns it."""
    logger.info("%s", device)
    return device


def first_line(error: Exception) -> str:
    """Returns an error's first line, without the debugging advice that torch appends."""
    return str(error).strip().partition("\n")[0].rstrip(".")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def _gpu_fault(gpu: str) -> str:
    """Returns the reason why a GPU cannot be used, or an empty string if it works."""
    if not _has_cuda_driver():
        return "there is no CUDA driver"
    import torch  # takes seconds, and the CPU does without it

    with warnings.catch_warnings(action="ignore"):
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if int(gpu.partition(":")[2] or 0) >= count:
            return f"torch {torch.__version__} sees {count} GPUs"
        try:
            # torch calls a GPU available even if it has no kernels for it.
            torch.ones(8, 8, device=gpu).matrix_power(2).sum().item()
        except Exception as error:
            return f"torch {torch.__version__} cannot compute on the GPU ({first_line(error)})"
    return ""


def _has_cuda_driver() -> bool:
    try:
        return bool(CDLL("libcuda.so.1"))
    except OSError:
        return False
