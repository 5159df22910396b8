"""Choosing where a network runs."""

import logging
import os
import warnings
from ctypes import CDLL
from typing import NamedTuple

from pvmap.errors import InputError

logger = logging.getLogger(__name__)


class Device(NamedTuple):
    """Where a network runs, and why there."""

    name: str  # 'cpu', 'cuda' or 'cuda:N'
    reason: str

    def __str__(self) -> str:
        return f"The network runs on {self.name}: {self.reason}."


def resolve_device(wanted: str) -> Device:
    """A device that has been seen to work. `auto` ends on the CPU if the GPU does not."""
    if wanted == "cpu":
        return Device("cpu", "it was asked for")
    name = "cuda" if wanted == "auto" else wanted
    if not (fault := _fault_of(name)):
        return announced(Device(name, "the GPU works"))
    if wanted != "auto":
        raise InputError(f"The device '{wanted}' cannot be used: {fault}. Use --device cpu.")
    return announced(Device("cpu", fault))


def announced(device: Device) -> Device:
    logger.info("%s", device)
    return device


def first_line(error: Exception) -> str:
    """torch follows an error with several lines of advice on debugging."""
    return str(error).strip().partition("\n")[0].rstrip(".")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def _fault_of(gpu: str) -> str:
    """Why a GPU cannot be used; empty if it can."""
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
