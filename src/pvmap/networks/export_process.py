"""Exports graphs into the cache in a child process, so that a first start can use two cores."""

import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from tempfile import TemporaryFile

from pvmap.common.signals import die_with_parent, interrupt_on_signals
from pvmap.networks.onnx_sessions import graph_file, store_graph


def export_apart(exports: Mapping[str, Callable[[], bytes]], meanwhile: Callable[[], None]) -> None:
    """Exports the graphs that the cache lacks, if any, and calls `meanwhile` during that.

    If that fails, a graph stays missing. `cached_session` then exports it, and reports the cause.
    """
    child = None
    with suppress(OSError):
        files = {graph_file(name): export for name, export in exports.items()}
        if missing := {file: export for file, export in files.items() if not file.exists()}:
            (folder := next(iter(missing)).parent).mkdir(parents=True, exist_ok=True)
            with TemporaryFile(dir=folder) as jobs:  # there, as a read-only cache needs no child
                pickle.dump(missing, jobs)
                jobs.seek(0)
                child = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=jobs,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # or Ctrl-C would interrupt it twice
                )
    if child:
        with child:
            try:
                meanwhile()
                child.wait()
            finally:
                child.terminate()


if __name__ == "__main__":
    interrupt_on_signals()  # so that it removes its temporary files
    die_with_parent(signal.SIGTERM)
    for path, exported in pickle.load(sys.stdin.buffer).items():
        store_graph(path, exported())
