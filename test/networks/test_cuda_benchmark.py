"""The script that checks the CUDA paths, on the CPU."""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
NOT_NEEDED = ("gtsam", "open3d", "rclpy", "rerun", "rosbags")


def test_the_checks_need_no_library_of_mapping_and_a_wrong_result_fails_the_run():
    program = f"""
import sys
sys.modules.update(dict.fromkeys({NOT_NEEDED}))
import cuda_paths
cuda_paths.cosine = lambda *_: float("nan")  # as after an overflow, in one check
sys.exit(cuda_paths.main("--device cpu --models fast --frames 1 --calls 1".split()))
"""
    run = subprocess.run([sys.executable, "-c", program], cwd=BENCHMARKS, capture_output=True)
    verdicts = [run.stdout.count(b"| %s |" % word) for word in (b"agrees", b"disagrees")]
    assert verdicts == [6, 1] and b"frames a second" in run.stdout, run.stdout + run.stderr
    assert run.returncode == 1
