"""ONNX Runtime sessions of graphs that are exported once and then cached."""

import gc
import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import onnxruntime

from pvmap.common.files import replacing
from pvmap.common.paths import CACHE
from pvmap.common.process import release_free_memory

GRAPHS = CACHE / "graphs-3"  # raise the number when an export changes
CHECKSUM = ".crc"

logger = logging.getLogger(__name__)
onnxruntime.disable_telemetry_events()


def cached_session(
    name: str, threads: int, export: Callable[[], bytes]
) -> onnxruntime.InferenceSession:
    """Opens the cached graph `name`, exporting it first if it is missing or damaged."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would allocate every buffer again on the second frame
    # Idle threads must sleep, as other stages need the cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    path, providers = graph_file(name), ["CPUExecutionProvider"]
    with suppress(OSError):
        if path.with_suffix(CHECKSUM).read_bytes() == b"%d" % zlib.crc32(path.read_bytes()):
            return onnxruntime.InferenceSession(path, options, providers)
    graph = export()
    gc.collect()  # the exporter leaves copies of the weights in reference cycles
    release_free_memory()
    try:
        store_graph(path, graph)
    except OSError as error:
        logger.warning("Cannot write to %s (%s), so each start is slow.", CACHE, error.strerror)
    return onnxruntime.InferenceSession(graph, options, providers)


def graph_file(name: str) -> Path:
    return GRAPHS / f"{name}.onnx"


def store_graph(path: Path, graph: bytes) -> None:
    """Writes a graph, and its checksum beside it."""
    for file, content in (path, graph), (path.with_suffix(CHECKSUM), b"%d" % zlib.crc32(graph)):
        with replacing(file) as unfinished:
            unfinished.write_bytes(content)
