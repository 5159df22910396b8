"""People

    python benchmarks/people.py DATA

People from NYUv2's test split, with their depth, are drawn into six clips of 4 s from the real
recordings. Each clip gets three or four of seven kinds of motion, and each person is enlarged until
they fill half of the view. The clips are tracked by `pvmap map` with the default model, and by
`pvmap track`, which has no labels.

A clip's errors are distances from the reference poses, after the best rigid alignment. Lost frames
are those without a pose in the largest piece, and a clip that loses 5 % is not within any bound.
Add `train` for the people and the clips on which the method was designed.
"""

import sys
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import print_table
from people_clips import MOTIONS, clips, cutouts, with_person
from scipy.spatial.transform import Rotation

from pvmap.mapping.store.map_folder import MapFolder
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.pipeline.chain import Pipeline
from pvmap.pipeline.mapper import Mapper
from pvmap.pipeline.tracking import Tracking
from pvmap.settings import Settings

SETTINGS, WITHIN_CM = Settings(), 5
HEADING = (
    "Clips", "Labels", "Lost frames", "Clips that lost 5 %", "Median ATE", "Worst ATE",
    f"ATE within {WITHIN_CM} cm", f"Every pose within {WITHIN_CM} cm", "Worst pose",
)  # fmt: skip


def run(stage, frames):
    """Returns the trajectory of the largest piece."""
    for frame in frames:
        stage.process(frame)
    return stage.finish()[0]


def mapped(frames, segmenter):
    with (
        TemporaryDirectory() as folder,
        Mapper(MapFolder(Path(folder)), segmenter.classes, SETTINGS.map) as mapper,
        Pipeline(SETTINGS, segmenter, mapper) as pipeline,
    ):
        return run(pipeline, frames)


def score(trajectory, frames, poses):
    """Returns the ATE and the largest error, in centimetres, and the share of lost frames."""
    reference = {frame.stamp_ns: pose for frame, pose in zip(frames, poses, strict=True)}
    sides = np.array([trajectory.poses, [reference[ns] for ns in trajectory.stamps_ns]])[..., :3, 3]
    ours, theirs = sides - sides.mean(axis=1, keepdims=True)
    aligned = Rotation.align_vectors(theirs, ours)[0].apply(ours)
    errors_cm = 100 * np.linalg.norm(aligned - theirs, axis=1)
    return np.sqrt(np.mean(errors_cm**2)), errors_cm.max(), 1 - len(trajectory) / len(frames)


def summary(scores):
    ates, worst, lost = np.transpose(scores)
    complete = lost < 0.05
    return (
        f"{lost.mean():.1%}",
        np.count_nonzero(~complete),
        *(f"{cm:.1f} cm" for cm in (np.median(ates), ates.max())),
        *(f"{np.sum(complete & (cm <= WITHIN_CM))} of {len(scores)}" for cm in (ates, worst)),
        f"{worst.max():.0f} cm",
    )


def cases(data, split):
    """Yields each clip without anyone, and then with a person in every second kind of motion."""
    people = cycle(cutouts(data / "nyuv2", split))
    for index, (name, frames, poses) in enumerate(clips(data, split)):
        yield name, "", frames, poses
        for title, motion in list(MOTIONS.items())[index % 2 :: 2]:
            drawn = with_person(frames, poses, next(people), motion)
            yield name, title, [frame for frame, _ in drawn], poses


if __name__ == "__main__":
    data, split = Path(sys.argv[1]), [*sys.argv[2:], "test"][0]
    segmenter = Segmenter(read_model(SETTINGS.segmenter.model), concurrent=True)
    results = {}
    for name, motion, frames, poses in cases(data, split):
        ways = {"Yes": mapped(frames, segmenter), "No": run(Tracking(SETTINGS), frames)}
        for labels, trajectory in ways.items():
            scored = score(trajectory, frames, poses)
            results.setdefault(("A person" if motion else "As recorded", labels), []).append(scored)
            print(name, motion, labels, np.round(scored, 2), file=sys.stderr)
    print_table(HEADING, [(*key, *summary(scores)) for key, scores in results.items()])
