"""Follow one period through a shot, as a pitch tracker follows a voice."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ovpipe.models.counter.rhythm import BINS_AN_OCTAVE, PERIODS, RATES_BY_LEVEL

NOTHING = len(PERIODS)  # The state in which nothing repeats.
NEAR = 3  # Bins this close, or 19%, are the same rhythm.
# Costs are in nats for each row of the period.
TEMPO_COST = 0.25  # For each bin by which the period changes.
SWITCH_COST = 2.0
NOTHING_WEIGHT = 0.25  # Faint rhythms are followed too. Their evidence is checked afterwards.
STEP_ROWS = 5.5  # Quicker cycles are taken for steps, of which each counts.
STEP_WEIGHT = 5  # Left and right together are as good a rhythm, so a close call goes to the steps.
OVERHANG = 0.3  # In periods.

_BINS = np.arange(NOTHING)
_APART = np.abs(_BINS[:, None] - _BINS)


@dataclass(frozen=True)
class Track:
    """Consecutive rows in which something repeats."""

    first: int
    rates: np.ndarray
    """Repetitions a row, at each row."""
    chance: float
    """That the period is right, on average over the rows."""
    half_chance: float
    """That the count is half of this track's. `double_chance` is the same for twice it."""
    double_chance: float

    @property
    def stop(self) -> int:
        return self.first + len(self.rates)

    @property
    def cycles(self) -> float:
        return float(self.rates.sum())

    @property
    def period(self) -> float:
        """In rows."""
        return len(self.rates) / self.cycles


def follow_periods(chances: np.ndarray, paces: np.ndarray) -> list[Track]:
    """From what `read_periods` says of one shot."""
    near = np.exp(-0.5 * (_APART / NEAR) ** 2).astype(np.float32)
    weighted = chances * np.r_[np.where(PERIODS < STEP_ROWS, STEP_WEIGHT, 1), NOTHING_WEIGHT].astype(
        np.float32
    )
    path = best_path(np.log(np.c_[weighted[:, :-1] @ near, weighted[:, -1]] + 1e-2), _costs())
    changes = np.flatnonzero(np.diff(path == NOTHING)) + 1
    runs = [run for run in pairwise([0, *changes.tolist(), len(path)]) if path[run[0]] != NOTHING]
    limits = [0, *((stop + first) // 2 for (_, stop), (first, _) in pairwise(runs)), len(path)]
    tracks = []
    for (first, stop), (earliest, latest) in zip(runs, pairwise(limits), strict=False):
        # The pace knows the ends better than the path does, so it gets room to settle them.
        early = min(first - earliest, round(OVERHANG * PERIODS[path[first]]))
        late = min(latest - stop, round(OVERHANG * PERIODS[path[stop - 1]]))
        rows = slice(first - early, stop + late)
        bins = np.pad(path[first:stop], (early, late), "edge")
        own, half, double = (chances[rows, :-1] * _around(bins, octaves) for octaves in (0, 1, -1))
        rates = ((own @ RATES_BY_LEVEL) * paces[rows].clip(min=0)).sum(axis=1) / (own.sum(axis=1) + 1e-30)
        means = (float(part[early : early + stop - first].sum(axis=1).mean()) for part in (own, half, double))
        tracks.append(Track(rows.start, rates, *means))
    return tracks


def best_path(gains: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Viterbi's algorithm, for (steps, states) gains and (to, from) costs."""
    states = np.arange(len(costs))
    came_from = np.zeros(gains.shape, np.uint8)
    totals = gains[0].astype(float)
    for step, gain in enumerate(gains[1:], start=1):
        offers = totals - costs
        came_from[step] = offers.argmax(axis=1)
        totals = offers[states, came_from[step]] + gain
    path = np.full(len(gains), totals.argmax())
    for step in range(len(gains) - 1, 0, -1):
        path[step - 1] = came_from[step, path[step]]
    return path


def _around(bins: np.ndarray, octaves: int) -> np.ndarray:
    """(rows, PERIODS): the octave of bins around each row's own, moved up by so many octaves."""
    return np.abs(_BINS - bins[:, None] - octaves * BINS_AN_OCTAVE) < BINS_AN_OCTAVE // 2


def _costs() -> np.ndarray:
    """Neighbouring rows say much the same, for about a cycle, so a change costs more at a longer period."""
    costs = np.pad(TEMPO_COST * _APART * np.sqrt(np.outer(PERIODS, PERIODS)), (0, 1))
    costs[NOTHING, :-1] = costs[:-1, NOTHING] = SWITCH_COST * PERIODS
    return costs
