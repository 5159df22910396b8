"""The disk cache of labelled clouds, downsampled and cut into tiles of surface patches."""

import hashlib
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from pvmap.common.files import replacing
from pvmap.common.paths import CACHE
from pvmap.errors import errors_from
from pvmap.geometry.cloud import as_records
from pvmap.networks.spherical.architecture import CloudArchitecture
from pvmap.networks.spherical.cubes import CloudError, Cubes
from pvmap.networks.spherical.windows import Patches
from pvmap.training.clouds.datasets import CloudDataset
from pvmap.training.datasets import Sample
from pvmap.training.examples import metadata_of

TILES = CACHE / "tiles-1"  # raise the number when what is kept changes
TRUTH = ["label", "count"]  # of a cube: a class id, and the number of points in it


@dataclass(frozen=True)
class Tile:
    """One cached piece of a labelled cloud."""

    file: Path

    def load(self) -> tuple[Patches, np.ndarray]:
        """Returns the patches, and a record of `label` and `count` for each one."""
        columns = load_file(self.file)
        truth = as_records({name: columns.pop(name) for name in TRUTH})
        return Patches(**columns), truth


def tiles_of(dataset: CloudDataset, scene: Sample, config: CloudArchitecture) -> list[Tile]:
    """Returns a scene's tiles, making them first unless they are all cached.

    Their folder is named by a hash of the inputs, so an edited cloud never finds stale tiles.
    """
    sources = [(path.resolve(), path.stat().st_mtime_ns) for path in scene.files]
    # The first points are hashed too, so that a change of calibration is noticed.
    first_points = [part.points[:100].tobytes() for part in islice(dataset.parts(scene), 1)]
    made_of = repr((sources, scene, first_points, config.radius_m, dataset.classes.names))
    folder = TILES / hashlib.sha1(made_of.encode()).hexdigest()
    tiles, count_file = sorted(folder.glob("[!.]*.safetensors")), folder / "count"
    whole = sum(metadata_of(tile) is not None for tile in tiles)
    if not (count_file.exists() and count_file.read_bytes() == b"%d" % whole):
        with errors_from(scene.name, CloudError):
            cubes, tiles = Cubes(dataset.parts(scene), config.cube_m), []
        for index, (rows, _) in enumerate(cubes.tiles(config.margin_m)):
            columns = asdict(Patches.of(cubes.points(rows), cubes.appearance[rows], slice(None)))
            columns |= {"label": cubes.labels[rows], "count": cubes.counts[rows]}
            tiles.append(folder / f"{index:06d}.safetensors")
            with replacing(tiles[-1]) as partial:
                save_file({name: np.ascontiguousarray(c) for name, c in columns.items()}, partial)
        count_file.write_bytes(b"%d" % len(tiles))
    return [Tile(file) for file in tiles]
