from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pvmap.cli import options
from pvmap.cli.terminal import stderr, stdout
from pvmap.errors import InputError
from pvmap.files import replacing
from pvmap.settings import Settings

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
    map: Annotated[Path, Argument(metavar="MAP", help="A map; with --keyframes, a recording")],
    out: options.Out,
    formats: Annotated[
        list[Format] | None, Option("--format", help="May be repeated", show_default="all")
    ] = None,
    keepout_classes: options.Keepout = None,
    keyframes: Annotated[
        bool, Option("--keyframes", help="Write a recording's keyframes as a data set to correct")
    ] = False,
    poses: options.Poses = None,
    pose_frame: options.PoseFrame = None,
    mount: options.Mount = None,
    model: options.Model = None,
    trunk: options.Trunk = None,
    device: options.Device = None,
    colour_topic: options.ColourTopic = None,
    depth_topic: options.DepthTopic = None,
    camera: options.Camera = None,
    depth_camera: options.DepthCamera = None,
    extrinsic: options.Extrinsic = None,
    depth_scale: options.DepthScale = None,
    start_s: options.Start = None,
    end_s: options.End = None,
    stride: options.Stride = None,
    config: options.Config = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a map as clouds, a mesh, objects and a grid for Nav2; or keyframes to train on."""
    settings = options.settings_among(locals())
    if keyframes and formats:
        raise InputError("--format is for maps. Pass either that or --keyframes.")
    if keyframes:
        _export_keyframes(map, out, settings)
    else:
        _export_map(map, out, formats, settings, overwrite)


def _export_keyframes(input: Path, out: Path, settings: Settings) -> None:
    from pvmap.cli.terminal import print_drops, progress
    from pvmap.keyframe_set import check_unused, write_keyframes
    from pvmap.networks.model_file import read_model
    from pvmap.networks.segmenter import Segmenter
    from pvmap.recordings.opening import open_recording

    recording = open_recording(input, settings.input, settings.slam)
    check_unused(out)
    segmenter = Segmenter(read_model(settings.segmenter.model), settings.segmenter)
    count = write_keyframes(out, progress(recording, "Labelling"), segmenter, settings)
    print_drops(recording.dropped, recording.notes)
    stdout.print(f"Wrote {count} keyframes to {out}. The masks in labels/ are model-labelled.")


def _export_map(
    map: Path, out: Path, formats: list[Format] | None, settings: Settings, overwrite: bool
) -> None:
    from pvmap.mapping.floor_plan import NotLevelError
    from pvmap.mapping.stored_map import StoredMap
    from pvmap.outputs import check_folder

    wanted = formats or list(Format)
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
