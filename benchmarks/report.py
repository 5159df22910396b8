"""Remakes docs/benchmarks.md, in about an hour. Leave the machine alone meanwhile.

    python benchmarks/report.py DATA WORK_FOLDER

Each script's docstring gives its section's title, command and method. Finished sections are kept
in WORK_FOLDER and not repeated.
"""

import ast
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
SCRIPTS = (
    "real_rooms", "offline_speed", "live_speed", "live_obstacles", "live_endurance",
    "command_speed", "network_speed", "slam_recordings", "slam_generated", "fusion_speed",
    "cloud_speed",
)  # fmt: skip
OPENING = """# Benchmarks

This page gives the quality of pvmap's maps, and its speed and memory, beside other systems. The
command below measures them all again, and rewrites the page. `DATA` is the folder of
[test data](development.md).

```
python benchmarks/report.py DATA WORK_FOLDER
```

The machine had {cores} cores ({processor}), {memory_gb:.0f} GB of memory and Python {python}.
No GPU has been measured. The compared systems take turns within one run, so on a shared machine
their ratios are more reliable than their times.
"""


def section(script, data, work):
    text = ast.get_docstring(ast.parse((ROOT / f"benchmarks/{script}.py").read_text()), clean=False)
    title, command, method = (part.strip() for part in text.split("\n\n", 2))
    if not (kept := work / f"{script}.md").exists():
        words = [word.replace("DATA", str(data)) for word in command.split("python ")[1].split()]
        environment = os.environ | {"PYTHONPATH": f"test:{os.environ.get('PYTHONPATH', '')}"}
        kept.write_bytes(
            subprocess.check_output([sys.executable, *words], cwd=ROOT, env=environment)
        )
    return f"## {title}\n\n{method}\n\n```\n{command}\n```\n\n{kept.read_text().strip()}\n"


if __name__ == "__main__":
    data, work = (Path(argument).resolve() for argument in sys.argv[1:])
    work.mkdir(exist_ok=True)
    opening = OPENING.format(
        cores=len(os.sched_getaffinity(0)),
        processor=re.search(r"Model name: *(.+)", subprocess.getoutput("LC_ALL=C lscpu"))[1],
        memory_gb=psutil.virtual_memory().total / 2**30,
        python=platform.python_version(),
    )
    sections = [section(script, data, work) for script in SCRIPTS]
    (ROOT / "docs/benchmarks.md").write_text("\n".join([opening, *sections]))
