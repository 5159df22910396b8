"""A colcon workspace with this checkout in it, and `ros2 launch` run from there."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


class Workspace:
    def __init__(self, folder, *options):
        self.folder, self.prefix = folder, folder / "install/pvmap"
        # That leaves out pvmap_interfaces too, which takes a minute to build and is installed.
        left_out = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "pvmap_*")
        shutil.copytree(CHECKOUT, folder / "src/pvmap", symlinks=True, ignore=left_out)
        build = [sys.executable, "-m", "colcon", "build", *options]
        result = subprocess.run(build, cwd=folder, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stdout + result.stderr

    def command(self, *words):
        """To be run with the workspace sourced."""
        setup = self.folder / "install/setup.bash"
        return ["bash", "-c", 'source "$0" && exec "$@"', str(setup), *map(str, words)]

    @contextmanager
    def launched(self, file, log, prefix=(), **arguments):
        """Leaving the block presses Ctrl-C."""
        given = (f"{name}:={value}" for name, value in arguments.items())
        command = [*prefix, *self.command("ros2", "launch", "pvmap", f"{file}.launch.py", *given)]
        with log.open("w") as output:
            process = subprocess.Popen(
                command, cwd=log.parent, stdout=output, stderr=output, start_new_session=True
            )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
            process.wait(timeout=120)


def kill_node(launch, name):
    subprocess.run(["pkill", "-KILL", "-P", str(launch.pid), "-f", f"pvmap_{name}"], check=True)
