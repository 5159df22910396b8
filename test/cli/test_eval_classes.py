"""Scoring labels whose class names are not the model's."""

import numpy as np
import pytest
from support import in_process, report_in, write_dataset, write_recording

from pvmap.errors import InputError
from pvmap.semantics.classes import nyu40
from pvmap.training.evaluation import Evaluation

BED = 4


def with_names(folder, rename):
    rows = (f"{id},{rename(name)}\n" for id, name in nyu40().names.items())
    (folder / "classes.csv").write_text("id,name\n" + "".join(rows))
    return folder


def test_a_class_that_the_model_lacks_is_named_with_its_share(room_views, tmp_path):
    truth = (view := max(room_views, key=lambda view: np.sum(view.labels == BED))).labels
    folder = write_dataset(tmp_path / "frames", [view])
    with_names(folder, lambda name: "beds" if name == "bed" else name.upper().replace(" ", "_"))
    result = in_process("eval", folder, "--split", "all", "--model", "sphere", "--out", tmp_path)
    percent = pytest.approx(100 * np.sum(truth == BED) / np.count_nonzero(truth), abs=0.5)
    missing = report_in(tmp_path)["clouds"]["missing_classes"]
    assert missing == {"beds": {"percent": percent, "nearest": "bed"}}
    assert result.stdout.splitlines()[-1].split()[::3] == ["beds", "bed"]


def test_another_spelling_of_nyu40_changes_no_score():
    spelt = nyu40().model_copy(
        update={"classes": [e.model_copy(update={"name": e.name.title()}) for e in nyu40().classes]}
    )
    evaluations = [Evaluation(nyu40(), classes) for classes in (nyu40(), spelt)]
    for evaluation in evaluations:
        evaluation.add(np.array([1, 32, 32]), np.array([1, 32, 2]), np.ones(3))
    assert evaluations[0].report() == evaluations[1].report()
    assert evaluations[1].report()["missing_classes"] == {}


@pytest.mark.parametrize(
    ("write", "model"),
    [(write_dataset, "default"), (write_dataset, "sphere"), (write_recording, "default")],
)
def test_mostly_other_names_are_refused_before_a_network_loads(
    room_views, tmp_path, monkeypatch, write, model
):
    monkeypatch.setattr("pvmap.networks.pixel_voxel.segmenter.Segmenter", None)
    monkeypatch.setattr("pvmap.networks.spherical.labeller.CloudLabeller", None)
    folder = with_names(write(tmp_path, room_views[:2]), lambda n: n if n == "lamp" else f"{n}s")
    with pytest.raises(InputError, match=r"'walls' \([\d.]+ %; its nearest name is 'wall'\)"):
        in_process("eval", folder, "--split", "all", "--model", model)
