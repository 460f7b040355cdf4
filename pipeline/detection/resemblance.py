"""Actions tend to recur within a video, so its surest proposals vouch for those that resemble them."""

import numpy as np

from ovpipe.pipeline.detection.steps import Timeline, whole_steps
from ovpipe.pipeline.scoring.segments import temporal_iou
from ovpipe.pipeline.vectors import unit

WITNESSES = 30
LENGTH_SHARE = 0.375
"""How much a like length counts, beside a like look."""
DOUBT = 0.05
"""Keeps one weak witness from deciding alone."""


def measure_recurrence(steps: np.ndarray, bounds: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Up to 1 for a proposal that looks and lasts like the best ones elsewhere in the video."""
    witnesses = np.argsort(-scores, kind="stable")[:WITNESSES]
    looks = Timeline.of_steps(steps).means(whole_steps(bounds, len(steps)))
    looks = unit(looks - steps.mean(axis=0))
    lengths = np.log(np.diff(bounds) + 0.5)
    like_length = np.exp(-2 * (lengths - lengths[witnesses].T) ** 2)
    likeness = (1 - LENGTH_SHARE) * looks @ looks[witnesses].T + LENGTH_SHARE * like_length
    weights = scores[witnesses] ** 2 * (temporal_iou(bounds[:, None], bounds[witnesses]) == 0)
    return (likeness * weights).sum(axis=1) / (weights.sum(axis=1) + DOUBT)
