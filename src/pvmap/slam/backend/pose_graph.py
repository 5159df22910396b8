"""The poses that agree best with all edges, found by GTSAM in a process of its own.

GTSAM holds Python's lock while it works, so in a thread it would stall tracking.
"""

import atexit
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache
from threading import Lock

import numpy as np

from pvmap.errors import MachineError

TRIES = 3
PlainEdge = tuple[int, int, np.ndarray, np.ndarray]  # a `Edge` that unpickles without the tracker


class Solver:
    """Each problem is sent whole, so a process that has died is simply started again."""

    def __init__(self) -> None:
        self._lock, self._process = Lock(), _start()
        atexit.register(lambda: self._process.communicate())

    def solve(
        self, poses: np.ndarray, fixed: list[int], edges: list[PlainEdge], trusted: int
    ) -> tuple[np.ndarray, float]:
        """The poses, and the edges' squared chi_squared in standard deviations.

        An edge that disagrees with the others loses its weight, unless it is one of the last
        `trusted`: these are on trial, and must show what believing them would cost.
        """
        with self._lock:
            for _ in range(TRIES):
                assert self._process.stdin and self._process.stdout
                with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
                    pickle.dump((poses, fixed, edges, trusted), self._process.stdin)
                    self._process.stdin.flush()
                    return pickle.load(self._process.stdout)
                self._process.communicate()
                status, self._process = self._process.returncode, _start()
        if status == -signal.SIGKILL:
            raise MachineError("the pose graph's process is killed each time. Is memory short?")
        raise RuntimeError(f"the pose graph's process ends each time, with status {status}")


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "pvmap.slam.backend.graph_solver"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C passes it by. It ends when its input does.
    )


@cache
def shared_solver() -> Solver:
    return Solver()
