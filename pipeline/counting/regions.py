"""How the optical flow in each region of the picture matches its flow at later moments.

A small subject is lost in a measure of the whole picture. The rhythm network chooses among these regions.
"""

from functools import cache, lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ovpipe.models.counter.rhythm import GLANCE, GRIDS, MEASURES, REACH

COARSE_CELLS = 5  # Large regions compare blurred flow, which still matches when the subject has travelled.
STEADY_STEPS = 17  # The mean flow over about this many steps is travel, not rhythm.
STILL_PIXELS = 0.004  # A still scene's flow is about this much.
FLAT_BRIGHTNESS = 0.03
# A brief survey follows a subject that travels, and a long one finds a faint rhythm.
SURVEYED_GLANCES = (2, 6)
BLOCK = 64


def describe_regions(moves: np.ndarray, brightness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A level's `regions` and `surveys`, from (steps, 2, cells, cells) flow and the brightness's measures."""
    steps, kinds = len(moves), np.repeat(np.eye(len(GRIDS) + 1), [*np.square(GRIDS), 1], axis=0)
    measures = np.zeros((len(kinds), steps + -steps % GLANCE, MEASURES), np.float32)
    measures[:-1, :steps], measures[-1, :steps] = _measure(moves).T, brightness
    regions = measures.reshape(len(kinds), -1, GLANCE, MEASURES).swapaxes(0, 1)
    means = np.full(GLANCE, 3 / GLANCE, np.float32) @ regions
    means[..., REACH :: REACH + 1] /= 4  # Now speeds and matches both vary by about one.
    surveys = [_mean_around(means, glances) for glances in SURVEYED_GLANCES]
    return regions, np.concatenate([*surveys, np.tile(kinds, (len(means), 1, 1))], axis=2, dtype=np.float32)


def brightness_views(brightness: np.ndarray) -> list[np.ndarray]:
    """What is in the picture, and where. Sorting each line hides where things are from left to right."""
    pictures = brightness - brightness.mean(axis=(1, 2), keepdims=True)
    pictures /= (pictures.std(axis=(1, 2), keepdims=True) + FLAT_BRIGHTNESS) * pictures.shape[1]
    return [view.reshape(len(view), -1) for view in (np.sort(pictures, axis=2), pictures)]


@cache
def region_weights(cells: int, grids: tuple[int, ...], spread: float = 0.5) -> np.ndarray:
    """(cells * cells, regions): soft means, whose deviation is `spread` times a region's side."""
    columns = []
    for grid in grids:
        apart = (np.arange(cells)[:, None] + 0.5) / cells * grid - np.arange(grid) - 0.5
        weights = np.exp(-0.5 * (apart / spread) ** 2)
        columns.append(np.kron(weights, weights))
    joined = np.concatenate(columns, axis=1).round(4)  # Tiny numbers would make the products slow.
    return (joined / joined.sum(axis=0)).astype(np.float32)


def _measure(moves: np.ndarray) -> np.ndarray:
    """(MEASURES, steps, regions)."""
    steps, cells = len(moves), moves.shape[-1]
    moves = _unsteady(moves.reshape(steps, 2, -1))
    # The root keeps a few quick cells, which are often mistakes, from drowning the rest.
    moves /= (np.square(moves).sum(axis=1, keepdims=True) + STILL_PIXELS**2) ** 0.25
    # Sideways, down and up are the same for a movement and its mirror image, anywhere in a region.
    ways = np.stack([np.abs(moves[:, 0]), moves[:, 1].clip(min=0), -moves[:, 1].clip(max=0)], axis=1)
    what = _products(_unsteady(pool_cells(ways, region_weights(cells, GRIDS))))
    blurred = pool_cells(moves, region_weights(cells, (COARSE_CELLS,), spread=0.4))
    small = pool_cells(_products(moves), region_weights(cells, GRIDS[:1]))
    large = pool_cells(_products(blurred), region_weights(COARSE_CELLS, GRIDS[1:]))
    return np.concatenate([_matches(what), _matches(np.concatenate([small, large], axis=2))])


def _products(moves: np.ndarray) -> np.ndarray:
    """From (steps, channels, places) to (REACH + 1, steps, places): each step times itself and later ones."""
    later = sliding_window_view(np.pad(moves, [(0, REACH), (0, 0), (0, 0)]), len(moves), axis=0)
    return np.einsum("tcp,lcpt->ltp", moves, later)


def _matches(products: np.ndarray) -> np.ndarray:
    """Something like cosines, and the log of the speed.

    Flow stops as it turns, so each step's size leans on those around it. That also leaves a rest blank.
    """
    energies, steps = products[0], products.shape[1]
    near = _mean_around(energies, 2) + STILL_PIXELS / 4
    sizes = np.sqrt(np.pad(near + _mean_around(energies, REACH // 2) / 2, [(0, REACH), (0, 0)], "edge"))
    later = sliding_window_view(sizes[1:], steps, axis=0).transpose(0, 2, 1)
    return np.concatenate([products[1:] / (later * sizes[:steps]), np.log(4 * near[None] / STILL_PIXELS)])


def pool_cells(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values.reshape(-1, len(weights)) @ weights).reshape(*values.shape[:-1], -1)


def _unsteady(moves: np.ndarray) -> np.ndarray:
    return moves - _mean_around(moves, STEADY_STEPS)


def _mean_around(steps: np.ndarray, reach: int) -> np.ndarray:
    """A mean whose weights fall to 0 at `reach` steps away."""
    flat, means = steps.reshape(len(steps), -1), []
    for first in range(0, len(steps), BLOCK):  # Products of blocks are far quicker than a filter.
        start, stop = max(0, first - reach), min(len(steps), first + BLOCK)
        nearby = flat[start : stop + reach]
        means.append(_tent(first - start, stop - first, len(nearby), reach) @ nearby)
    return np.concatenate(means).reshape(steps.shape)


@lru_cache(1024)
def _tent(first: int, outputs: int, inputs: int, reach: int) -> np.ndarray:
    weights = (reach - np.abs(first + np.arange(outputs)[:, None] - np.arange(inputs))).clip(min=0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
