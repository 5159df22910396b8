"""Pose-graph optimisation by GTSAM, in a process of its own.

GTSAM holds Python's global interpreter lock while it works, so in a thread it would stall tracking.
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
PlainEdge = tuple[int, int, np.ndarray, np.ndarray]  # an `Edge` as a tuple, to spare imports


class Solver:
    """A client of the solver's process. Each problem is sent whole, so a dead one is restarted."""

    def __init__(self) -> None:
        self._lock, self._process = Lock(), _start()
        atexit.register(lambda: self._process.communicate())

    def solve(
        self, poses: np.ndarray, fixed: list[int], edges: list[PlainEdge], trusted: int
    ) -> tuple[np.ndarray, float]:
        """Returns the optimised poses and the graph's chi-squared. The `fixed` poses do not move.

        Edges have a Cauchy loss, so outliers lose their weight. The last `trusted` edges have a
        quadratic loss instead, so that chi-squared shows the full cost of accepting them.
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
        start_new_session=True,  # so that Ctrl-C does not reach it; it ends when its input does
    )


shared_solver = cache(Solver)  # returns the one solver, and starts it on first use
