"""The detector's training videos, held in memory as steps with the actions of the seen classes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ovpipe.pipeline.datasets import Video
from ovpipe.pipeline.detection.recipe import CspRecipe
from ovpipe.pipeline.detection.steps import Pacing, Timeline, whole_steps
from ovpipe.pipeline.scoring.segments import actions_of


@dataclass(frozen=True)
class Example:
    steps: np.ndarray
    """(steps, D), in float16."""
    mean: np.ndarray
    bounds: np.ndarray
    """(actions, 2), in steps."""
    labels: np.ndarray

    @property
    def spans(self) -> list[list[int]]:
        return whole_steps(self.bounds, len(self.steps)).tolist()

    def looks(self) -> np.ndarray:
        """(actions, D): the mean step of each."""
        return np.array([self.steps[first:stop].mean(axis=0, dtype=np.float32) for first, stop in self.spans])


def choose_pacing(
    recipe: CspRecipe, action_rows: Sequence[float], video_rows: Sequence[float], usual_length: int
) -> Pacing:
    """At a fixed rate, average as many rows into a step as lets nine actions in ten fit in half a window."""
    length = recipe.windows.length or usual_length
    if recipe.windows.rescale:
        return Pacing(length, stride=0)
    action, video = np.quantile(action_rows, 0.9), np.quantile(video_rows, 0.9)
    stride = max(1, math.ceil(action / (length / 2)))
    # Short videos get short windows, or most of the work would go into padding.
    needed = max(video, 1.5 * action) / stride
    return Pacing(min(length, recipe.length_unit * max(2, math.ceil(needed / recipe.length_unit))), stride)


def load_examples(
    videos: Iterable[tuple[Video, Timeline]], seen: Sequence[str], pacing: Pacing, *, cut_unseen: bool
) -> list[Example]:
    """Videos with no seen action inside them are left out."""
    codes = {label: code for code, label in enumerate(seen)}
    examples = []
    for video, timeline in videos:
        actions = actions_of(video)
        bounds = timeline.positions(np.array([action[1:] for action in actions]))
        labels = np.array([codes.get(action[0], -1) for action in actions])
        usable = (bounds[:, 1] > bounds[:, 0]) & (cut_unseen | (labels >= 0))
        timeline, bounds, labels = _cut_unseen(timeline, bounds[usable], labels[usable])
        if len(labels):
            paced = pacing.apply(timeline)
            steps = paced.steps
            examples.append(
                Example(steps.astype(np.float16), steps.mean(axis=0), paced.positions(bounds), labels)
            )
    return examples


def _cut_unseen(
    timeline: Timeline, bounds: np.ndarray, labels: np.ndarray
) -> tuple[Timeline, np.ndarray, np.ndarray]:
    """Remove the rows of unseen actions, which a class-blind localiser would learn as background.

    The result's edges count rows. Seen actions that lose half of their rows are dropped.
    """
    kept = np.ones(len(timeline), dtype=bool)
    for first, stop in whole_steps(bounds[labels < 0], len(timeline)):
        kept[first:stop] = False
    moved = np.interp(bounds, np.arange(len(kept) + 1), np.r_[0, kept.cumsum()])
    usable = (labels >= 0) & (np.diff(moved)[:, 0] > np.diff(bounds)[:, 0] / 2)
    return Timeline.of_steps(timeline.steps[kept]), moved[usable], labels[usable]


def join(examples: Sequence[Example]) -> Example:
    """One after another, as one video."""
    starts = np.cumsum([0, *(len(each.steps) for each in examples)])
    return Example(
        np.concatenate([each.steps for each in examples]),
        np.average([each.mean for each in examples], axis=0, weights=np.diff(starts)).astype(np.float32),
        np.concatenate([each.bounds + start for each, start in zip(examples, starts, strict=False)]),
        np.concatenate([each.labels for each in examples]),
    )
