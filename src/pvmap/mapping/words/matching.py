"""Scores how well words, and the examples that were taught for them, fit objects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pvmap.mapping.layers.objects.records import MapObject
from pvmap.mapping.words.records import Concept, Embedding

LOGIT_SCALE = 112  # SigLIP's own, for a cosine
RIVAL_WEIGHT = 0.6  # so that a thing which is plainly something else must fit the words better
WORDS_FIT, EXAMPLES_FIT = 3.9, 0.6  # in logits, and as a cosine
EXAMPLE_WEIGHT = 30  # in logits for a cosine
ONE_EXAMPLE = 0.1  # how much less the likeness to one example says than that to their mean
TEMPERATURE = 1.5
MIN_SCORE = 0.5
MIN_ODDS, GOOD_SCORE = 0.1, 0.8  # beside the best match's odds; and a score that always suffices


class Match(NamedTuple):
    """An object that fits some words, with a score from 0.5 to 1."""

    score: float
    thing: MapObject


def members(matches: Sequence[Match]) -> list[MapObject]:
    """Returns the objects that words stand for as a class: not those far behind the best."""
    best = matches[0].score if matches else MIN_SCORE
    least = min(MIN_ODDS * best / (MIN_ODDS * best + 1 - best), GOOD_SCORE)
    return [thing for score, thing in matches if score >= least]


def scores_of(concept: Concept, embeddings: Sequence[Embedding]) -> np.ndarray:
    """Returns a score for each object. From MIN_SCORE up, it fits."""
    if not embeddings:
        return np.zeros(0)
    meanings = np.array([each.meaning for each in embeddings], np.float32)
    rivals = np.array([each.rival for each in embeddings])
    logits = LOGIT_SCALE * (meanings @ concept.phrase - RIVAL_WEIGHT * rivals)
    if not len(concept.examples):
        return expit((logits - WORDS_FIT) / TEMPERATURE)
    examples = concept.examples.astype(np.float32)
    each = np.array([each.appearance for each in embeddings], np.float32) @ examples.T
    to_mean = each.mean(axis=1) / np.linalg.norm(examples.mean(axis=0))
    likeness = np.maximum(to_mean, each.max(axis=1) - ONE_EXAMPLE)
    # A taught name may mean nothing to the model, so its words never count against an object.
    return expit((EXAMPLE_WEIGHT * (likeness - EXAMPLES_FIT) + logits.clip(0)) / TEMPERATURE)
