import json
import shutil

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from support import in_process

from pvmap.errors import InputError
from pvmap.io.images import write_image
from pvmap.networks.model_file import read_model
from pvmap.networks.pixel_voxel.network import PixelVoxelNet
from pvmap.semantics.classes import NYU40, ClassTable
from pvmap.training.changes import changes
from pvmap.training.fine_tuning import inherit

CURTAIN, DRAPE = 16, 77
MODEL = "run/model.safetensors"


@pytest.fixture
def drapes(room_dataset, tmp_path, monkeypatch):
    """A data set whose masks show only a new class. Its last frames do not show it."""
    monkeypatch.chdir(tmp_path)
    dataset = shutil.copytree(room_dataset, tmp_path / "mine")
    for path in (dataset / "labels").iterdir():
        write_image(path, np.uint8(DRAPE) * (np.array(Image.open(path)) == CURTAIN))
    return dataset


def fine_tune(dataset, classes, epochs):
    """Returns the summary that is printed, and the scores."""
    (dataset / "classes.csv").write_text(classes)
    recipe = {"augmentation": {"views": 1}, "batch_size": 2, "held_out": 0.3}
    recipe["stages"] = [{"epochs": epochs, "learning_rate": 0.002}]
    (path := dataset.parent / "short.yaml").write_text(yaml.safe_dump(recipe))
    result = in_process("train", dataset, "--from", "fast", "--recipe", path, "--out", "run")
    return result.stdout, json.loads((dataset.parent / "run/scores.json").read_text())


def scores_of_noise(net, card):
    torch.manual_seed(0)
    maps = [torch.randn(1, 3, 4, channels) for channels in card.trunk_channels]
    return net.eval()(maps, torch.randn(1, 16, 16, 16))[-1]


def table(*names):
    entries = [{"id": i, "name": name, "colour": "#000000"} for i, name in enumerate(names, 1)]
    return ClassTable(classes=entries)


def test_known_classes_keep_their_scores_in_any_order_and_a_new_one_starts_as_its_parent():
    base = read_model("default")
    names = list(base.card.classes.names.values())
    net = PixelVoxelNet(base.card.architecture, base.card.trunk_channels, 41)
    parents = np.eye(40, dtype=np.float32)[[names.index("curtain")] * 41]
    inherit(net, base, table("drape", *names[::-1]), parents)
    before, after = (scores_of_noise(n, base.card) for n in (PixelVoxelNet.trained(base), net))
    expected = torch.cat([before[..., names.index("curtain"), None], before.flip(-1)], dim=-1)
    torch.testing.assert_close(after, expected, atol=1e-3, rtol=1e-3)


def test_adding_a_class_leaves_the_old_scores_as_they_were(drapes):
    summary, scores = fine_tune(drapes, f"{NYU40.read_text()}{DRAPE},drape\n", epochs=3)
    base, tuned = read_model("fast"), read_model(MODEL)
    before, after = (scores_of_noise(PixelVoxelNet.trained(m), m.card) for m in (base, tuned))
    torch.testing.assert_close(after[..., :40], before, atol=1e-3, rtol=1e-3)
    assert tuned.card.temperature == base.card.temperature

    iou = scores["changes"]["new classes"]["drape"]["score"]
    assert iou > 70
    assert scores["changes"]["uncorrected"]["score"] > 95
    (row,) = (line for line in summary.splitlines() if line.startswith("drape (new)"))
    assert row.split()[-2:] == ["0.0", f"{iou:.1f}"]
    assert "mean accuracy" not in summary


def test_a_new_class_that_no_mask_shows_is_refused(drapes):
    with pytest.raises(InputError, match="No training frame shows the new class 'kettle'"):
        fine_tune(drapes, f"{NYU40.read_text()}{DRAPE},drape\n78,kettle\n", epochs=1)


def test_masks_of_only_a_new_class_teach_it_without_erasing_the_old(drapes, room_folder, tmp_path):
    classes = "1,Floor,\n2,wall,\n3,bed,\n4,window,\n5,table,\n6,picture,\n77,drape,#ff00ff\n"
    summary, scores = fine_tune(drapes, f"id,name,colour\n{classes}", epochs=8)
    assert "before" in summary
    assert not scores["old classes frozen"]
    assert scores["before"]["7"]["iou"]["drape"] == 0
    assert scores["after"]["7"]["iou"]["drape"] > 70

    in_process("map", room_folder, "--model", MODEL, "--out", "map")
    voxels = json.loads((tmp_path / "map/report.json").read_text())["classes"]
    assert min(voxels["wall"], voxels["Floor"]) > voxels["drape"] > 1000
    assert read_model(MODEL).card.classes.classes[-1].colour == "#ff00ff"


def test_new_corrected_and_uncorrected_points_are_scored_apart():
    old, classes = table("wall", "floor"), table("floor", "wall", "rug", "kettle")
    floor, wall, rug, unlabelled = 0, 1, 2, -1
    masks = torch.tensor([rug, rug, floor, floor, wall, wall, floor, unlabelled])
    was = torch.tensor([1, 1, 0, 0, 0, 0, 1, 1])  # in the old table's channels
    now = torch.tensor([rug, floor, floor, wall, wall, wall, floor, rug])
    before, after = ([(torch.eye(4)[best], masks)] for best in (was, now))
    assert changes(before, after, old, classes) == {
        "new classes": {"rug": {"share": 25, "score": pytest.approx(100 / 3)}, "kettle": None},
        "corrected": {"share": 25, "score": 50},
        "uncorrected": {"share": 50, "score": 75},
    }
