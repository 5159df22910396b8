"""The poses that agree best with all ties, found by GTSAM in a process of its own.

GTSAM holds Python's lock while it works, so in a thread it would stall tracking.
"""

import atexit
import pickle
import subprocess
import sys
from functools import cache
from threading import Lock

import numpy as np

from pvmap.errors import InputError

PlainTie = tuple[int, int, np.ndarray, np.ndarray]  # a `Tie` that unpickles without the tracker


class Solver:
    def __init__(self) -> None:
        self._lock = Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "pvmap.slam.graph_solver"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C passes it by. It ends when its input does.
        )
        atexit.register(self._process.communicate)

    def solve(
        self, poses: np.ndarray, fixed: list[int], ties: list[PlainTie], trusted: int
    ) -> tuple[np.ndarray, float]:
        """The poses, and the ties' squared misfit in standard deviations.

        A tie that disagrees with the others loses its weight, unless it is one of the last
        `trusted`: these are on trial, and must show what believing them would cost.
        """
        assert self._process.stdin and self._process.stdout
        try:
            with self._lock:
                pickle.dump((poses, fixed, ties, trusted), self._process.stdin)
                self._process.stdin.flush()
                return pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError) as error:
            raise InputError("The pose graph's process has ended. Is memory short?") from error


@cache
def shared_solver() -> Solver:
    return Solver()
