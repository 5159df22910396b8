"""Labels a point cloud file, and writes it as PLY with a class for each point."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from pvmap.common.files import replacing
from pvmap.common.progress import Progress
from pvmap.export.point_files import COLOUR, POSITION, write_records
from pvmap.geometry.cloud import Cloud, as_records
from pvmap.geometry.surface import levelling_rotation
from pvmap.io.clouds.files import cloud_parts
from pvmap.io.clouds.units import declared_units_m
from pvmap.networks.cloud_up.choice import (
    find_reading,
    in_words,
    is_same,
    name_of_unit,
    name_of_up,
    usual_reading,
)
from pvmap.networks.cloud_up.sample import Sample
from pvmap.networks.cloud_up.search import Reading
from pvmap.networks.spherical.cubes import CloudError, Cubes, ScaleError, naming
from pvmap.networks.spherical.labeller import CloudLabeller

# Rows that make a right-handed frame with z up.
UPRIGHT = {
    sign + axis: np.roll(np.eye(3), 2 - index, axis=0) * [[1], [flip], [flip]]
    for index, axis in enumerate("xyz")
    for sign, flip in (("", 1), ("-", -1))
}


def label_file(
    source: Path,
    target: Path,
    labeller: CloudLabeller,
    up: np.ndarray | None,
    unit_m: float | None,
    progress: Progress,
    say: Callable[[str], None],
) -> int:
    """Labels `source` into `target`, and returns the number of points.

    If `up` or the unit is neither given nor declared, it is estimated from the cloud. The source is
    never held whole: it is read twice, or three times if the estimate is not the usual one.
    """
    if declared_m := None if unit_m else declared_units_m(source):
        unit_m, across, heights = declared_m[0], *map(name_of_unit, declared_m)
        say(f"{source} declares {across}" + f", with z in {heights}" * (heights != across))
    # Converts z to the unit of x and y.
    stretch = np.diag([1, 1, declared_m[1] / declared_m[0] if declared_m else 1])
    reading = usual = usual_reading(up, unit_m)

    def parts() -> Iterator[Cloud]:
        read = progress(cloud_parts(source), "Reading")
        return (_transformed(part, stretch) for part in read)

    def cubes_of(parts: Iterable[Cloud]) -> Cubes:
        return Cubes((_transformed(p, _matrix_of(reading)) for p in parts), labeller.shape.cube_m)

    cubes = None
    with naming(source):
        if up is None or unit_m is None:
            sample = Sample()
            with suppress(ScaleError):  # in its true unit it may fit
                cubes = cubes_of(sample.watching(parts()))
            reading, is_sure = find_reading(sample, up, unit_m)
            note = "" if is_sure else ". Its shape does not confirm that; --up and --unit change it"
            say(f"Reading {source} with {in_words(reading)}{note}")
            if not is_same(reading, usual):
                cubes = None
        try:
            labelling = labeller.label_cubes(cubes or cubes_of(parts()), progress)
        except ScaleError as error:
            unit = name_of_unit(reading.unit_m)
            raise CloudError(f"{error} It was read in {unit}; --unit names another.") from error

    def records() -> Iterator[np.ndarray]:
        for part in progress(cloud_parts(source), "Writing"):
            columns = dict(zip(POSITION, part.points.T, strict=True))
            if part.colours is not None:
                columns |= dict(zip(COLOUR, part.colours.T, strict=True))
            upright = _transformed(_transformed(part, stretch), _matrix_of(reading))
            columns["label"], columns["confidence"] = labelling.at(upright.points).best()
            yield as_records(columns)

    with replacing(target) as partial:
        write_records(partial, records(), labelling.cubes.points_read)
    return labelling.cubes.points_read


def _matrix_of(reading: Reading) -> np.ndarray:
    """Returns the matrix that takes the file's coordinates to metres, with z up."""
    return reading.unit_m * UPRIGHT.get(name_of_up(reading.up), levelling_rotation(reading.up))


def _transformed(part: Cloud, matrix: np.ndarray) -> Cloud:
    if np.array_equal(matrix, np.eye(3)):
        return replace(part, points=part.points.astype(float, copy=False))
    with np.errstate(invalid="ignore", over="ignore"):
        return replace(part, points=part.points @ matrix.T)
