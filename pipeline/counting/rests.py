"""Rests between repetitions. The rhythm is read with them cut out, so that one between two rests counts."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ovpipe.pipeline.counting.records import Bout
from ovpipe.pipeline.counting.similarity import changes
from ovpipe.pipeline.frame_rate import HELD_ROWS

STILL = 0.2  # A rest has under this share of the movement before it, and of the movement after it.
SUSTAINED_ROWS, NEARBY_ROWS = 15, 120
FADED = 0.8  # As a share of the shot's usual contrast.
SHORTEST_ROWS = 5  # So much of each rest stays.
BREAK, NEARBY_GAPS = 2.5, 9  # A gap between repetitions ends a bout if it is this many times those nearby.


def moving_rows(looks: np.ndarray, maps: np.ndarray | None) -> np.ndarray:
    """The numbers of the rows that are not in a rest."""
    if maps is None:
        speeds = np.r_[0, changes(looks)]
    else:
        speeds = np.sqrt(np.einsum("tcyx,tcyx->t", maps[:, :2], maps[:, :2], dtype=np.float32))
    speeds = _around(speeds, HELD_ROWS + 1).mean(axis=1)
    sustained = np.median(_around(speeds, SUSTAINED_ROWS), axis=1)
    if maps is not None:  # In a fade the flow is wild, and an exercise between two would pass for a rest.
        contrasts = maps[:, 2].std(axis=(1, 2), dtype=np.float32)
        sustained *= _around(contrasts, SUSTAINED_ROWS).min(axis=1) >= FADED * np.median(contrasts)
    peaks = sliding_window_view(np.pad(sustained, NEARBY_ROWS), NEARBY_ROWS + 1).max(axis=1)
    still = speeds < STILL * np.minimum(peaks[: len(speeds)], peaks[NEARBY_ROWS:])
    return np.flatnonzero(~_around(still, SHORTEST_ROWS).all(axis=1))


def part_at_rests(bout: Bout) -> list[Bout]:
    """The total stays the same. A part reaches half of its period into a rest."""
    gaps = np.diff(bout.repetitions)
    if not len(gaps):
        return [bout]
    usual = np.median(_around(gaps, NEARBY_GAPS), axis=1)
    parts = np.split(np.array(bout.repetitions), np.flatnonzero(gaps > BREAK * usual) + 1)
    if len(parts) == 1:
        return [bout]
    halves = [float(np.median(np.diff(part) if len(part) > 1 else gaps)) / 2 for part in parts]
    return [
        replace(
            bout,
            start=max(bout.start, float(part[0]) - half),
            end=min(bout.end, float(part[-1]) + half),
            repetitions=tuple(part.tolist()),
            alternative=None,
        )
        for part, half in zip(parts, halves, strict=True)
    ]


def _around(values: np.ndarray, size: int) -> np.ndarray:
    """(values, size): those centred on each."""
    return sliding_window_view(np.pad(values, size // 2, "reflect"), size)
