"""Ends a run: checks that its result is complete, writes its report, and prints a summary."""

import signal
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

from pvmap.cli.terminal import print_restoring, print_summary, printable, stderr
from pvmap.common.meter import BARE
from pvmap.errors import InputError, diagnose
from pvmap.geometry.corrections import MAIN_PIECE
from pvmap.geometry.up import UNSURE
from pvmap.io.stamped_lists import read_trajectory
from pvmap.mapping.layers.storeys import NoFloorError, NoGridError
from pvmap.mapping.store.folder_layout import BACKUP, DATABASE, FILES, REPORT, TRAJECTORY
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.mapping.store.mapped_frames import ALREADY_MAPPED
from pvmap.mapping.stored_map import StoredMap
from pvmap.pipeline import outputs
from pvmap.pipeline.outcome import Outcome
from pvmap.settings import Settings

FLOOR_TOLERANCE_M = 0.12


def conclude_mapping(folder: MapFolder, name: str, settings: Settings, outcome: Outcome) -> None:
    """Writes a mapping run's trajectory and report, and commits its map if that is complete.

    After a failure or an interruption, the map that was in the folder stays, and this raises.
    """
    try:
        report = _save_beside_map(folder, name, settings, outcome)
    except Exception as error:
        if folder.is_apart:
            stderr.print(printable(f"The map in {folder.path} is as it was."))
        raise outcome.failure or error from None
    if not (outcome.failure or outcome.interrupted):
        replaces = folder.is_apart
        folder.commit()
        print_summary(report, (folder.path / name for name in FILES))
        if replaces and (folder.path / BACKUP / DATABASE).exists():
            print_restoring("To bring the earlier map back", folder.path)
        return
    print_summary(report, (folder.work / name for name in FILES))
    if folder.is_apart:
        remedy = "run the command again with --resume in place of --overwrite"
        note = f"The map in {folder.path} is as it was. To go on with the new one, {remedy}."
        stderr.print(printable(note))
    _stop_early(outcome)


def conclude_tracking(out: Path, name: str, settings: Settings, outcome: Outcome) -> None:
    """Writes a tracking run's trajectory and report. A partial one replaces no earlier one."""
    _check_tracking(outcome, remedy="")
    if MAIN_PIECE not in outcome.trajectories:
        remedy = "Check" if settings.slam.initial_pose else "If places look alike, give"
        raise outcome.failure or InputError(
            "The camera was never found in the map. It must see a few square metres of a mapped "
            f"place, with some texture. {remedy} --initial-pose."
        )
    if (outcome.failure or outcome.interrupted) and (out / TRAJECTORY).exists():
        stderr.print(printable(f"The trajectory in {out} is as it was."))
        raise outcome.failure or typer.Exit(128 + signal.SIGINT)
    outputs.remove_stale_pieces(out, (TRAJECTORY,), outcome.trajectories)
    outputs.replace_trajectories(out, outcome.trajectories)
    stamps_ns = {piece: path.stamps_ns for piece, path in outcome.trajectories.items()}
    outputs.save_report(out, report := _report(name, settings, outcome, stamps_ns))
    print_summary(report, (out / TRAJECTORY, out / REPORT))
    if outcome.failure or outcome.interrupted:
        _stop_early(outcome)


def _save_beside_map(
    folder: MapFolder, name: str, settings: Settings, outcome: Outcome
) -> dict[str, Any]:
    """Writes the trajectories and the report, and returns the report. Refuses an empty map."""
    _check_tracking(outcome, remedy=", or give --poses")
    info, stamps_ns = {"voxels": 0}, {}
    if folder.database.exists():
        with StoredMap(folder.database) as stored:
            info, stamps_ns = stored.info(), stored.pieces()
            outcome.notes = [*outcome.notes, *_notes_on_up(stored, settings)]
    outcome.counts["voxels"] = info["voxels"]
    if not info["voxels"]:
        raise _why_empty(outcome, settings, has_keyframes=bool(stamps_ns))
    trajectories = outcome.trajectories
    if is_again := bool(outcome.dropped[ALREADY_MAPPED]):  # an old piece is then tracked anew
        trajectories = {piece: path for piece, path in trajectories.items() if piece in stamps_ns}
    outputs.add_trajectories(folder.work, trajectories, merge=is_again)
    for piece in {*stamps_ns, *trajectories}:
        with suppress(InputError):  # a killed run has left its keyframes, but no trajectory
            file = outputs.piece_folder(folder.work, piece) / TRAJECTORY
            stamps_ns[piece] = read_trajectory(file).stamps_ns
    report = _report(name, settings, outcome, stamps_ns)
    report |= {"device": outcome.device, "up": info["up"], "classes": info["classes"]}
    outputs.save_report(folder.work, report)
    return report


def _notes_on_up(stored: StoredMap, settings: Settings) -> Iterator[str]:
    """Yields the report's warnings about the map's up direction and its floor."""
    is_levelled_by_scene = settings.slam.poses == "slam" and not settings.slam.mount
    if stored.up().odds < UNSURE:
        remedy = ", or give --mount" * is_levelled_by_scene
        yield f"The views did not show which way is up. Let the camera see more{remedy}."
    try:
        if len(heights_m := stored.storeys(settings.grid)) > 1:
            heights = ", ".join(f"{height_m:.2f}" for height_m in heights_m)
            yield f"The map has {len(heights_m)} storeys, at z = {heights} m. Each has a grid."
        elif abs(floor_m := heights_m[0]) > FLOOR_TOLERANCE_M:
            yield f"What looks like the floor lies at z = {floor_m:.2f} m. The grid stands on it."
    except NoGridError as error:
        if is_levelled_by_scene and isinstance(error, NoFloorError):
            yield "z = 0 is the lowest surface in view, which need not be the floor."
        yield str(error)


def _notes_on_tracking(counts: Counter[str], settings: Settings) -> Iterator[str]:
    if counts[BARE] > counts["anchors"] / 2 and not settings.slam.wheel_odometry:
        yield (
            "Most views had little texture, so the poses may have drifted far. Keep patterned "
            "things in view, or give --wheel-odometry."
        )


def _report(
    name: str, settings: Settings, outcome: Outcome, stamps_ns: Mapping[int, list[int]]
) -> dict[str, Any]:
    return {
        "input": name,
        "settings": settings.model_dump(),
        "interrupted": outcome.interrupted,
        "failure": diagnose(outcome.failure)[1] if outcome.failure else "",
        "notes": [*outcome.notes, *_notes_on_tracking(outcome.counts, settings)],
        "counts": outcome.counts,
        "dropped": outcome.dropped,
        "stage_ms": outcome.stage_ms,
        "pieces": outputs.describe_pieces(stamps_ns),
    }


def _check_tracking(outcome: Outcome, remedy: str) -> None:
    """Raises if no frame was tracked, and marks a run that lost most of its frames as failed."""
    counts, is_cut_short = outcome.counts, outcome.failure or outcome.interrupted
    if not counts["tracked"]:
        if is_cut_short:
            raise _nothing_to_save(outcome)
        if not counts["frames"]:
            raise InputError(f"No frame was read.{_drops(outcome)}")
        raise InputError(f"No frame could be tracked. Check the depth images{remedy}.")
    if outcome.lost > counts["tracked"] and not is_cut_short:
        outcome.failure = InputError(
            f"Most frames were lost, and only {counts['tracked']:,} were used.{_drops(outcome)} "
            "Mend the cause, or choose the good part with --start and --end."
        )


def _why_empty(outcome: Outcome, settings: Settings, has_keyframes: bool) -> Exception:
    if outcome.failure or outcome.interrupted:
        return _nothing_to_save(outcome)
    if not outcome.counts["keyframes"]:
        return InputError(f"No keyframe reached the map.{_drops(outcome)}")
    if not has_keyframes:
        return InputError("The map is empty, as it was reset after the last keyframe.")
    return InputError(
        f"The map is empty: no point is within {settings.map.max_range_m:g} m of the camera. "
        "Check --depth-scale, or raise map.max_range_m in a --config file."
    )


def _nothing_to_save(outcome: Outcome) -> Exception:
    if not outcome.failure:
        stderr.print("Stopped before there was anything to save.")
    return outcome.failure or typer.Exit(128 + signal.SIGINT)


def _drops(outcome: Outcome) -> str:
    drops = [f"{count:,}: {reason}" for reason, count in outcome.dropped.most_common()]
    return f" Dropped {'; '.join(drops)}." if drops else ""


def _stop_early(outcome: Outcome) -> None:
    stderr.print("The files hold the part that was done.")
    raise outcome.failure or typer.Exit(128 + signal.SIGINT)
