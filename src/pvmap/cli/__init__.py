"""The `pvmap` command. Heavy imports wait inside each command, so that --help answers at once."""

import logging
import sys
import traceback

import typer

from pvmap.cli import (
    demo,
    edit,
    embed,
    evaluate,
    export,
    info,
    label_cloud,
    live,
    map,
    merge,
    query,
    refine,
    relabel,
    restore,
    segment,
    teach,
    track,
    train,
    view,
)
from pvmap.cli.terminal import LogPrinter, printable, stderr
from pvmap.common.signals import interrupt_on_signals
from pvmap.errors import Fault, NodeError, diagnose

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
# A box after --erase may have negative numbers.
app.command("edit", context_settings={"ignore_unknown_options": True})(edit.run)
app.command("merge")(merge.run)
app.command("relabel")(relabel.run)
app.command("teach")(teach.run)
app.command("embed")(embed.run)
app.command("export")(export.run)
app.command("view")(view.run)
app.command("restore")(restore.run)
app.command("segment")(segment.run)
app.command("label-cloud")(label_cloud.run)
app.command("refine")(refine.run)
app.command("train")(train.run)
app.command("eval")(evaluate.run)


def main() -> None:
    """Runs the command line, and turns an error into one message and an exit status."""
    interrupt_on_signals()
    logger = logging.getLogger("pvmap")
    logger.addHandler(LogPrinter())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app()
    except Exception as error:
        fault, message = diagnose(error)
        if fault is Fault.BUG and not isinstance(error, NodeError):
            traceback.print_exc()
        stderr.print(printable(f"Error: {message}"))
        sys.exit(fault)
