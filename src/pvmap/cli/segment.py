"""The `pvmap segment` command."""

from pvmap.cli import options
from pvmap.cli.terminal import progress, stdout
from pvmap.settings import Settings


@options.takes_settings("model", "camera", "depth_scale", "trunk", "device")
def run(
    dataset: options.DatasetFolder,
    out: options.Out,
    split: options.Split = "test",
    *,
    settings: Settings,
    overwrite: options.Overwrite = False,
) -> None:
    """Label single frames: writes an image of class ids for each."""
    from pvmap.common.files import check_folder
    from pvmap.io.images import write_image
    from pvmap.networks.model_file import read_model
    from pvmap.networks.pixel_voxel.segmenter import Segmenter
    from pvmap.training.datasets import open_dataset

    frames = open_dataset(dataset, settings.input)
    samples = frames.split(split)
    check_folder(out, overwrite, names=tuple(f"{sample.name}.png" for sample in samples))
    segmenter = Segmenter(read_model(settings.segmenter.model), settings.segmenter)
    for sample in progress(samples, "Labelling"):
        labels, _ = segmenter.segment(frames.frame(sample)).label_image()
        write_image(out / f"{sample.name}.png", labels)
    stdout.print(f"Wrote {len(samples)} images of class ids to {out}")
