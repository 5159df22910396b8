"""Chooses the pipeline by which libfreenect2 decodes depth.

The library takes the first that it was built with, and exits the process if that is OpenGL and
there is no display. It cannot be asked what works, so each is tried in a process of its own.
"""

import logging
import os
import re
import subprocess
import sys

from pvmap.errors import InputError

VARIABLE = "LIBFREENECT2_PIPELINE"
PIPELINES = ("gl", "cuda", "cl", "cpu")  # in the library's own order
TRIAL_S = 20
# The library makes its pipeline before it looks for the serial number, so no camera is needed.
TRIAL = "import freenect2 as f; f.lib.freenect2_open_device_by_serial(f._get_freenect2(), b'none')"
NOT_BUILT = "pipeline is not available"
ERROR = re.compile(r"^\[Error\] \[(?:Open[GC]L|Cuda)\w*\] (.*)", re.MULTILINE)

logger = logging.getLogger(__name__)


def choose_pipeline() -> str:
    """Returns the user's pipeline, or else the first that works, and logs which it is."""
    wanted, failures = os.environ.get(VARIABLE), []
    if wanted and wanted not in PIPELINES:
        raise InputError(f"{VARIABLE} must be one of {', '.join(PIPELINES)}, not {wanted!r}.")
    for name in [wanted] if wanted else PIPELINES:
        if failure := _failure_of(name):
            failures.append(f"'{name}' cannot be used ({failure}).")
            continue
        news = " ".join([f"libfreenect2 decodes depth by its pipeline '{name}'.", *failures])
        if name == "cpu":
            logger.warning("%s The CPU gives only a few frames a second, on a whole core.", news)
        else:
            logger.info("%s", news)
        return name
    remedy = f"Unset {VARIABLE}, and one that works is chosen." if wanted else "Build it again."
    raise InputError(f"libfreenect2's pipeline {' '.join(failures)} {remedy}")


def _failure_of(name: str) -> str:
    """Returns why the pipeline does not work here, or an empty string if it does."""
    try:
        trial = subprocess.run(
            [sys.executable, "-P", "-c", TRIAL],
            env=os.environ | {VARIABLE: name, "LIBFREENECT2_LOGGER_LEVEL": "warning"},
            capture_output=True,
            errors="replace",
            timeout=TRIAL_S,
            start_new_session=True,  # or Ctrl-C would pass for a failure
        )
    except subprocess.TimeoutExpired:
        return f"it did not start in {TRIAL_S} s"
    if NOT_BUILT in trial.stderr:
        return "the library was built without it"
    error = ERROR.search(trial.stderr)
    # OpenGL exits when it fails, and logs harmless errors too. CUDA and OpenCL only log theirs.
    if error and (trial.returncode or name != "gl"):
        return error[1].rstrip(".")
    return f"it ended with status {trial.returncode}" if trial.returncode else ""
