"""The `pvmap train` command."""

from typing import Annotated, Any

from typer import Option

from pvmap.cli import options
from pvmap.cli.terminal import METRICS, print_table, printable, progress, stdout
from pvmap.errors import InputError
from pvmap.settings import Settings

# Masks that differ from the old model at fewer of their points, in per cent, are mostly its own.
INDEPENDENT_SHARE = 10


@options.takes_settings("camera", "depth_scale", "trunk", "device")
def run(
    dataset: options.DatasetFolder,
    out: options.Out,
    recipe: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            help="A shipped recipe's name, or a recipe file",
            show_default="default, or fine_tune with --from",
        ),
    ] = None,
    base: Annotated[
        str | None, Option("--from", metavar="NAME|FILE", help="A model to fine-tune")
    ] = None,
    split: Annotated[
        str | None,
        Option(help="Frames to train on", show_default="train; all if the folder lists no splits"),
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Train or fine-tune a model. After a kill, the same command goes on where it was."""
    from pvmap.common.files import check_folder
    from pvmap.networks.model_file import read_model
    from pvmap.training.clouds import run as cloud_run
    from pvmap.training.clouds.datasets import open_cloud_dataset
    from pvmap.training.datasets import open_dataset
    from pvmap.training.recipe import CloudRecipe, read_recipe
    from pvmap.training.run import FILES, train

    steps = read_recipe(recipe or ("fine_tune" if base else "default"))
    check_folder(out, overwrite=True)  # a run resumes its own folder, and refuses any other's
    unsplit = (dataset / "rgb").exists() and not any(dataset.glob("*.txt"))
    split = split or ("all" if unsplit else "train")
    files: tuple[str, ...] = FILES
    scores: dict[str, Any] | None
    if isinstance(steps, CloudRecipe):
        if base:
            raise InputError("--from is for the Pixel-Voxel network only.")
        clouds, files = open_cloud_dataset(dataset, settings.input), cloud_run.FILES
        device = settings.segmenter.device
        scores = cloud_run.train(clouds, clouds.split(split), steps, out, device, progress)
    else:
        frames, start = open_dataset(dataset, settings.input), read_model(base) if base else None
        scores = train(frames, frames.split(split), steps, out, settings.segmenter, start, progress)
    if scores is None:
        return
    unit = "tiles" if "tiles" in scores else "frames"
    stdout.print(f"\n{unit.title()}:", ", ".join(f"{n} {use}" for use, n in scores[unit].items()))
    changes = scores.get("changes")
    if changes:
        _print_changes(changes)
    if not changes or (changes["corrected"] or {}).get("share", 0) >= INDEPENDENT_SHARE:
        _print_metrics(scores)
    else:
        stdout.print("\nThe masks hardly correct the old model, so mIoU on them would favour it.")
    if scores.get("old classes frozen"):
        stdout.print("Only the new classes were trained. Corrections of old ones were not learnt.")
    elif base:
        stdout.print("All classes were trained. They may now do worse in other kinds of place.")
    stdout.print("\nWrote", *(out / name for name in files), sep="\n  ")


def _print_changes(changes: dict[str, Any]) -> None:
    """Prints the scores on the new classes, and where the masks do and do not correct old ones."""
    parts = [
        *((f"{printable(name)} (new), IoU", p, 0) for name, p in changes["new classes"].items()),
        ("old labels that you kept, accuracy", changes["uncorrected"], 100),
        ("old labels that you corrected, accuracy", changes["corrected"], 0),
    ]
    rows = (
        (title, f"{part['share']:.1f}%", f"{before:.1f}", f"{part['score']:.1f}")
        if part
        else (title, "none", "-", "-")
        for title, part, before in parts
    )
    print_table(("held out", "points", "before", "after"), rows)


def _print_metrics(scores: dict[str, Any]) -> None:
    rows = [
        (f"{when}, {name} classes", *(f"{result[metric]:.1f}" for metric in METRICS))
        for when in ("before", "after")
        for name, result in scores.get(when, {}).items()
    ]
    if rows:
        print_table(("held out", *METRICS.values()), rows)
