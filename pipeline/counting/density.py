"""From labels to a density of repetitions, and from a density back to repetitions."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import ndtr

from ovpipe.pipeline.counting.records import Bout, Count, Density
from ovpipe.pipeline.counting.rests import part_at_rests
from ovpipe.pipeline.datasets.records import Annotation

PEAK_WIDTH = 1 / 6  # A peak's standard deviation, in periods.
REACH = 8  # In deviations. A peak has no mass further out.


def segment_of(rating: Annotation, duration: float) -> tuple[float, float]:
    return rating.start or 0.0, duration if rating.end is None else rating.end


def cycles_of(rating: Annotation, duration: float) -> np.ndarray:
    """(count, 2) starts and ends: the labelled ones if they agree with the count, or else equal periods."""
    count = rating.count or 0
    if len(rating.cycles) == count:
        return np.array(rating.cycles, float).reshape(count, 2)
    bounds = np.linspace(*segment_of(rating, duration), count + 1)
    return np.stack([bounds[:-1], bounds[1:]], axis=1)


def counted_cycles(count: Count) -> np.ndarray:
    """(count, 2) starts and ends of the repetitions that a counter found."""
    return np.array([cycle for bout in count.bouts for cycle in pairwise(bout.bounds)]).reshape(-1, 2)


def density_of(cycles: np.ndarray, edges: np.ndarray, duration: float) -> np.ndarray:
    """The mass between consecutive `edges`. Each cycle is a Gaussian with a mass of 1 inside the video."""
    middles = cycles.mean(axis=1).clip(0, duration)
    widths = np.maximum(PEAK_WIDTH * (cycles[:, 1] - cycles[:, 0]), 1e-4)
    near = (middles + REACH * widths >= edges[0]) & (middles - REACH * widths <= edges[-1])
    middles, widths = middles[near, None], widths[near, None]
    inside = ndtr((duration - middles) / widths) - ndtr(-middles / widths)
    return np.diff((ndtr((edges.clip(0, duration) - middles) / widths) / inside).sum(axis=0))


def read_density(density: np.ndarray, fps: float, longest_period: float) -> Count:
    """The rounded sum is the count, and repetition k lies where the running sum passes k + 1/2."""
    reach = 2 * round(longest_period * fps) + 1
    # Without this, the faint bias of an idle hour would add up to repetitions.
    active = uniform_filter1d(density, reach, mode="constant") * reach >= 0.5
    totals = np.r_[0, np.cumsum(density * active)]
    count = round(totals[-1])
    if count <= 0:
        return Count((), Density(density, fps))
    levels = (np.arange(count) + 0.5) * totals[-1] / count
    after = np.maximum.accumulate(totals).searchsorted(levels)
    times = (after - (totals[after] - levels) / (totals[after] - totals[after - 1])) / fps
    gaps = np.diff(times)
    usual = (
        float(np.median(gaps)) if len(gaps) else 1 / (PEAK_WIDTH * np.sqrt(2 * np.pi) * density.max() * fps)
    )
    start, end = max(0.0, times[0] - usual / 2), min(len(density) / fps, times[-1] + usual / 2)
    return Count(
        tuple(part_at_rests(Bout(float(start), float(end), tuple(times.tolist())))), Density(density, fps)
    )
