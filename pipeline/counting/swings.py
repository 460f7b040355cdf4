"""A swing there and back is one repetition. Its halves are mirror images, so they pass for sides in turn."""

from dataclasses import replace

import numpy as np

from ovpipe.pipeline.counting.regions import pool_cells, region_weights
from ovpipe.pipeline.counting.tracking import Track

POSES = 8  # A cycle is measured at this many moments.
MEASURED_CYCLES = 64
CELLS = 4  # The flow is blurred to so many along a side.
UNDONE = 0.15  # The least match between a movement and the reverse of the next.
STEP_ROWS = 5.5  # Quicker cycles that undo each other are feet, and each counts.


def join_swings(track: Track, maps: np.ndarray) -> Track:
    """Half the track, if each cycle moves against the one before it in the same places."""
    if track.cycles < 3 or track.period < STEP_ROWS:
        return track
    moments = np.arange(0, min(track.cycles, MEASURED_CYCLES), 1 / POSES)
    rows = np.interp(moments, track.rates.cumsum(), np.arange(len(track.rates))).round().astype(int)
    flow = maps[track.first : track.first + rows[-1] + 1, :2].astype(np.float32)
    blurred = pool_cells(flow.reshape(len(flow), 2, -1), region_weights(flow.shape[-1], (CELLS,)))
    places = blurred.cumsum(axis=0)[rows]
    moves = places[2:] - places[:-2]
    moves -= moves.mean(axis=0)
    energy, next_cycle, after_that = (
        (moves[apart:] * moves[: len(moves) - apart]).mean() for apart in (0, POSES, 2 * POSES)
    )
    if not UNDONE * energy < -next_cycle < after_that:
        return track
    chance = track.chance + track.half_chance
    return replace(track, rates=track.rates / 2, chance=chance, half_chance=0.0, double_chance=0.0)
