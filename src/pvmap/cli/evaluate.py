"""The `pvmap eval` command."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pvmap.cli import options
from pvmap.cli.terminal import METRICS, print_table, printable, progress, stdout
from pvmap.common.files import check_folder
from pvmap.mapping.store.folder_layout import REPORT, check_holds_no_map
from pvmap.mapping.store.map_folder import MapFolder
from pvmap.settings import Settings

if TYPE_CHECKING:
    import numpy as np

    from pvmap.networks.model_file import Model
    from pvmap.semantics.classes import ClassTable


@options.takes_settings("model", "poses", "camera", "depth_scale", "trunk", "device", "config")
def run(
    dataset: Annotated[
        Path, Argument(metavar="DATASET", help="A data set, or a recording with a labels.txt")
    ],
    split: options.Split = "test",
    out: Annotated[Path | None, Option(metavar="DIR", help="Folder for report.json")] = None,
    *,
    settings: Settings,
    overwrite: options.Overwrite = False,
) -> None:
    """Score a model on labelled frames; on a labelled recording, through the map as well."""
    from pvmap.networks.model_file import CloudCard, read_any_model
    from pvmap.pipeline.outputs import save_report

    if out:
        check_holds_no_map(out)
        check_folder(out, overwrite, names=(REPORT,))
    scored = read_any_model(settings.segmenter.model)
    if isinstance(scored.card, CloudCard):
        reports = {"clouds": _score_clouds(scored, dataset, split, settings)}
    elif (dataset / "rgb.txt").exists():
        reports = _score_recording(scored, dataset, settings)
    else:
        reports = {"single frames": _score_frames(scored, dataset, split, settings)}
    for title, report in reports.items():
        _print_report(title, report)
    _print_missing(report["missing_classes"], "points" if "clouds" in reports else "pixels")
    if out:
        save_report(out, reports)


def _score_frames(model: "Model", folder: Path, split: str, settings: Settings) -> dict[str, Any]:
    from pvmap.networks.pixel_voxel.segmenter import Segmenter
    from pvmap.training.datasets import open_dataset
    from pvmap.training.evaluation import evaluate

    dataset = open_dataset(folder, settings.input)
    samples = dataset.split(split)
    _check_classes(model, dataset.classes, map(dataset.labels, samples))
    segmenter = Segmenter(model, settings.segmenter)
    frames = ((dataset.frame(s), dataset.labels(s)) for s in progress(samples, "Scoring"))
    return evaluate(segmenter, frames, dataset.classes)


def _score_clouds(model: "Model", folder: Path, split: str, settings: Settings) -> dict[str, Any]:
    from pvmap.networks.spherical.labeller import CloudLabeller
    from pvmap.training.clouds.datasets import open_cloud_dataset
    from pvmap.training.clouds.evaluation import evaluate

    dataset = open_cloud_dataset(folder, settings.input)
    scenes = dataset.split(split)
    truths = (part.labels for scene in scenes for part in dataset.parts(scene))
    _check_classes(model, dataset.classes, truths)
    labeller = CloudLabeller(model, settings.segmenter.device)
    return evaluate(labeller, dataset, progress(scenes, "Scoring"))


def _score_recording(model: "Model", folder: Path, settings: Settings) -> dict[str, Any]:
    from pvmap.networks.pixel_voxel.segmenter import Segmenter
    from pvmap.pipeline.chain import Pipeline
    from pvmap.pipeline.mapper import Mapper
    from pvmap.pipeline.multi_view import score_through_map
    from pvmap.recordings.folders.labels import TumLabels
    from pvmap.recordings.opening import open_recording

    recording = open_recording(folder, settings.input, settings.slam)
    truth = TumLabels(recording)
    _check_classes(model, truth.classes, (truth.of(frame) for frame in recording))
    segmenter = Segmenter(model, settings.segmenter)
    with (
        TemporaryDirectory() as scratch,
        Mapper(MapFolder(Path(scratch)), segmenter.classes, settings.map) as mapper,
        Pipeline(settings, segmenter, mapper) as pipeline,
    ):
        for frame in progress(recording, "Mapping"):
            pipeline.process(frame)
        return score_through_map(pipeline, progress(recording, "Scoring"), truth.of, truth.classes)


def _check_classes(
    model: "Model", classes: "ClassTable", truths: Iterable["np.ndarray | None"]
) -> None:
    """Refuses labels that are mostly of classes the model lacks, before the network runs."""
    from pvmap.training.missing_classes import MissingClasses

    if missing := MissingClasses(model.card.classes, classes):
        for truth in progress(truths, "Reading labels"):
            if truth is not None:
                missing.add(truth)
        missing.refuse_if_most()


def _print_missing(missing: Mapping[str, Any], things: str) -> None:
    if missing:
        total = sum(entry["percent"] for entry in missing.values())
        stdout.print(
            f"\nThe model lacks these classes, so {total:.3g} % of the labelled {things} "
            "count as wrong:"
        )
        rows = (
            (printable(name), f"{entry['percent']:.3g} %", printable(entry["nearest"]))
            for name, entry in missing.items()
        )
        print_table(("labelled class", "share", "nearest name in the model"), rows)


def _print_report(title: str, report: Mapping[str, Any]) -> None:
    for name, scores in report["classes"].items():
        if name != "37" or len(report["classes"]) == 1:  # its rows are nearly those of the 40
            stdout.print()
            accuracy, ious = scores["accuracy"], scores["iou"]
            rows = ((c, f"{accuracy[c]:.1f}", f"{iou:.1f}") for c, iou in ious.items())
            print_table((f"{name} classes", "accuracy", "IoU"), rows)
    columns = METRICS | {"boundary_iou": "mIoU at boundaries"}
    stdout.print()
    totals = (
        (f"{name} classes", *("-" if s[key] is None else f"{s[key]:.1f}" for key in columns))
        for name, s in report["classes"].items()
    )
    print_table((title, *columns.values()), totals)
    stdout.print(f"Expected calibration error: {report['calibration_error']:.3f}")
