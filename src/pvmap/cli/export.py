"""The `pvmap export` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pvmap.cli import options
from pvmap.cli.preparing import prepare_names
from pvmap.cli.terminal import printable, stderr, stdout
from pvmap.errors import InputError
from pvmap.settings import Settings


class Format(StrEnum):
    PLY, PCD, MESH, OBJECTS, GRAPH, NAV2 = "ply", "pcd", "mesh", "objects", "graph", "nav2"


@options.takes_settings(
    "poses", "pose_frame", "mount", "model", *options.WORDS, "device", *options.READING, "config"
)
def run(
    map: Annotated[Path, Argument(metavar="MAP", help="A map; with --keyframes, a recording")],
    out: options.Out,
    formats: Annotated[
        list[Format] | None, Option("--format", help="May be repeated", show_default="all")
    ] = None,
    keepout: options.Keepout = None,
    robot_radius: options.RobotRadius = None,
    keyframes: Annotated[
        bool, Option("--keyframes", help="Write a recording's keyframes as a data set to correct")
    ] = False,
    *,
    settings: Settings,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a map as clouds, a mesh, objects, a scene graph and Nav2 grids; or keyframes."""
    settings = options.overridden(settings, keepout_classes=keepout, robot_radius_m=robot_radius)
    if keyframes and formats:
        raise InputError("--format is for maps. Pass either that or --keyframes.")
    if keyframes:
        _export_keyframes(map, out, settings)
    else:
        _export_map(map, out, formats, settings, overwrite)


def _export_keyframes(input: Path, out: Path, settings: Settings) -> None:
    from pvmap.cli.terminal import print_drops, progress
    from pvmap.networks.model_file import read_model
    from pvmap.networks.pixel_voxel.segmenter import Segmenter
    from pvmap.pipeline.keyframe_dataset import check_unused, write_keyframes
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
    from pvmap.export.folder import export
    from pvmap.mapping.stored_map import StoredMap

    with StoredMap(map) as stored:
        prepare_names(stored, settings, *stored.lexicon.taught())
        for words in stored.lexicon.words_among(settings.grid.keepout_names):
            ids = stored.lexicon.ids_fitting([words], stored.object_list())
            which = f"objects {', '.join(str(id) for id in sorted(ids))}" if ids else "no object"
            stderr.print(printable(f"'{words}' keeps the robot out of {which}."))
        with stored.snapshot():
            files, refusals = export(stored, out, formats or list(Format), settings.grid, overwrite)
    if files:
        stdout.print("Wrote", *(printable(str(file)) for file in files), sep="\n  ")
    for refusal in refusals:
        if formats:
            raise refusal
        stderr.print(printable(str(refusal)))
