from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pvmap.cli import options
from pvmap.cli.terminal import stderr, stdout
from pvmap.errors import InputError
from pvmap.files import replacing

if TYPE_CHECKING:
    from pvmap.mapping.stored_map import StoredMap


class Format(StrEnum):
    PLY, PCD, MESH, OBJECTS, NAV2 = "ply", "pcd", "mesh", "objects", "nav2"


FILES = {
    Format.PLY: ("map.ply",),
    Format.PCD: ("map.pcd",),
    Format.MESH: ("mesh.ply",),
    Format.OBJECTS: ("objects.json",),
    Format.NAV2: ("grid.yaml", "grid.pgm", "keepout.yaml", "keepout.pgm"),
}


def run(
    map: options.Map,
    out: options.Out,
    formats: Annotated[
        list[Format] | None, Option("--format", help="May be repeated", show_default="all")
    ] = None,
    keepout: options.Keepout = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a map as point clouds, a mesh, a list of objects, and a grid for Nav2."""
    from pvmap.mapping.floor_plan import NotLevelError
    from pvmap.mapping.stored_map import StoredMap
    from pvmap.outputs import check_folder

    settings, wanted = (
        options.settings_from(config, keepout_classes=keepout),
        formats or list(Format),
    )
    names = tuple(name for format in dict.fromkeys(wanted) for name in FILES[format])
    with StoredMap(map) as stored, stored.snapshot():
        check_folder(out, overwrite, names)
        stored.check()
        if not stored.count():
            raise InputError(f"The map in {map} is empty.")
        if Format.NAV2 in wanted:  # first, as it alone can be refused
            try:
                stored.floor_plan(settings.grid).write(out)
            except NotLevelError as error:
                if formats:
                    raise
                stderr.print(str(error))
                names = tuple(name for name in names if name not in FILES[Format.NAV2])
        for format in set(wanted) - {Format.NAV2}:
            with replacing(out / FILES[format][0]) as partial:
                _write(format, stored, partial)
    stdout.print("Wrote", *(out / name for name in names), sep="\n  ")


def _write(format: Format, stored: "StoredMap", path: Path) -> None:
    from pvmap.mapping.point_files import write_mesh, write_pcd, write_ply

    if format is Format.MESH:
        from pvmap.mapping.mesh import labelled_mesh

        write_mesh(path, *labelled_mesh(stored))
    elif format is Format.OBJECTS:
        path.write_text(stored.object_list().model_dump_json(indent=2) + "\n", encoding="utf-8")
    elif format is Format.PLY:
        write_ply(path, stored.parts(), stored.count())
    else:
        write_pcd(path, stored.voxels())
