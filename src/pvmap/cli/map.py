"""The `pvmap map` command."""

from pvmap.cli import options
from pvmap.settings import Settings


@options.takes_settings(*options.MAPPING, "config")
def run(
    input: options.Input,
    out: options.Out,
    settings: Settings,
    overwrite: options.Overwrite = False,
    resume: options.Resume = False,
    view: options.View = False,
) -> None:
    """Turn a recording into a labelled 3D map."""
    from pvmap.cli.runs import map_recording
    from pvmap.recordings.opening import open_recording

    recording = open_recording(input, settings.input, settings.slam)
    map_recording(recording, str(input), settings, out, overwrite, resume, view)
