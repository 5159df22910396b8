"""Finding things by names that the 40 classes lack, in single frames of NYUv2's test split.

    python benchmarks/fine_names.py NYUV2 [--frames 3] [--mean FILE.npy]

The names are the commonest of the train split, without parts of buildings or of furniture. Each is
asked in a few test frames that show it, each mapped alone. The best-scoring object lies on it
if its middle pixel does. Three boxes from train frames are the taught examples. `--mean` instead
writes the mean features of the objects in some train frames, as models/words/mean.npy has them.
"""

import argparse
import csv
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from measuring import print_table
from refinement import real_frames
from scipy import ndimage

from pvmap.mapping.layers.objects.thumbnails import pixels_of
from pvmap.mapping.semantic_map import SemanticMap
from pvmap.mapping.words.crops import Crop
from pvmap.mapping.words.matching import MIN_SCORE, scores_of
from pvmap.mapping.words.records import Concept
from pvmap.networks.image_text.embedder import CropEmbedder
from pvmap.networks.image_text.encoder import ImageTextEncoder
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.segmenter import Segmenter
from pvmap.pipeline.words import Words
from pvmap.semantics.classes import nyu40
from pvmap.training.datasets import open_dataset

NAMES, EXAMPLES, MIN_PIXELS, MEAN_FRAMES = 40, 3, 1500, 25
LEFT_OUT = {
    "air duct", "air vent", "banister", "board", "column", "headboard", "light", "mantel", "mask",
    "pipe", "stand", "towel rod", "unknown",
}  # fmt: skip


class FineLabels:
    def __init__(self, folder):
        self._folder = folder
        rows = csv.DictReader((folder / "fine_classes.csv").read_text().splitlines())
        self.names = {int(row["id894"]): row["name"] for row in rows}
        rows = csv.DictReader((folder / "fine_uncertain.csv").read_text().splitlines())
        self._uncertain = {(row["frame"], int(row["written_id"])) for row in rows}

    def of(self, sample):
        return cv2.imread(self._folder / f"fine_labels/{sample.name}.png", cv2.IMREAD_UNCHANGED)

    def showing(self, samples):
        """Returns for each id the samples that surely show it."""
        found = {}
        for sample in samples:
            for id in np.flatnonzero(np.bincount(self.of(sample).ravel()) >= MIN_PIXELS).tolist():
                if (
                    id
                    and self.names[id] not in LEFT_OUT
                    and (sample.name, id) not in self._uncertain
                ):
                    found.setdefault(id, []).append(sample)
        return found

    def box(self, sample, id):
        """Returns the box of the largest region of this id."""
        regions, _ = ndimage.label(self.of(sample) == id)
        v, u = ndimage.find_objects(regions)[np.bincount(regions.ravel())[1:].argmax()]
        return u.start, v.start, u.stop, v.stop


def spread(items, count):
    return items[:: max(len(items) // count, 1)][:count]


@contextmanager
def mapped(dataset, sample, segmenter):
    [([keyframe], [(frame, pose, _)])] = real_frames(dataset, [sample], segmenter)
    with SemanticMap(nyu40()) as semantic_map:
        semantic_map.fuse(*keyframe)
        semantic_map.flush()
        with semantic_map.stored() as stored:
            yield stored, frame.camera, pose


def objects_in(dataset, sample, segmenter, fine):
    """Returns the embeddings of a frame's objects, and the fine label at the middle of each."""
    with mapped(dataset, sample, segmenter) as (stored, camera, pose):
        (words := Words(stored))._embedder = EMBEDDER  # loaded once for all frames
        words.embed_objects()
        known, embeddings, labels = stored.lexicon.embeddings(), [], []
        for thing in (t for t in stored.object_list().all if known[t.id].meaning.size):
            pixels = pixels_of(camera, pose, stored.voxels_of(thing).centres)[0]
            u, v = pixels[np.linalg.norm(pixels - np.median(pixels, axis=0), axis=1).argmin()]
            embeddings.append(known[thing.id])
            labels.append(fine.of(sample)[round(v), round(u)])
    return embeddings, np.array(labels)


def score(dataset, segmenter, fine, frames):
    train, test = (fine.showing(dataset.split(split)) for split in ("train", "test"))
    ids = sorted((id for id in train if id in test), key=lambda id: -len(train[id]))[:NAMES]
    found, counts = {}, Counter()
    for id in ids:
        plain = Concept(ENCODER.embed_phrases([fine.names[id]])[0])
        crops = (
            Crop.of_box(dataset.frame(s).rgb, fine.box(s, id)) for s in spread(train[id], EXAMPLES)
        )
        taught = plain.having(EMBEDDER([crop.picture])[1] for crop in crops)
        for sample in spread(test[id], frames):
            if sample.name not in found:
                found[sample.name] = objects_in(dataset, sample, segmenter, fine)
            embeddings, labels = found[sample.name]
            counts.update(["Cases", *["Some object lies on it"] * (id in labels)])
            for title, concept in (("Words", plain), ("Taught", taught)) if embeddings else ():
                scores = scores_of(concept, embeddings)
                is_on = labels[scores.argmax()] == id
                counts[f"{title}: best"] += is_on
                counts[f"{title}: best, and given"] += is_on and scores.max() >= MIN_SCORE
    print(len(ids), "names:", ", ".join(fine.names[id] for id in ids), end="\n\n")
    cases = counts.pop("Cases")
    print_table(
        (f"Of {cases} cases", "Share"), [(k, f"{n / cases:.0%}") for k, n in counts.items()]
    )


def write_mean(dataset, segmenter, file):
    features = []
    for sample in spread(dataset.split("train"), MEAN_FRAMES):
        with mapped(dataset, sample, segmenter) as (stored, _, _):
            for crops in filter(None, stored.crops_of(stored.object_list().all)):
                features.append(np.concatenate(EMBEDDER.features([crops[0].picture])))
    np.save(file, np.mean(features, axis=0, dtype=np.float32))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--frames", type=int, default=3, help="for each name, at most")
    parser.add_argument("--mean", type=Path)
    given = parser.parse_args()
    EMBEDDER = CropEmbedder(ENCODER := ImageTextEncoder())
    data, network = open_dataset(given.dataset), Segmenter(read_model("default"))
    if given.mean:
        write_mean(data, network, given.mean)
    else:
        score(data, network, FineLabels(given.dataset), given.frames)
