"""Importing pvmap as a library has no side effects on the user's program."""

import os
import subprocess
import sys

CHANGED_VARIABLES = """
import os
import cv2  # its own loader adds to LD_LIBRARY_PATH, which pvmap cannot prevent
before = set(os.environ.items())
import pvmap.errors
import pvmap.mapping.stored_map
import pvmap.recordings.messages
import pvmap.slam.system
print(sorted(before ^ set(os.environ.items())))
"""


def test_importing_the_library_leaves_the_environment_unchanged():
    # A variable that this process has already set would hide a default that an import sets.
    needed = ("PATH", "HOME", "PYTHONPATH", "LD_LIBRARY_PATH")
    environment = {name: os.environ[name] for name in needed if name in os.environ}
    command = [sys.executable, "-c", CHANGED_VARIABLES]
    assert subprocess.check_output(command, env=environment, text=True).strip() == "[]"
