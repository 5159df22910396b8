"""Labels a point cloud file, and writes it as PLY with a class for each point."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from pvmap.common.files import replacing
from pvmap.common.progress import Progress
from pvmap.errors import errors_from
from pvmap.export.point_files import COLOUR, POSITION, write_records
from pvmap.geometry.cloud import Cloud, as_records
from pvmap.geometry.surface import levelling_rotation
from pvmap.io.clouds.files import cloud_parts
from pvmap.io.clouds.units import declared_units_m
from pvmap.networks.cloud_up import choice
from pvmap.networks.cloud_up.sample import Sample
from pvmap.networks.cloud_up.search import CloudConvention
from pvmap.networks.spherical.cubes import CloudError, Cubes, ScaleError
from pvmap.networks.spherical.labeller import CloudLabeller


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
        unit_m, across, heights = declared_m[0], *map(choice.name_of_unit, declared_m)
        say(f"{source} declares {across}" + f", with z in {heights}" * (heights != across))
    # Converts z to the unit of x and y.
    stretch = np.diag([1, 1, declared_m[1] / declared_m[0] if declared_m else 1])
    convention = usual = choice.usual_convention(up, unit_m)

    def parts() -> Iterator[Cloud]:
        read = progress(cloud_parts(source), "Reading")
        return (_transformed(part, stretch) for part in read)

    def cubes_of(parts: Iterable[Cloud]) -> Cubes:
        matrix = _matrix_of(convention)
        return Cubes((_transformed(part, matrix) for part in parts), labeller.config.cube_m)

    cubes = None
    with errors_from(source, CloudError):
        if up is None or unit_m is None:
            sample = Sample()
            with suppress(ScaleError):  # in its true unit it may fit
                cubes = cubes_of(sample.watching(parts()))
            convention, is_sure = choice.find_convention(sample, up, unit_m)
            note = "" if is_sure else ". Its shape does not confirm that; --up and --unit change it"
            say(f"Reading {source} with {choice.in_words(convention)}{note}")
            if not choice.is_same(convention, usual):
                cubes = None
        try:
            labelling = labeller.label_cubes(cubes or cubes_of(parts()), progress)
        except ScaleError as error:
            unit = choice.name_of_unit(convention.unit_m)
            raise CloudError(f"{error} It was read in {unit}; --unit names another.") from error

    def records() -> Iterator[np.ndarray]:
        for part in progress(cloud_parts(source), "Writing"):
            columns = dict(zip(POSITION, part.points.T, strict=True))
            if part.colours is not None:
                columns |= dict(zip(COLOUR, part.colours.T, strict=True))
            upright = _transformed(_transformed(part, stretch), _matrix_of(convention))
            columns["label"], columns["confidence"] = labelling.at(upright.points).best()
            yield as_records(columns)

    with replacing(target) as partial:
        write_records(partial, records(), labelling.cubes.points_read)
    return labelling.cubes.points_read


def _matrix_of(convention: CloudConvention) -> np.ndarray:
    """Returns the matrix that takes the file's coordinates to metres, with z up."""
    up, unit_m = convention
    return unit_m * choice.UPRIGHT.get(choice.name_of_up(up), levelling_rotation(up))


def _transformed(part: Cloud, matrix: np.ndarray) -> Cloud:
    if np.array_equal(matrix, np.eye(3)):
        return replace(part, points=part.points.astype(float, copy=False))
    with np.errstate(invalid="ignore", over="ignore"):
        return replace(part, points=part.points @ matrix.T)
