"""Splitting a video into scenes, shots and moments, from its features alone."""

import heapq
from dataclasses import dataclass

import numpy as np

NOISE = 0.025
"""The variance, summed over seconds, that a merge adds even within a still scene."""


@dataclass(frozen=True)
class Hierarchy:
    """A binary tree of spans: first the single rows, then each merge of two neighbours."""

    spans: np.ndarray
    """(nodes, 2): the first row, and the row after the last."""
    persistence: np.ndarray
    """From 0 to 2: high for a span that is uniform within and unlike its surroundings, such as a shot."""
    parents: np.ndarray
    """The node that each is merged into. The last is its own."""


def merge_neighbours(rows: np.ndarray, row_seconds: float) -> Hierarchy:
    """Ward's clustering in time: keep merging the two neighbouring spans that add the least variance."""
    totals = np.concatenate([np.zeros_like(rows[:1]), rows]).cumsum(axis=0, dtype=np.float64)
    spans = [(row, row + 1) for row in range(len(rows))]
    made_at, merged_at = [0.0] * len(rows), [np.inf] * len(rows)
    parents = np.full(2 * len(rows) - 1, 2 * len(rows) - 2)
    starting = {first: node for node, (first, _) in enumerate(spans)}
    ending = {stop: node for node, (_, stop) in enumerate(spans)}

    def candidate(cut: int) -> tuple[float, int, int, int]:
        left, right = ending[cut], starting[cut]
        first, stop = spans[left][0], spans[right][1]
        gap = (totals[cut] - totals[first]) / (cut - first) - (totals[stop] - totals[cut]) / (stop - cut)
        # Among equal costs the shortest span goes first, so that a still scene gives a balanced tree.
        return float(gap @ gap) * (cut - first) * (stop - cut) / (stop - first), stop - first, left, right

    queue = sorted(map(candidate, range(1, len(rows))))
    while queue:
        cost, _, left, right = heapq.heappop(queue)
        if merged_at[left] < np.inf or merged_at[right] < np.inf:
            continue
        first, stop = spans[left][0], spans[right][1]
        merged_at[left] = merged_at[right] = cost
        starting[first] = ending[stop] = parents[left] = parents[right] = len(spans)
        spans.append((first, stop))
        made_at.append(cost)
        merged_at.append(np.inf)
        for cut in (first, stop):
            if 0 < cut < len(rows):
                heapq.heappush(queue, candidate(cut))
    made, merged = np.array([made_at, merged_at]) * row_seconds + NOISE
    return Hierarchy(np.array(spans), np.log(merged / made).clip(0, 2), parents)
