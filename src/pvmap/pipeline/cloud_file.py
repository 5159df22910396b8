"""Reads a point cloud file in metres and with z up, and writes it with a class for each point."""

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
from pvmap.networks.cloud_up import choice
from pvmap.networks.cloud_up.sample import Sample
from pvmap.networks.spherical.cubes import Cubes, ScaleError
from pvmap.networks.spherical.labeller import Labelling


class CloudFile:
    """A point cloud file with its up and its unit. It is read in passes, and never held whole."""

    def __init__(
        self,
        path: Path,
        up: np.ndarray | None,
        unit_m: float | None,
        progress: Progress,
        say: Callable[[str], None],
    ) -> None:
        """If `up` or the unit is neither given nor declared, the first pass estimates it."""
        self.path, self._progress, self._say = path, progress, say
        if declared_m := None if unit_m else declared_units_m(path):
            unit_m, across, heights = declared_m[0], *map(choice.name_of_unit, declared_m)
            say(f"{path} declares {across}" + f", with z in {heights}" * (heights != across))
        # Converts z to the unit of x and y.
        self._stretch = np.diag([1, 1, declared_m[1] / declared_m[0] if declared_m else 1])
        self.convention = choice.usual_convention(up, unit_m)
        self._given = (up, unit_m) if up is None or unit_m is None else None

    @property
    def matrix(self) -> np.ndarray:
        """The matrix that takes the file's coordinates to metres, with z up."""
        return self._turn @ self._stretch

    def cubes(self, edge_m: float) -> Cubes:
        """Reads the cloud, and once more if it turns out not to have the usual up and unit."""
        cubes = None
        if self._given:
            sample, usual = Sample(), self.convention
            with suppress(ScaleError):  # in its true unit it may fit
                cubes = self._cubes_of(sample.watching(self._parts()), edge_m)
            self.convention, is_sure = choice.find_convention(sample, *self._given)
            note = "" if is_sure else ". Its shape does not confirm that; --up and --unit change it"
            self._say(f"Reading {self.path} with {choice.in_words(self.convention)}{note}")
            self._given, cubes = None, cubes if choice.is_same(self.convention, usual) else None
        return cubes or self._cubes_of(self._parts(), edge_m)

    def write_labelled(self, target: Path, labelling: Labelling) -> None:
        """Writes the points as PLY, as they are in the file, with a label and a confidence each."""

        def records() -> Iterator[np.ndarray]:
            for part in self._progress(cloud_parts(self.path), "Writing"):
                columns = dict(zip(POSITION, part.points.T, strict=True))
                if part.colours is not None:
                    columns |= dict(zip(COLOUR, part.colours.T, strict=True))
                upright = _transformed(_transformed(part, self._stretch), self._turn)
                columns["label"], columns["confidence"] = labelling.at(upright.points).best()
                yield as_records(columns)

        with replacing(target) as partial:
            write_records(partial, records(), labelling.cubes.points_read)

    @property
    def _turn(self) -> np.ndarray:
        up, unit_m = self.convention
        return unit_m * choice.UPRIGHT.get(choice.name_of_up(up), levelling_rotation(up))

    def _parts(self) -> Iterator[Cloud]:
        read = self._progress(cloud_parts(self.path), "Reading")
        return (_transformed(part, self._stretch) for part in read)

    def _cubes_of(self, parts: Iterable[Cloud], edge_m: float) -> Cubes:
        return Cubes((_transformed(part, self._turn) for part in parts), edge_m)


def _transformed(part: Cloud, matrix: np.ndarray) -> Cloud:
    if np.array_equal(matrix, np.eye(3)):
        return replace(part, points=part.points.astype(float, copy=False))
    with np.errstate(invalid="ignore", over="ignore"):
        return replace(part, points=part.points @ matrix.T)
