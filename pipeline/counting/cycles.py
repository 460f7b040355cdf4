"""A second look at a track, in which each cycle is laid over the next."""

from dataclasses import replace

import numpy as np

from ovpipe.models.counter.rhythm import REACH
from ovpipe.pipeline.counting.regions import mean_around, measure_flow, pool_cells, region_weights
from ovpipe.pipeline.counting.similarity import describe_views, two_views, unit_rows
from ovpipe.pipeline.counting.tracking import STEP_ROWS, Track
from ovpipe.pipeline.frame_rate import between_rows

POSES = 8  # A cycle is measured at this many moments.
FEWEST_CYCLES, CYCLES_AT_ONCE = 1.5, 256
FLAT_PEAK = 0.03  # A peak of matches that is flatter than this is hardly followed.
CELLS = 4  # For swings, the flow is blurred to so many along a side.
UNDONE = 0.15  # The least match between a movement and the reverse of the next.


def align_cycles(track: Track, looks: np.ndarray, maps: np.ndarray | None) -> Track:
    """The networks' period is a few percent out, which adds up over a long bout. This takes that out."""
    if track.cycles < FEWEST_CYCLES:
        return track
    first, aligned = track.first, []
    ends = np.arange(CYCLES_AT_ONCE, track.cycles - FEWEST_CYCLES - 1, CYCLES_AT_ONCE)
    for rates in np.split(track.rates, track.rates.cumsum().searchsorted(ends)):
        if maps is None:
            poses = between_rows(unit_rows(looks[first : first + len(rates)]), _rows_of_poses(rates))
            measures = next(describe_views(two_views(poses))).T[..., None]
        else:
            measures = measure_flow(_flow_by_pose(rates, maps[first:]))
        aligned.append(_align(rates, measures))
        first += len(rates)
    return replace(track, rates=np.concatenate(aligned))


def join_swings(track: Track, maps: np.ndarray) -> Track:
    """Half the track, if each cycle moves against the one before it in the same places.

    A swing there and back is one repetition. Its halves are mirror images, so they pass for sides in turn.
    """
    if track.cycles < 3 or track.period < STEP_ROWS:
        return track
    flow = _flow_by_pose(track.rates[track.rates.cumsum() < CYCLES_AT_ONCE], maps[track.first :])
    moves = pool_cells(flow.reshape(len(flow), 2, -1), region_weights(flow.shape[-1], (CELLS,)))
    moves -= moves.mean(axis=0)
    energy, next_cycle, after_that = (
        (moves[apart:] * moves[: len(moves) - apart]).mean() for apart in (0, POSES, 2 * POSES)
    )
    if not UNDONE * energy < -next_cycle < after_that:
        return track
    chance = track.chance + track.half_chance
    return replace(track, rates=track.rates / 2, chance=chance, half_chance=0.0, double_chance=0.0)


def _align(rates: np.ndarray, measures: np.ndarray) -> np.ndarray:
    """Each moment should match best exactly a cycle later. Regions count by how sharply they do."""
    matches = measures.reshape(-1, REACH + 1, *measures.shape[1:])[:, POSES - 2 : POSES + 1, : -POSES - 1]
    sooner, on_time, later = (mean_around(np.hstack(views), POSES) for views in matches.swapaxes(0, 1))
    peaks = (2 * on_time - sooner - later).clip(min=0)
    weights = peaks / (peaks.sum(axis=1, keepdims=True) + 1e-9)
    peak, slope = ((weights * part).sum(axis=1) for part in (peaks, (later - sooner) / 2))
    late = (slope * peak / (peak**2 + FLAT_PEAK**2)).clip(-1, 1)  # In poses: the top of a parabola.
    return rates / (1 + np.interp(POSES * rates.cumsum(), np.arange(len(late)) + POSES / 2, late) / POSES)


def _flow_by_pose(rates: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """(poses, 2, cells, cells). `maps` start with `rates`."""
    places = np.zeros((len(rates) + 1, 2, *maps.shape[2:]), np.float32)
    np.cumsum(maps[: len(rates), :2], axis=0, dtype=np.float32, out=places[1:])
    return np.gradient(between_rows(places, _rows_of_poses(rates)), axis=0)


def _rows_of_poses(rates: np.ndarray) -> np.ndarray:
    """Fractional rows, at even steps through each cycle."""
    phases = np.r_[0, rates.cumsum()]
    return np.interp(np.arange(0, phases[-1], 1 / POSES), phases, np.arange(len(phases)))
