"""A detector's worst errors.

Detectors list far more segments than there are, so a class with n true segments is judged on its n best.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ovpipe.pipeline.scoring.precision import Ranking
from ovpipe.pipeline.scoring.segments import Detection, Segments, temporal_iou

WORST = 8


@dataclass(frozen=True)
class Mistake:
    video: str
    segment: Detection
    reason: str


class Mistakes:
    def __init__(
        self, found: Segments, truth: Segments, rankings: Mapping[str, Ranking], tiou: float
    ) -> None:
        """`rankings` are those at the one threshold `tiou`."""
        self._found, self._truth, self._tiou = found, truth, tiou
        self._best = np.concatenate([each.predictions[: each.positives] for each in rankings.values()])
        self._claims = np.concatenate([each.claims[0, : each.positives] for each in rankings.values()])

    def false_alarms(self) -> list[Mistake]:
        """The most confident first."""
        false = self._best[self._claims < 0]
        worst = false[np.argsort(-self._found.scores[false], kind="stable")[:WORST]]
        return [Mistake(video, one, self._why_false(video, one)) for video, one in _rows(self._found, worst)]

    def misses(self) -> list[Mistake]:
        """The longest first."""
        missed = np.setdiff1d(np.arange(len(self._truth)), self._claims)
        worst = missed[np.argsort(-np.diff(self._truth.bounds[missed])[:, 0], kind="stable")[:WORST]]
        return [Mistake(video, one, self._why_missed(video, one)) for video, one in _rows(self._truth, worst)]

    def _why_false(self, video: str, one: Detection) -> str:
        near, overlaps = _overlapping(self._truth, video, one)
        own = overlaps[near.labels == one.label].max(initial=0)
        if own >= self._tiou:
            return "A better prediction had already found this segment."
        if len(near) and overlaps.max() > own:
            return f"The truth here is {near.labels[overlaps.argmax()]}, at tIoU {overlaps.max():.2f}."
        return f"The right class, but only tIoU {own:.2f}." if own else "No scored class is labelled here."

    def _why_missed(self, video: str, one: Detection) -> str:
        near, overlaps = _overlapping(self._found, video, one)
        own = near.labels == one.label
        if (fitting := own & (overlaps >= self._tiou)).any():
            return f"Found, but with a score of {near.scores[fitting].max():.2f}."
        if (fitting := overlaps >= self._tiou).any():
            return f"Taken for {near.labels[fitting][near.scores[fitting].argmax()]}."
        return f"The best overlap is tIoU {overlaps[own].max():.2f}." if own.any() else "Nothing was found."


def _rows(segments: Segments, places: np.ndarray) -> list[tuple[str, Detection]]:
    return [
        (segments.videos[at], Detection(segments.labels[at], start, end, segments.scores.item(at)))
        for at, (start, end) in zip(places, segments.bounds[places].tolist(), strict=True)
    ]


def _overlapping(segments: Segments, video: str, one: Detection) -> tuple[Segments, np.ndarray]:
    overlaps = temporal_iou(segments.bounds, np.array([one.start, one.end]))
    near = (segments.videos == video) & (overlaps > 0)
    return segments.take(near), overlaps[near]
