"""Writes a folder as bags of every container and encoding, and compares their maps with its own.

PYTHONPATH=test python benchmarks/bag_forms.py FOLDER [FORM...]

The folder's depth must be in whole millimetres, as redkitchen's is. Each lossless bag must give
the folder's very frames, on which a map alone depends; the FORMs, or else all, are mapped too.
"""

import hashlib
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import wire
from recordings.bag_writer import CONTAINERS, camera_messages, write_bag
from support import in_process, read_vertices, same_labels_nearby

from pvmap.geometry.trajectory import absolute_trajectory_error
from pvmap.io.stamped_lists import read_trajectory
from pvmap.recordings.opening import open_recording
from pvmap.settings import InputSettings

LOSSY = {
    **{form: {"colour": form} for form in (*wire.LOSSY_COLOUR, "mono8")},
    **{form: {"depth": form} for form in wire.LOSSY_DEPTH},
}
LOSSLESS = {
    **{container: {"container": container} for container in CONTAINERS},
    **{f"colour {form}": {"colour": form} for form in wire.LOSSLESS_COLOUR[1:]},
    **{f"depth {form}": {"depth": form} for form in wire.LOSSLESS_DEPTH[1:]},
    "padded, big-endian": {"padding": 6, "big_endian": True},
}


def digest(recording):
    frames = hashlib.sha1()
    for frame in open_recording(recording):
        lens = frame.camera.pinhole.tobytes()
        for part in b"%d" % frame.stamp_ns, lens, frame.rgb, frame.depth:
            frames.update(part)
    return frames.digest()


def mapped(recording, out):
    in_process("map", recording, "--out", out, "--overwrite")
    return out / "map.ply"


def main(folder, names):
    frames = list(open_recording(folder, InputSettings(mend_registration=False)))
    with TemporaryDirectory() as scratch:
        work, expected = Path(scratch), digest(folder)
        reference = mapped(folder, work / "reference")
        for name, form in (LOSSLESS | LOSSY).items():
            if name in LOSSY and names and name not in names:
                continue
            container = form.pop("container", "mcap")
            (work / "bags").mkdir()
            bag = write_bag(work / "bags" / "bag", camera_messages(frames, **form), container)
            words = [
                f"{name}:",
                "same frames," if name in LOSSLESS and digest(bag) == expected else "other frames,",
            ]
            if not names or name in names:
                ours = mapped(bag, work / "map")
                paths = (read_trajectory(p.with_name("trajectory.txt")) for p in (ours, reference))
                words += [
                    "same map," if ours.read_bytes() == reference.read_bytes() else "other map,",
                    f"{len(read_vertices(ours)) / len(read_vertices(reference)):.1%} as many,",
                    f"{same_labels_nearby(ours, reference, 0.05):.1%} alike,",
                    f"path {100 * absolute_trajectory_error(*paths):.1f} cm apart",
                ]
            print(*words, flush=True)
            shutil.rmtree(work / "bags")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
