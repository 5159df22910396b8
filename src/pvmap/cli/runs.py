"""The steps that the commands which read a recording have in common."""

import signal
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from threading import Event
from typing import Any

import typer

from pvmap import outputs
from pvmap.cli.terminal import print_summary, progress, stderr
from pvmap.errors import InputError
from pvmap.geometry.frame import Frame
from pvmap.geometry.trajectory import Trajectory
from pvmap.mapping.stored_map import StoredMap
from pvmap.mapping.viewer import Viewer
from pvmap.meter import Meter
from pvmap.networks.model_file import read_model
from pvmap.networks.segmenter import Segmenter
from pvmap.overlap import read_ahead
from pvmap.pipeline import Pipeline
from pvmap.recordings.recording import Recording
from pvmap.recordings.stamped_lists import format_stamp
from pvmap.settings import Settings
from pvmap.signals import stop_on_signals


def map_recording(
    recording: Recording,
    name: str,
    settings: Settings,
    out: Path,
    overwrite: bool,
    resume: bool = False,
    view: bool = False,
) -> None:
    model = read_model(settings.segmenter.model)
    with (
        viewing(out, view),
        outputs.map_in(out, model.card.classes, settings.map, overwrite) as semantic_map,
    ):
        with stderr.status("Loading the network; the first start downloads and compiles it"):
            segmenter = Segmenter(model, settings.segmenter, side_by_side=True)
            pipeline = Pipeline(settings, segmenter, semantic_map)
        with stop_on_signals() as stop, pipeline:
            interrupted = play(recording, pipeline.process, stop, "Mapping")
            with stderr.status("Saving the map"):
                trajectories = pipeline.finish()
                outputs.export_map(out, semantic_map)
            conclude(
                out,
                name,
                settings,
                figures_of(recording, pipeline.meter, interrupted),
                trajectories,
                is_map=True,
                resumed=resume,
                pieces_before=semantic_map.log.pieces_before,
            )


def viewing(out: Path, wanted: bool) -> AbstractContextManager[None]:
    return Viewer().following(out / outputs.DATABASE) if wanted else nullcontext()


def play(recording: Recording, process: Callable[[Frame], object], stop: Event, title: str) -> bool:
    """Processes every frame; True if Ctrl-C cut that short."""
    for frame in progress(read_ahead(recording), title, len(recording)):
        process(frame)
        if stop.is_set():
            return True
    return False


def figures_of(recording: Recording, meter: Meter, interrupted: bool) -> dict[str, Any]:
    return {
        "interrupted": interrupted,
        "notes": recording.notes,
        "counts": meter.counts,
        "dropped": recording.dropped + meter.dropped,
        "stage_ms": meter.stage_ms,
    }


def conclude(
    out: Path,
    name: str,
    settings: Settings,
    figures: Mapping[str, Any],
    trajectories: Mapping[int, Trajectory],
    is_map: bool = False,
    resumed: bool = False,
    pieces_before: int = 0,
) -> None:
    """Writes the trajectory and the report, beside the map if there is one, and sums up."""
    report = {"input": name, "settings": settings.model_dump(), **figures}
    if is_map and (out / outputs.DATABASE).exists():
        with StoredMap(out) as stored:
            info = stored.info()
        report["classes"], report["counts"]["voxels"] = info["classes"], info["voxels"]
    _refuse_empty_result(report, settings, is_map)
    files = outputs.FILES if is_map else (outputs.TRAJECTORY, outputs.REPORT)
    trajectories = {piece and piece + pieces_before: path for piece, path in trajectories.items()}
    report["pieces"] = [
        {
            "folder": str(outputs.piece_folder(Path(), piece)),
            "frames": len(path),
            "stamps": [format_stamp(path.stamps_ns[end]) for end in (0, -1)],
        }
        for piece, path in sorted(trajectories.items())
    ]
    outputs.save_trajectories(out, trajectories, resumed)
    outputs.save_report(out, report)
    print_summary(report, (out / file for file in files))
    if failure := report.get("failure"):
        raise InputError(f"{failure} The files hold the part that was done.")
    if report["interrupted"]:
        stderr.print("Stopped early: the files hold the part that was done.")
        raise typer.Exit(128 + signal.SIGINT)


def _refuse_empty_result(report: Mapping[str, Any], settings: Settings, is_map: bool) -> None:
    counts = Counter(report["counts"])
    if counts["tracked"] and (counts["voxels"] or not is_map):
        return
    if report["interrupted"] or report.get("failure"):
        raise InputError(report.get("failure") or "Stopped before there was anything to save.")
    dropped = ", ".join(f"{count}: {reason}" for reason, count in report["dropped"].items())
    if not counts["frames"]:
        raise InputError(f"No frame was read{f' (dropped {dropped})' if dropped else ''}.")
    if not counts["tracked"]:
        remedy = ", or give --poses" if is_map else ""
        raise InputError(f"No frame could be tracked. Check the depth images{remedy}.")
    raise InputError(
        f"The map is empty: no point is within {settings.map.max_range_m:g} m of the camera. "
        "Check --depth-scale, or raise map.max_range_m in a --config file."
    )
