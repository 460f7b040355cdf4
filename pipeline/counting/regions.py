"""How the optical flow in each region of the picture matches its flow at later moments.

A small subject is lost in a measure of the whole picture, and one that travels leaves any small square. So
there are squares of several sizes, and bands across the picture. The rhythm network chooses among them.
"""

from functools import cache, lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ovpipe.models.counter.rhythm import BANDS, GLANCE, GRIDS, MEASURES, REACH, REGION_KINDS

COARSE_CELLS = 5  # Large squares compare blurred flow, which still matches when the subject has strayed.
SURROUNDINGS = 1.2  # In cells. Flow that a cell shares with those this near is not of a limb, but of a body.
STEADY_STEPS = 17  # The mean flow over about this many steps is travel, not rhythm.
RANKS = [0, 2, -3, -1]  # Of the sorted flow along a line of cells, these stand for the line.
STILL_PIXELS = 0.004  # A still scene's flow is about this much.
FLAT_BRIGHTNESS = 0.03
# A brief survey follows a subject that travels, and a long one finds a faint rhythm.
SURVEYED_GLANCES = (2, 6)
BLOCK = 64

_KINDS = np.repeat(np.eye(len(REGION_KINDS), dtype=np.float32), REGION_KINDS, axis=0)


def describe_regions(moves: np.ndarray, brightness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A level's `regions` and `surveys`, from (steps, 2, cells, cells) flow and the brightness's measures."""
    steps = len(moves)
    measures = np.zeros((len(_KINDS), steps + -steps % GLANCE, MEASURES), np.float32)
    measures[:-1, :steps], measures[-1, :steps] = measure_flow(moves).T, brightness
    regions = measures.reshape(len(_KINDS), -1, GLANCE, MEASURES).swapaxes(0, 1)
    means = np.full(GLANCE, 3 / GLANCE, np.float32) @ regions
    means[..., REACH :: REACH + 1] /= 4  # Now speeds and matches both vary by about one.
    surveys = [mean_around(means, glances) for glances in SURVEYED_GLANCES]
    return regions, np.concatenate([*surveys, np.tile(_KINDS, (len(means), 1, 1))], axis=2)


def measure_flow(moves: np.ndarray) -> np.ndarray:
    """(MEASURES, steps, regions). The first view is blind to mirroring, and the second is not."""
    steps, cells = len(moves), moves.shape[-1]
    moves = moves.reshape(steps, 2, -1)
    moves = _unsteady(moves - pool_cells(moves, region_weights(cells, (cells,), SURROUNDINGS)))
    # The root keeps a few quick cells, which are often mistakes, from drowning the rest.
    moves /= np.sqrt(np.sqrt(np.square(moves).sum(axis=1, keepdims=True) + STILL_PIXELS**2))
    views = zip(_in_bands(moves, cells), _in_squares(moves, cells), strict=True)
    return np.concatenate([_matches(np.concatenate(products, axis=2)) for products in views])


def brightness_views(brightness: np.ndarray) -> list[np.ndarray]:
    """What is in the picture, and where. Sorting each line hides where things are from left to right."""
    pictures = brightness - brightness.mean(axis=(1, 2), keepdims=True)
    pictures /= (pictures.std(axis=(1, 2), keepdims=True) + FLAT_BRIGHTNESS) * pictures.shape[1]
    return [view.reshape(len(view), -1) for view in (np.sort(pictures, axis=2), pictures)]


@cache
def region_weights(cells: int, grids: tuple[int, ...], spread: float = 0.5) -> np.ndarray:
    """(cells * cells, regions): soft means, whose deviation is `spread` times a region's side."""
    sides = [_soft_means(cells, grid, spread) for grid in grids]
    return np.concatenate([np.kron(side, side) for side in sides], axis=1)


def pool_cells(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values.reshape(-1, len(weights)) @ weights).reshape(*values.shape[:-1], -1)


def _in_squares(moves: np.ndarray, cells: int) -> list[np.ndarray]:
    # Sideways, down and up are the same for a movement and its mirror image, anywhere in a square.
    ways = np.stack([np.abs(moves[:, 0]), moves[:, 1].clip(min=0), -moves[:, 1].clip(max=0)], axis=1)
    what = _products(_unsteady(pool_cells(ways, region_weights(cells, GRIDS))))
    blurred = pool_cells(moves, region_weights(cells, (COARSE_CELLS,), spread=0.4))
    small = pool_cells(_products(moves), region_weights(cells, GRIDS[:1]))
    large = pool_cells(_products(blurred), region_weights(COARSE_CELLS, GRIDS[1:]))
    return [what, np.concatenate([small, large], axis=2)]


def _in_bands(moves: np.ndarray, cells: int) -> list[np.ndarray]:
    """Sorting each line hides where the subject is along it."""
    lines = np.stack([np.abs(moves[:, 0]), moves[:, 1], moves[:, 0]]).reshape(3, len(moves), cells, cells)
    sideways, down, right = (
        _products(_unsteady(ranked.swapaxes(1, 2))) for ranked in np.sort(lines)[..., RANKS]
    )
    bands = np.concatenate([_soft_means(cells, count, 0.5) for count in BANDS], axis=1) / len(RANKS)
    return [pool_cells(down + across, bands) for across in (sideways, right)]


@cache
def _soft_means(cells: int, count: int, spread: float) -> np.ndarray:
    """(cells, count), along one side of the picture."""
    apart = (np.arange(cells)[:, None] + 0.5) / cells * count - np.arange(count) - 0.5
    weights = np.exp(-0.5 * (apart / spread) ** 2).round(3)  # Tiny numbers would make the products slow.
    return (weights / weights.sum(axis=0)).astype(np.float32)


def _products(moves: np.ndarray) -> np.ndarray:
    """From (steps, channels, places) to (REACH + 1, steps, places): each step times itself and later ones."""
    steps, channels, places = moves.shape
    lines = np.zeros((channels, (steps + REACH) * places), np.float32)
    lines[:, : steps * places] = moves.swapaxes(0, 1).reshape(channels, -1)
    later = sliding_window_view(lines, steps * places, axis=1)[:, ::places]
    return np.einsum("cn,cln->ln", later[:, 0], later).reshape(-1, steps, places)


def _matches(products: np.ndarray) -> np.ndarray:
    """Something like cosines, and the log of the speed.

    Flow stops as it turns, so each step's size leans on those around it. That also leaves a rest blank.
    """
    energies, steps = products[0], products.shape[1]
    near = mean_around(energies, 2) + STILL_PIXELS / 4
    scales = 1 / np.sqrt(near + mean_around(energies, REACH // 2) / 2)
    later = sliding_window_view(scales.take(np.arange(1, steps + REACH), axis=0, mode="clip"), steps, axis=0)
    return np.concatenate(
        [products[1:] * later.swapaxes(1, 2) * scales, np.log(4 * near[None] / STILL_PIXELS)]
    )


def _unsteady(moves: np.ndarray) -> np.ndarray:
    return moves - mean_around(moves, STEADY_STEPS)


def mean_around(steps: np.ndarray, reach: int) -> np.ndarray:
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
