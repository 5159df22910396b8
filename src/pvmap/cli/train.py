from typing import Annotated

from typer import Option

from pvmap.cli import options
from pvmap.cli.terminal import METRICS, print_table, progress, stdout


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
    camera: options.Camera = None,
    depth_scale: options.DepthScale = None,
    trunk: options.Trunk = None,
    device: options.Device = None,
) -> None:
    """Train or fine-tune a model. After a kill, the same command goes on where it was."""
    from pvmap.networks.model_file import read_model
    from pvmap.outputs import check_folder
    from pvmap.training.datasets import open_dataset
    from pvmap.training.recipe import read_recipe
    from pvmap.training.run import FILES, train

    settings = options.settings_from(
        camera=camera, depth_scale=depth_scale, trunk=trunk, device=device
    )
    steps = read_recipe(recipe or ("fine_tune" if base else "default"))
    frames = open_dataset(dataset, settings.input)
    unsplit = (dataset / "rgb").exists() and not any(dataset.glob("*.txt"))
    samples = frames.split(split or ("all" if unsplit else "train"))
    check_folder(out, overwrite=True)  # a run resumes its own folder, and refuses any other's
    start = read_model(base) if base else None
    scores = train(frames, samples, steps, out, settings.segmenter, start, progress)
    if scores is None:
        return
    stdout.print("\nFrames:", ", ".join(f"{n} {use}" for use, n in scores["frames"].items()))
    rows = [
        (f"{when}, {name} classes", *(f"{result[metric]:.1f}" for metric in METRICS))
        for when in ("before", "after")
        for name, result in scores.get(when, {}).items()
    ]
    if rows:
        print_table(("held out", *METRICS.values()), rows)
    stdout.print("\nWrote", *(out / name for name in FILES), sep="\n  ")
