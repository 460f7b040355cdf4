"""When something moves, from the thumbnails of the `motion` encoder. It knows nothing of what moves."""

from functools import cached_property

import numpy as np

from ovpipe.models.encoders.families.motion import SIDE
from ovpipe.pipeline.detection.proposals import Candidates, best_of_each, runs_above, soft_nms
from ovpipe.pipeline.detection.steps import Timeline
from ovpipe.pipeline.frame_rate import evened, new_frames
from ovpipe.pipeline.storage.rows import Rows
from ovpipe.pipeline.vectors import sigmoid, unit

BURST_SECONDS = 1.25 ** np.arange(11)
"""The lengths that are tried, from 1 to 9 s."""
SAME_SHOT = 0.6
"""Thumbnails that are five rows apart and correlate less than this span a cut or a fast pan."""
FROZEN = 0.05
"""In grey levels: the most that a title card changes by between thumbnails."""
ROWS_A_CHUNK = 1024

# A burst's chance is a logistic function of how it rises above its flanks and peaks in its middle.
RISE_WEIGHT, UNREST_WEIGHT, BIAS = 3.0, -5.5, -2.4
SHORT_WEIGHT, SHORT_SECONDS = 3.0, 1.5
NMS_SIGMA, VOTING_TIOU, LEAST_CHANCE = 0.05, 0.7, 0.02


class Movement:
    """Each step of movement lies between two rows."""

    def __init__(self, rows: Rows) -> None:
        self._thumbnails, self._times = rows.features.astype(np.float32), rows.times
        if len(rows.times) == 1:  # A single frame stands still for as long as a frame usually lasts.
            self._thumbnails, self._times = (
                self._thumbnails.repeat(2, axis=0),
                rows.times + np.array([0, 0.02]),
            )

    def place_edges(self, looks: Timeline) -> np.ndarray:
        """Move each border between two rows of another encoder to where the picture changes most."""
        weights, times = (self._changes + 1e-3) ** 4, self._times
        moments, borders = (times[1:] + times[:-1]) / 2, looks.edges[1:-1]
        if len(looks) < 2 or len(looks) >= len(times):
            placed = borders
        else:
            nearest = np.interp(moments, borders, np.arange(len(borders))).round().astype(int)
            # The start and the end of the video lie between no two rows.
            weights[np.abs(moments - borders[nearest]) > np.diff(looks.edges).max() / 2] = 0
            total, sums = (np.bincount(nearest, each, len(borders)) for each in (weights, weights * moments))
            placed = np.divide(sums, total, out=borders.copy(), where=total > 0)
        end = times[-1] + (times[1] - times[0]) / 2
        return np.maximum.accumulate(np.r_[looks.edges[0], placed, end])

    def live_seconds(self, times: np.ndarray) -> np.ndarray:
        """For how long the picture has moved at all by each time. Titles and held frames add nothing."""
        return np.interp(
            times, self._times, np.r_[0, np.cumsum(np.diff(self._times) * (self._changes > FROZEN))]
        )

    def as_features(self) -> Timeline:
        """How much each pixel changes, scaled to weigh about as much as a unit-length feature."""
        return Timeline(np.log1p(np.abs(np.diff(self._thumbnails, axis=0))) / SIDE, self._times)

    @cached_property
    def bursts(self) -> Candidates:
        """The stretches where something moves more than just before and after, within one shot."""
        found = []
        for first, stop in runs_above(self._steadiness(), [SAME_SHOT]).tolist():
            if len(bounds := _trial_bounds(self._times[first], self._times[stop])):
                level = _level(self._thumbnails[first : stop + 1])
                shot = Timeline(np.c_[level, level**2], self._times[first : stop + 1])
                best = best_of_each(bounds, _burst_chances(shot, bounds)[None], len(shot) // 2 + 30)
                found.append(best.take(best.scores > LEAST_CHANCE))
        bursts = soft_nms(Candidates.join(found), NMS_SIGMA, VOTING_TIOU)
        return bursts.take(bursts.scores > LEAST_CHANCE)

    @cached_property
    def _changes(self) -> np.ndarray:
        return np.abs(np.diff(self._thumbnails, axis=0)).mean(axis=1, dtype=float)

    def _steadiness(self) -> np.ndarray:
        patterns = unit(self._thumbnails - self._thumbnails.mean(axis=1, keepdims=True))
        padded = np.pad(patterns, ((2, 2), (0, 0)), "edge")
        return np.einsum("sp,sp->s", padded[:-5], padded[5:])


def _level(thumbnails: np.ndarray) -> np.ndarray:
    """For each step of a shot, how far the change in a few places stands above the change everywhere."""
    thumbnails, ratios = evened(thumbnails, new_frames(thumbnails)), []
    for chunk in np.array_split(np.arange(len(thumbnails) - 1), len(thumbnails) // ROWS_A_CHUNK + 1):
        changes = _unusual(_unexplained(thumbnails[chunk[0] : chunk[-1] + 2]))
        ratios.append(np.sqrt((changes**2).mean(axis=1)) / (1 + 2 * np.sort(changes)[:, SIDE**2 // 2]))
    level = np.pad(np.log1p(np.concatenate(ratios)), 1, "edge")
    return np.median([level[:-2], level[1:-1], level[2:]], axis=0)  # One odd frame is no movement.


def _unusual(changes: np.ndarray) -> np.ndarray:
    """Less what each pixel always has. One that is far busier than the rest, as a timer is, weighs less."""
    quiet, usual = np.sort(changes, axis=0)[[len(changes) // 4, len(changes) // 2]]
    return (changes - quiet).clip(min=0) / np.maximum(1, usual / (2 + 4 * np.median(usual)))


def _unexplained(thumbnails: np.ndarray) -> np.ndarray:
    """(steps, pixels): the size of the changes that no shift of the camera or of the light explains."""
    changes = np.diff(thumbnails, axis=0)[..., None]
    between = ((thumbnails[1:] + thumbnails[:-1]) / 2).reshape(-1, SIDE, SIDE)
    causes = np.stack([*np.gradient(between, axis=(1, 2)), np.ones_like(between)], axis=1)
    causes = causes.reshape(len(changes), 3, -1)
    left = np.zeros_like(changes)
    for _ in range(2):  # The second fit trusts the pixels that the first explained: the background.
        weighted = causes / (1 + left.mT)
        shift = np.linalg.solve(weighted @ causes.mT + 1e-2 * np.eye(3), weighted @ changes)
        left = np.abs(changes - causes.mT @ shift.astype(np.float32))
    return left[..., 0]


def _trial_bounds(start: float, end: float) -> np.ndarray:
    """Segments of each length that fits well inside, about a tenth of that length apart."""
    trials = [np.empty((0, 2))]
    for seconds in BURST_SECONDS[0.9 * (end - start) > BURST_SECONDS]:
        starts = np.linspace(start, end - seconds, int(10 * (end - start - seconds) / seconds) + 2)
        trials.append(np.c_[starts, starts + seconds])
    return np.concatenate(trials)


def _burst_chances(shot: Timeline, bounds: np.ndarray) -> np.ndarray:
    """`shot` holds the level of movement and its square."""
    seconds = np.diff(bounds)
    inside = shot.means(bounds)[:, 0]
    rise = np.nansum(inside - shot.flank_means(bounds, 0.5)[..., 0], axis=0)
    peak = shot.means(bounds + seconds * [0.25, -0.25])[:, 0] - inside
    mean, square = shot.means(bounds + seconds * [-1.5, 1.5]).T
    unrest = np.sqrt((square - mean**2).clip(min=0))
    shortness = np.log(seconds[:, 0] / SHORT_SECONDS).clip(max=0)
    return sigmoid(RISE_WEIGHT * (rise + peak) + UNREST_WEIGHT * unrest + SHORT_WEIGHT * shortness + BIAS)
