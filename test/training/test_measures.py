import math

import numpy as np
import pytest
import torch

from pvmap.semantics.classes import nyu40
from pvmap.training.loss import UNLABELLED, class_weights, weighted_loss
from pvmap.training.metrics import ConfusionMatrix, near_boundaries
from pvmap.training.schedule import rate_factor
from pvmap.training.validation import fit_temperature, hold_out

WALL, FLOOR, DOOR, PROP = 1, 2, 8, 40


def confusion(truth, labels, confidence=1.0):
    result = ConfusionMatrix(nyu40())
    result.add(np.array(truth), np.array(labels), np.broadcast_to(confidence, len(truth)))
    return result


def test_the_three_metrics_on_40_37_and_13_classes():
    truth = [WALL, WALL, WALL, WALL, FLOOR, DOOR, PROP, PROP, 0]
    labels = [WALL, WALL, WALL, PROP, FLOOR, WALL, PROP, FLOOR, WALL]
    scores = confusion(truth, labels).scores_by_class_set()
    assert scores["40"].pixel_accuracy == pytest.approx(100 * 5 / 8)
    assert scores["40"].mean_accuracy == pytest.approx((75 + 100 + 0 + 50) / 4)
    assert scores["40"].mean_iou == pytest.approx((60 + 50 + 0 + 100 / 3) / 4)
    assert scores["37"].iou == pytest.approx({"wall": 60, "floor": 100, "door": 0})
    assert scores["13"].iou == pytest.approx({"wall": 80, "floor": 50, "objects": 100 / 3})


def test_over_and_underconfidence_do_not_cancel():
    result = confusion([WALL] * 4, [WALL, FLOOR, WALL, WALL], np.array([0.9, 0.9, 0.7, 0.7]))
    assert result.calibration_error == pytest.approx((0.4 + 0.3) / 2)


def test_a_boundary_is_between_two_classes_not_beside_unlabelled_pixels():
    truth = np.array([[0, 0, 1, 1, 1, 1, 2, 2, 2]], np.uint8)
    assert near_boundaries(truth).tolist() == [[0, 0, 0, 0, 0, 1, 2, 0, 0]]


def test_class_weights_follow_equation_9():
    assert class_weights(np.array([889, 100, 10, 1]), 0.025).tolist() == [0.5, 1, 2, 4]


def test_a_coarse_cell_answers_for_each_labelled_point_that_it_covers():
    scores = torch.tensor([0.25, 0.75]).log().view(1, 1, 1, 2)
    targets = torch.tensor([[[0, 1], [1, UNLABELLED]]])
    expected = -(4 * math.log(0.25) + 2 * math.log(0.75)) / 6
    assert weighted_loss(scores, targets, torch.tensor([4.0, 1])[targets]) == pytest.approx(
        expected
    )


def test_the_papers_learning_rate_policies():
    assert [rate_factor("step", done) for done in (0, 0.5, 0.9)] == pytest.approx([1, 0.1, 0.01])
    assert rate_factor("polynomial", 0.5) == pytest.approx(0.5**0.9)


@pytest.mark.parametrize(("frames", "share", "held"), [(795, 0.15, 119), (50, 0.2, 10), (9, 0, 0)])
def test_held_out_frames_are_runs_of_neighbours(frames, share, held):
    training, validation = hold_out(range(frames), share)
    assert sorted(training + validation) == list(range(frames))
    assert len(validation) == held
    assert np.count_nonzero(np.diff(validation) > 1) <= held / 5


def test_the_temperature_undoes_overconfidence():
    torch.manual_seed(0)
    honest = 2 * torch.randn(1, 400, 400, 5)
    targets = torch.distributions.Categorical(logits=honest).sample()
    assert fit_temperature([(1.7 * honest, targets)]) == pytest.approx(1.7, abs=0.06)
