"""Label propagation spares the network, and never lets a guess pass for a label."""

from dataclasses import replace

import numpy as np
import pytest
from mapping.maps import CLASSES, mapped, voxels_of
from pipeline.walks import TrueLabels
from scenes import CABINET, PERSON, Sensor, box, camera_pose, room

from pvmap.common.meter import Meter
from pvmap.pipeline.labelling import Labeller
from pvmap.semantics.labelled_frame import GUESS
from pvmap.settings import SegmenterSettings

SCENE = [*room(), box((1.3, 2), (0.5, 1.4), (0, 1.2), CABINET, pattern=3)]
TURN = [camera_pose(left=left, down=15) for left in range(-30, 90, 6)]


def label(path, scenes=None, believed=None, **settings):
    """Returns the labelled keyframes, their true labels, and the indices that the network got."""
    scenes = scenes or [SCENE] * len(path)
    shots = [Sensor().shoot(*each, i) for i, each in enumerate(zip(scenes, path, strict=True))]
    network = TrueLabels(shots, path)
    labeller = Labeller(network, SegmenterSettings(**settings), Meter())
    labelled = [labeller.start(f, at)() for (f, _), at in zip(shots, believed or path, strict=True)]
    chosen = [i for i, each in enumerate(labelled) if each in network.keyframes]
    return labelled, [labels[::4, ::4] for _, labels in shots], chosen


def test_most_keyframes_of_a_turn_get_the_right_labels_without_the_network():
    labelled, truths, chosen = label(TURN)
    assert 2 < len(chosen) < len(TURN) / 2
    for each, truth in zip(labelled, truths, strict=True):
        is_sure = each.probabilities.max(axis=-1) > 2 * GUESS
        assert is_sure.mean() > 0.6
        assert np.mean((CLASSES.ids[each.probabilities.argmax(axis=-1)] == truth)[is_sure]) > 0.97
        np.testing.assert_allclose(each.probabilities.sum(axis=-1), 1, atol=1e-4)
        assert not each.probability_of(list(range(len(CLASSES))))[~is_sure].any()


def test_the_network_gets_every_keyframe_if_asked():
    assert label(TURN[:6], label_all=True)[2] == list(range(6))


@pytest.mark.parametrize("event", ["none", "parking", "a person", "a jump in the poses"])
def test_the_network_gets_a_keyframe_that_earlier_labels_may_not_fit(event):
    path, scenes = [camera_pose(y=0.05 * step, down=15) for step in range(6)], [SCENE] * 6
    believed = path.copy()
    if event == "parking":
        path[5] = believed[5] = path[4]
    if event == "a person":
        scenes[5] = [*SCENE, box((1.2, 1.4), (-0.1, 0.2), (0, 1.7), PERSON)]
    if event == "a jump in the poses":  # the same shapes, but another wall
        path[5] = camera_pose(y=-0.25, left=180, down=15)
    assert (5 in label(path, scenes, believed)[2]) == (event != "none")


def test_a_guess_changes_no_label_in_the_map_and_yields_to_the_first_that_comes():
    (true,), _, _ = label([pose := camera_pose(down=15)])
    wrong = np.roll(true.probabilities, 1, axis=-1)
    guess = replace(true, probabilities=GUESS * wrong + (1 - GUESS) / len(CLASSES))
    alone, guessed, *mixed = (
        voxels_of(mapped([(each, pose) for each in views]))
        for views in ([true], [guess], [true, guess, guess], [guess, guess, true])
    )
    assert guessed.confidence.max() < 0.1
    for voxels in mixed:
        assert np.mean(voxels.labels == alone.labels) > 0.99
        assert np.median(voxels.confidence) == pytest.approx(np.median(alone.confidence), abs=0.01)
