"""From curves to candidate segments, and from many overlapping candidates to a few."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ovpipe.pipeline.scoring.segments import Detection, expand_ranges, temporal_iou

LEAST_SHARE = 0.02
"""Soft-NMS drops a segment once it keeps less than this share of its score."""


class Candidates(NamedTuple):
    queries: np.ndarray
    """The number of each segment's query. Segments of different queries do not suppress each other."""
    bounds: np.ndarray
    scores: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Candidates"]) -> "Candidates":
        nothing = np.empty(0, int), np.empty((0, 2)), np.empty(0)
        return cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))

    def take(self, index: np.ndarray) -> "Candidates":
        return Candidates(*(part[index] for part in self))

    def detections(self, labels: Sequence[str]) -> list[Detection]:
        rows = zip(*(part.tolist() for part in self), strict=True)
        return [Detection(labels[query], start, end, score) for query, (start, end), score in rows]


def runs_above(curve: np.ndarray, thresholds: Sequence[float]) -> np.ndarray:
    """(runs, 2): each distinct connected run that reaches one of the thresholds."""
    above = np.pad(curve >= np.array(thresholds)[:, None], ((0, 0), (1, 1)))
    return np.unique(np.nonzero(np.diff(above))[1].reshape(-1, 2), axis=0)


def best_of_each(bounds: np.ndarray, scores: np.ndarray, count: int) -> Candidates:
    """The best `count` in each row of (queries, segments). `bounds` may be shared by the queries."""
    best = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    queries, segments = np.arange(len(scores)).repeat(best.shape[1]), best.ravel()
    every = np.broadcast_to(bounds, (*scores.shape, 2))
    return Candidates(queries, every[queries, segments], scores[queries, segments])


def soft_nms(found: Candidates, sigma: float, voting_tiou: float = 1.0) -> Candidates:
    """Gaussian Soft-NMS, best first. Segments that overlap by `voting_tiou` vote on each other's bounds.

    A segment that outscores all that it overlaps would be picked before any of them. So each round settles
    every such segment at once, with the result of picking them one by one.
    """
    first, second, tiou = _overlapping_pairs(found)
    bounds = _vote(found, *(part[tiou >= voting_tiou] for part in (first, second, tiou)))
    decay, scores = np.exp(-(tiou**2) / sigma), found.scores.astype(float)
    floor, luck = LEAST_SHARE * scores, np.random.default_rng(0).permutation(len(scores))
    while len(first):
        # Ties go by lot. In order of time, a long still scene would settle one segment a round.
        wins = (scores[first] > scores[second]) | (scores[first] == scores[second]) & (
            luck[first] > luck[second]
        )
        winners, losers = np.where(wins, first, second), np.where(wins, second, first)
        waiting = np.bincount(losers, minlength=len(scores)) > 0
        settled = ~waiting[winners]
        np.multiply.at(scores, losers[settled], decay[settled])
        waiting &= scores >= floor
        first, second, decay = (part[waiting[first] & waiting[second]] for part in (first, second, decay))
    order = np.argsort(-scores, kind="stable")
    return Candidates(found.queries, bounds, scores).take(order[(scores >= floor)[order]])


def _overlapping_pairs(found: Candidates) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of one query's segments that overlap, once, and their tIoU."""
    starts, ends = found.queries + 1j * found.bounds.T  # Complex numbers sort by one part, then by the other.
    order = starts.argsort()
    first, second = expand_ranges(np.arange(1, len(order) + 1), starts[order].searchsorted(ends[order]))
    first, second = order[first], order[second]
    return first, second, temporal_iou(found.bounds.take(first, axis=0), found.bounds.take(second, axis=0))


def _vote(found: Candidates, first: np.ndarray, second: np.ndarray, tiou: np.ndarray) -> np.ndarray:
    segments, voters = np.r_[first, second], np.r_[second, first]
    weights = found.scores[voters] * np.r_[tiou, tiou]
    total = found.scores + np.bincount(segments, weights, len(found.scores)) + 1e-30
    pulls = weights * (found.bounds[voters] - found.bounds[segments]).T
    return found.bounds + np.column_stack([np.bincount(segments, pull, len(total)) / total for pull in pulls])
