"""A video as a sequence of steps. Step t spans the positions t to t + 1, and edges give them in seconds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ovpipe.pipeline.vectors import unit


@dataclass(frozen=True)
class Timeline:
    steps: np.ndarray
    """(steps, D). Features are of unit length, but a timeline can hold any curves."""
    edges: np.ndarray
    """(steps + 1,) seconds."""

    @classmethod
    def of_rows(cls, features: np.ndarray, times: np.ndarray, fps: float) -> "Timeline":
        """A row that is a grid of tokens is averaged."""
        if features.ndim > 2:
            features = features.mean(axis=tuple(range(1, features.ndim - 1)), dtype=np.float32)
        return cls(unit(features), row_edges(times, fps))

    @classmethod
    def of_steps(cls, steps: np.ndarray) -> "Timeline":
        """Its edges count steps, not seconds."""
        return cls(steps, np.arange(len(steps) + 1.0))

    def __len__(self) -> int:
        return len(self.steps)

    def seconds(self, positions: np.ndarray) -> np.ndarray:
        return np.interp(positions, np.arange(len(self.edges)), self.edges)

    def positions(self, seconds: np.ndarray) -> np.ndarray:
        return np.interp(seconds, self.edges, np.arange(len(self.edges)))

    def means(self, bounds: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """(segments, D): the mean between each start and end in seconds. NaN outside the video.

        `columns` picks one column for each segment, which makes D one.
        """
        bounds = bounds.clip(self.edges[0], self.edges[-1])
        step = self.positions(bounds).astype(int).clip(max=len(self) - 1)
        cells = step if columns is None else (step, columns[:, None], None)
        integrals = self._integrals[cells] + (bounds - self.edges[step])[..., None] * self.steps[cells]
        seconds = bounds[:, 1:] - bounds[:, :1]
        return (integrals[:, 1] - integrals[:, 0]) / np.where(seconds > 1e-4, seconds, np.nan)

    def flank_means(self, bounds: np.ndarray, share: float) -> np.ndarray:
        """(2, segments, D): the means over `share` of each segment's length before it and after it."""
        start, end = bounds.T
        reach = share * (end - start)
        return np.array([self.means(np.c_[start - reach, start]), self.means(np.c_[end, end + reach])])

    @cached_property
    def _integrals(self) -> np.ndarray:
        areas = self.steps * np.diff(self.edges)[:, None]
        return areas.cumsum(axis=0) - areas

    def beside(self, other: "Timeline") -> "Timeline":
        """Both timelines' features in each step, at the higher of their rates."""
        edges = max(self, other, key=len).edges
        middles = (edges[1:] + edges[:-1]) / 2
        parts = [
            each.steps[each.positions(middles).astype(int).clip(max=len(each) - 1)] for each in (self, other)
        ]
        return Timeline(unit(np.hstack(parts)), edges)

    def interpolated(self, length: int) -> "Timeline":
        """Linear interpolation to a fixed length, as the paper does."""
        cuts = np.linspace(0, len(self), length + 1)
        middles = ((cuts[1:] + cuts[:-1]) / 2 - 0.5).clip(0, len(self) - 1)
        before, share = middles.astype(int), (middles % 1)[:, None]
        steps = self.steps[before] * (1 - share) + self.steps[np.ceil(middles).astype(int)] * share
        return Timeline(unit(steps), self.seconds(cuts))

    def averaged(self, stride: int) -> "Timeline":
        """Every `stride` steps as one."""
        if stride == 1:
            return self
        firsts = np.arange(0, len(self), stride)
        return Timeline(unit(np.add.reduceat(self.steps, firsts)), self.edges[[*firsts, -1]])


@dataclass(frozen=True)
class Pacing:
    """How a video's rows become the model's steps."""

    length: int
    """Steps in a window."""
    stride: int
    """Rows in a step. Zero rescales the whole video to one window."""

    def apply(self, timeline: Timeline) -> Timeline:
        return timeline.averaged(self.stride) if self.stride else timeline.interpolated(self.length)


def row_edges(times: np.ndarray, fps: float) -> np.ndarray:
    """A row shows one instant, so it stands for the time that is nearer to it than to any other row."""
    half = 0.5 / fps
    return np.concatenate([[max(0.0, times[0] - half)], (times[1:] + times[:-1]) / 2, [times[-1] + half]])


def whole_steps(bounds: np.ndarray, length: int) -> np.ndarray:
    """Positions rounded to spans of at least one step."""
    first = bounds[:, 0].round().astype(int).clip(0, length - 1)
    return np.column_stack([first, bounds[:, 1].round().astype(int).clip(first + 1, length)])
