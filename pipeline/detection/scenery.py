"""Judging a class by the kind of scene that its examples show.

A network that has seen a few classes in a few places is sure of itself everywhere else, and often wrong. The
concepts that describe a picture carry over to new places much better. So they can veto the network, and
where a class had its kind of scene to itself they find it as a scene, as with no training.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ovpipe.pipeline.detection.examples import Example
from ovpipe.pipeline.detection.footage import Footage
from ovpipe.pipeline.detection.proposals import Candidates
from ovpipe.pipeline.detection.steps import Timeline
from ovpipe.pipeline.detection.untrained import find_stretches
from ovpipe.pipeline.text.vocabulary import Vocabulary
from ovpipe.pipeline.vectors import unit

FAMILIAR_SHARE, FADING_POWER = 0.85, 5
"""A scene fades out below this share of the likeness that the class's own examples have."""
MOST_STEPS = 20_000


class Scenery(NamedTuple):
    """One number for each class."""

    usual_likeness: np.ndarray
    exclusiveness: np.ndarray
    """Of the training steps that look like the class, the share that belong to it."""

    def familiarity(self, likeness: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """(steps, queries), from 0 to 1, from each step's likeness to each query's class."""
        return _familiar(likeness, self.usual_likeness[classes])

    def propose(self, timeline: Timeline, familiarity: np.ndarray, classes: np.ndarray) -> Candidates:
        """Whole scenes of each class's kind, in steps. In a new place the network tends to find fragments."""
        chances = (familiarity * self.exclusiveness[classes] ** 2).clip(min=1e-9)
        found = find_stretches(Footage(timeline), np.log(chances), power=1)
        return found._replace(bounds=timeline.positions(found.bounds))


def learn_scenery(examples: Sequence[Example], looks: np.ndarray, bank: Vocabulary) -> Scenery:
    """`looks` holds the mean step of each class."""
    stride = sum(len(each.steps) for each in examples) // MOST_STEPS + 1
    steps, shown = [], []
    for example in examples:
        inside = np.zeros((len(example.steps), len(looks)), bool)
        for label, (first, stop) in zip(example.labels, example.spans, strict=True):
            inside[first:stop, label] = True
        steps.append(example.steps[::stride])
        shown.append(inside[::stride])
    likeness, truth = scene_likeness(np.concatenate(steps), looks, bank), np.concatenate(shown)
    usual = ((likeness * truth).sum(axis=0) + 1e-6) / (truth.sum(axis=0) + 1e-6)
    familiar = _familiar(likeness, usual)
    return Scenery(usual, (familiar * truth).sum(axis=0) / (familiar.sum(axis=0) + 1))


def scene_likeness(steps: np.ndarray, looks: np.ndarray, bank: Vocabulary) -> np.ndarray:
    width = bank.texts.shape[1]  # A second feature set may follow.
    return bank.likeness(unit(steps[:, :width]), unit(looks[:, :width]))


def _familiar(likeness: np.ndarray, usual: np.ndarray) -> np.ndarray:
    return np.minimum(1, likeness / (FAMILIAR_SHARE * usual)) ** FADING_POWER
