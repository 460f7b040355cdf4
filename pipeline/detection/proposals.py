"""From curves to candidate segments, and from many overlapping candidates to a few."""

import heapq
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from ovpipe.pipeline.scoring.segments import expand_ranges, temporal_iou


def runs_above(curve: np.ndarray, thresholds: Sequence[float]) -> np.ndarray:
    """(runs, 2): each distinct connected run that reaches one of the thresholds."""
    above = np.pad(curve >= np.array(thresholds)[:, None], ((0, 0), (1, 1)))
    return np.unique(np.nonzero(np.diff(above))[1].reshape(-1, 2), axis=0)


def overlaps_among(bounds: np.ndarray) -> csr_array:
    """The tIoU of every two segments. Sparse, so that its size follows the video's length."""
    order = np.argsort(bounds[:, 0], kind="stable")
    first_clear = np.searchsorted(bounds[order, 0], bounds[order, 1])
    earlier, later = (order[side] for side in expand_ranges(np.arange(len(order)) + 1, first_clear))
    overlaps = np.tile(temporal_iou(bounds[earlier], bounds[later]), 2)
    return csr_array((overlaps, (np.r_[earlier, later], np.r_[later, earlier])), shape=(len(order),) * 2)


def soft_nms(
    overlaps: csr_array, scores: np.ndarray, sigma: float, limit: int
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
        row = slice(overlaps.indptr[best], overlaps.indptr[best + 1])
        scores[overlaps.indices[row]] *= np.exp(-(overlaps.data[row] ** 2) / sigma)
    return np.array(list(kept), dtype=int), np.array(list(kept.values()))


def vote_on_bounds(bounds: np.ndarray, scores: np.ndarray, overlaps: csr_array, least: float) -> np.ndarray:
    """Move each segment to the weighted mean of itself and those that overlap it by `least` or more."""
    votes = overlaps * (overlaps >= least)
    weighted = bounds * scores[:, None]
    return (votes @ weighted + weighted) / (votes @ scores + scores)[:, None]


def best_few(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[:count]


def segment_limit(steps: int) -> int:
    """How many segments a video may yield. It grows with the video, so that a long one loses no action."""
    return max(150, steps // 4)
