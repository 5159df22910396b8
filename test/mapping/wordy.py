"""A room to ask in words, and embeddings that tell only plain things from patterned ones."""

import shutil

import numpy as np
from mapping.maps import mapped, seen_from
from scenes import TABLE, box, camera_pose, room

from pvmap.pipeline import words

SOFA, STRUCTURE, PROP = 6, 38, 40
SCENE = [
    *room(textured=False),
    box((1, 1.6), (-0.5, 0.5), (0.6, 0.7), TABLE, pattern=0),
    box((1.1, 1.4), (-0.15, 0.15), (0.7, 1), PROP),  # patterned, on the table
    box((1.2, 1.7), (-1.6, -1.1), (0, 0.7), STRUCTURE),  # patterned, and of no object's class
    box((1.2, 1.9), (0.9, 1.9), (0, 0.6), SOFA, pattern=0),
]
PATH = [camera_pose(x, 0, 1.5, left, 30) for x in (-0.9, -0.4) for left in (-30, 0, 30)]
PLAIN, PATTERNED, OTHER = np.eye(3)


class Networks:
    """Stands in for the image-text model and its embedder, and counts their work."""

    calls = 0

    def __init__(self, *_):
        pass

    def embed_phrases(self, phrases):
        Networks.calls += 1
        return np.array([0.1 * (PATTERNED if "pattern" in each else OTHER) for each in phrases])

    def __call__(self, views):
        Networks.calls += 1
        rgb, mask = views[0]
        own = rgb[..., 0][np.kron(mask >= mask.max(), np.ones((16, 16), bool))]
        vector = PATTERNED if np.median(np.abs(own - np.median(own))) > 8 else PLAIN
        return vector, vector, 0.0


def make_map(folder):
    with mapped(seen_from(SCENE, PATH), folder / "map.db") as semantic_map:
        semantic_map.flush()
    return folder


def copy_to_ask(made, to, monkeypatch):
    """Returns a copy of a map's folder, and puts `Networks` in place of the real ones."""
    monkeypatch.setattr(words, "ImageTextEncoder", Networks)
    monkeypatch.setattr(words, "CropEmbedder", Networks)
    monkeypatch.setattr(Networks, "calls", 0)
    return shutil.copytree(made, to)
