"""From cosines to moments: the peaks of a video's curve, and how long each lasts."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ovpipe.pipeline.detection.steps import row_edges
from ovpipe.pipeline.search.scanning import Scan

DROP = 0.03
"""A moment lasts for as long as the cosine stays within this of its peak."""


class Peak(NamedTuple):
    video: str
    start: float
    end: float
    best: float
    """The time of the best row."""
    score: float


def best_peaks(scans: Sequence[Scan], top: int) -> list[Peak]:
    """The best first. They lie in the videos with the best rows, so only those are looked at closely."""
    videos = {video for scan in scans for video in heapq.nlargest(top, scan.best, key=scan.best.__getitem__)}
    peaks = (peak for video in sorted(videos) for peak in islice(_peaks(video, scans), top))
    return heapq.nlargest(top, peaks, key=lambda peak: peak.score)


def _peaks(video: str, scans: Sequence[Scan]) -> Iterator[Peak]:
    """The best first. Where a video has several kinds of rows, each instant takes its best cosine."""
    densest, *others = sorted((scan for scan in scans if video in scan.best), key=lambda scan: -scan.fps)
    times, cosines = densest.curve(video)
    for other in others:
        cosines = np.maximum(cosines, np.interp(times, *other.curve(video)))
    edges, claimed = row_edges(times, densest.fps), np.zeros(len(cosines), bool)
    curve = np.pad(cosines.astype(float), 1, constant_values=-np.inf)  # So that a moment stops at an end.
    for row in np.argsort(-cosines, kind="stable"):
        if claimed[row]:
            continue
        low = curve <= curve[row + 1] - DROP
        first, stop = row - low[row::-1].argmax(), row + low[row + 1 :].argmax()
        if not claimed[first:stop].any():  # Otherwise this row lies on the slope of a higher peak.
            yield Peak(video, *map(float, (edges[first], edges[stop], times[row], cosines[row])))
        claimed[first:stop] = True
