"""Timing commands and systems, each in a process of its own, which shows its memory."""

import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import psutil

_system = None


class Contender:
    def __init__(self, make, *arguments):
        self._worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._process = psutil.Process(self._worker.submit(_start, make, arguments).result())
        self._start_mb = self.resident_mb()

    def call(self, method, *arguments):
        """The method's result, and the milliseconds that it took."""
        return self._worker.submit(_timed, method, arguments).result()

    def grown_mb(self):
        return self.resident_mb() - self._start_mb

    def cpu_ms(self):
        """So far, on all its threads and helper processes."""
        family = self._process, *self._process.children(recursive=True)
        return 1e3 * sum(sum(each.cpu_times()[:2]) for each in family)

    def close(self):
        self._process.kill()
        self._worker.shutdown()

    def resident_mb(self):
        return self._process.memory_info().rss / 1e6


def pvmap(*arguments, checkout=None):
    """The command's seconds, and its peak memory in MB."""
    # From a small process, since a child's peak starts at that of the one which forked it.
    program = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, "
        "stdout=sys.stderr); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", program, sys.executable, "-m", "pvmap", *map(str, arguments)]
    environment = os.environ | ({"PYTHONPATH": str(checkout / "src")} if checkout else {})
    start = time.perf_counter()
    peak_kb = int(subprocess.check_output(command, env=environment))
    return time.perf_counter() - start, peak_kb / 1000


def print_table(heading, rows):
    for row in (heading, ["---"] * len(heading), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def _start(make, arguments):
    global _system
    os.dup2(2, 1)  # a peer's chatter stays out of the table
    _system = make(*arguments)
    return os.getpid()


def _timed(method, arguments):
    start = time.perf_counter()
    result = getattr(_system, method)(*arguments)
    return result, 1e3 * (time.perf_counter() - start)
