"""A cloud's file, written anew as PLY with a label for each point."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from pvmap.files import replacing
from pvmap.geometry.cloud import Cloud, as_records
from pvmap.mapping.point_files import COLOUR, POSITION, write_records
from pvmap.networks.spherical.cubes import naming
from pvmap.networks.spherical.labeller import CloudLabeller
from pvmap.progress import Progress
from pvmap.recordings.clouds.files import cloud_parts

# Rows that make a right-handed frame with z up.
UPRIGHT = {
    sign + axis: np.roll(np.eye(3), 2 - index, axis=0) * [[1], [flip], [flip]]
    for index, axis in enumerate("xyz")
    for sign, flip in (("", 1), ("-", -1))
}


def label_file(
    source: Path, target: Path, labeller: CloudLabeller, up: str, progress: Progress
) -> int:
    """Returns the number of points. The source is read twice, and never held whole."""

    def upright(part: Cloud) -> Cloud:
        with np.errstate(invalid="ignore", over="ignore"):
            return replace(part, points=part.points @ UPRIGHT[up].T)

    with naming(source):
        parts = progress(cloud_parts(source), "Reading")
        labelling = labeller.label(map(upright, parts), progress)

    def records() -> Iterator[np.ndarray]:
        for part in progress(cloud_parts(source), "Writing"):
            columns = dict(zip(POSITION, part.points.T, strict=True))
            if part.colours is not None:
                columns |= dict(zip(COLOUR, part.colours.T, strict=True))
            columns["label"], columns["confidence"] = labelling.at(upright(part).points).best()
            yield as_records(columns)

    with replacing(target) as partial:
        write_records(partial, records(), labelling.cubes.points_read)
    return labelling.cubes.points_read
