"""ONNX Runtime sessions of graphs that are exported once and then cached."""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress

import onnxruntime

from pvmap.common.files import replacing
from pvmap.common.paths import CACHE

GRAPHS = CACHE / "graphs-3"  # raise the number when an export changes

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
    path, providers = GRAPHS / f"{name}.onnx", ["CPUExecutionProvider"]
    checksum = path.with_suffix(".crc")
    with suppress(OSError):
        if checksum.read_bytes() == b"%d" % zlib.crc32(path.read_bytes()):
            return onnxruntime.InferenceSession(path, options, providers)
    graph = export()
    try:
        for file, content in (path, graph), (checksum, b"%d" % zlib.crc32(graph)):
            with replacing(file) as unfinished:
                unfinished.write_bytes(content)
    except OSError as error:
        logger.warning("Cannot write to %s (%s), so each start is slow.", CACHE, error.strerror)
    return onnxruntime.InferenceSession(graph, options, providers)
