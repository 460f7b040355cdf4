"""From curves to candidate segments, and from many overlapping candidates to a few."""

import heapq
from collections.abc import Sequence

import numpy as np

from ovpipe.pipeline.scoring.segments import expand_ranges, temporal_iou


def runs_above(curve: np.ndarray, thresholds: Sequence[float]) -> np.ndarray:
    """(runs, 2): each distinct connected run that reaches one of the thresholds."""
    above = np.pad(curve >= np.array(thresholds)[:, None], ((0, 0), (1, 1)))
    return np.unique(np.nonzero(np.diff(above))[1].reshape(-1, 2), axis=0)


class Overlaps:
    """What each segment overlaps, worked out when asked for, since Soft-NMS keeps few of them.

    Segments are grouped by length, so that one long segment does not widen every search.
    """

    def __init__(self, bounds: np.ndarray) -> None:
        self.bounds = bounds
        octaves = np.frexp(bounds[:, 1] - bounds[:, 0])[1].clip(min=0)
        self._octaves = np.unique(octaves)
        self._longest = 2.0**self._octaves
        keys = octaves + 1j * bounds[:, 0]  # Complex numbers sort by one part, then by the other.
        self._order = keys.argsort()
        self._keys = keys[self._order]

    def of(self, segment: int) -> tuple[np.ndarray, np.ndarray]:
        """The other segments that are near enough to overlap it, and their tIoU."""
        start, end = own = self.bounds[segment]
        first = self._keys.searchsorted(self._octaves + 1j * (start - self._longest))
        stop = self._keys.searchsorted(self._octaves + 1j * end)
        near = self._order[expand_ranges(first, stop)[1]]
        near = near[near != segment]
        return near, temporal_iou(own, self.bounds.take(near, axis=0))


def soft_nms(
    overlaps: Overlaps, scores: np.ndarray, sigma: float, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian Soft-NMS: the indices and final scores of the best `limit` segments, best first."""
    scores = scores.astype(float)
    queue = sorted(zip((-scores).tolist(), range(len(scores)), strict=True))
    kept: dict[int, float] = {}
    while queue and len(kept) < limit:
        queued, best = heapq.heappop(queue)
        if scores[best] < -queued:  # It has decayed since it was queued.
            heapq.heappush(queue, (-scores.item(best), best))
            continue
        kept[best] = -queued
        near, tiou = overlaps.of(best)
        scores[near] *= np.exp(-(tiou**2) / sigma)
    return np.array(list(kept), dtype=int), np.array(list(kept.values()))


def vote_on_bounds(overlaps: Overlaps, scores: np.ndarray, chosen: np.ndarray, least: float) -> np.ndarray:
    """Each chosen segment as the weighted mean of itself and those that overlap it by `least` or more."""
    voted = overlaps.bounds[chosen]
    for place, segment in enumerate(chosen.tolist()):
        near, tiou = overlaps.of(segment)
        voters = np.append(near[tiou >= least], segment)
        weights = scores[voters] * np.append(tiou[tiou >= least], 1)
        voted[place] = weights @ overlaps.bounds[voters] / weights.sum()
    return voted


def best_few(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[:count]


def segment_limit(steps: int) -> int:
    """How many segments a video may yield. It grows with the video, so that a long one loses no action."""
    return max(150, steps // 4)
