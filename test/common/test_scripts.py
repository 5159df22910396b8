"""The benchmarks and scripts are seldom run, so a renamed module would break them unnoticed."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
LOAD = """
import runpy, sys
sys.path += ["benchmarks", "test"]
for script in sys.argv[1:]:
    runpy.run_path(script)
"""


def test_every_benchmark_and_script_finds_what_it_imports():
    scripts = sorted([*ROOT.glob("benchmarks/*.py"), *ROOT.glob("scripts/*.py")])
    assert scripts
    # In a process of their own, since some set the environment as they load.
    command = [sys.executable, "-c", LOAD, *scripts]
    loaded = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert loaded.returncode == 0, loaded.stderr
