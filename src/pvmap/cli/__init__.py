"""The `pvmap` command. Heavy imports wait inside each command, so that --help answers at once."""

import sys

import typer

from pvmap.cli import (
    demo,
    evaluate,
    export,
    info,
    label_cloud,
    live,
    map,
    query,
    refine,
    segment,
    track,
    train,
    view,
)
from pvmap.cli.terminal import printable
from pvmap.errors import InputError

app = typer.Typer(
    help="Dense semantic mapping from an RGB-D camera.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("demo")(demo.run)
app.command("map")(map.run)
app.command("live")(live.run)
app.command("track")(track.run)
app.command("info")(info.run)
app.command("query")(query.run)
app.command("export")(export.run)
app.command("view")(view.run)
app.command("segment")(segment.run)
app.command("label-cloud")(label_cloud.run)
app.command("refine")(refine.run)
app.command("train")(train.run)
app.command("eval")(evaluate.run)


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:  # the system's own words name a full disk well enough
        sys.exit(printable(f"Error: {error}"))
