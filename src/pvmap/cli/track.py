"""The `pvmap track` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pvmap.cli import options
from pvmap.common.files import check_folder
from pvmap.common.signals import stop_on_signals
from pvmap.geometry.up import UNSURE
from pvmap.mapping.store.folder_layout import FILES, PIECES, check_holds_no_map
from pvmap.settings import Settings

ASSUMED_UP = (
    "z is up if the camera was about upright. For another, give --mount, or use 'pvmap map'."
)


@options.takes_settings(*options.ROBOT, *options.READING, "config")
def run(
    input: options.Input,
    out: options.Out,
    map: Annotated[
        Path | None,
        Option("--map", metavar="MAP", help="Find the camera in this map, which stays as it is"),
    ] = None,
    *,
    settings: Settings,
    overwrite: options.Overwrite = False,
) -> None:
    """Track the camera through a recording, without labelling or mapping."""
    from pvmap.cli.conclusion import conclude_tracking
    from pvmap.cli.runs import outcome_of, play
    from pvmap.pipeline.tracking import Tracking
    from pvmap.recordings.opening import open_recording

    settings = options.overridden(settings, poses="slam")
    recording = open_recording(input, settings.input, settings.slam)
    check_holds_no_map(out)
    check_folder(out, overwrite, (*FILES, PIECES))
    tracking, interrupted, failure = Tracking(settings, map, localise_only=True), False, None
    with stop_on_signals() as stop:
        try:
            interrupted = play(recording, tracking.process, stop, "Tracking")
            tracking.finish()
        except Exception as error:
            failure = error
        outcome = outcome_of(recording, tracking, interrupted, failure)
        if tracking.odometry and tracking.poses.up.odds < UNSURE:
            outcome.notes.append(ASSUMED_UP)
        conclude_tracking(out, str(input), settings, outcome)
