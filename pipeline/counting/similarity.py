"""How the movement at each moment matches the movement at the moments around it.

Movement is the direction in which the features change. Comparing directions, and not the features themselves,
leaves out the scene, a drifting camera and the size of whatever moves.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ovpipe.models.counter.rhythm import LEVELS, REACH

STILL_SPEED = 0.001  # Unit rows of a still scene change by about this much in a step.
BLOCK = 4096


def unit_rows(features: np.ndarray) -> np.ndarray:
    """(rows, tokens, channels) in float32, from one vector a row or from a grid."""
    rows = features.reshape(len(features), -1, features.shape[-1]).astype(np.float32)
    rows /= np.sqrt(np.einsum("tnc,tnc->t", rows, rows) / rows.shape[1] + 1e-12)[:, None, None]
    return rows


def changes(features: np.ndarray) -> np.ndarray:
    """How far each unit row is from the next."""
    blocks = (unit_rows(features[first : first + BLOCK + 1]) for first in range(0, len(features), BLOCK))
    steps = (np.diff(block, axis=0) for block in blocks)
    return np.sqrt(np.concatenate([np.einsum("tnc,tnc->t", one, one) / one.shape[1] for one in steps]))


def two_views(rows: np.ndarray) -> list[np.ndarray]:
    """What is in the picture, and where. Left and right movements look alike in the first view only.

    Rows that are not a grid have a second view of zeros.
    """
    what = rows.mean(axis=1)
    return [what, (rows - what[:, None]).reshape(len(rows), -1) / rows.shape[1] ** 0.5]


def describe_views(views: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """(steps, MEASURES) at each level, from the two views."""
    for level in zip(*map(moves_by_level, views), strict=True):
        yield np.concatenate([_describe(moves) for moves in level], axis=1)


def moves_by_level(rows: np.ndarray) -> Iterator[np.ndarray]:
    """How the rows change at each step of each level."""
    for level in range(LEVELS):
        # The quickest rhythms need the change between neighbours. Slower ones gain from a steadier measure.
        span = 2 if level else 1
        moves = np.zeros_like(rows)
        np.subtract(rows[span:], rows[:-span], out=moves[1 : max(1, len(rows) - span + 1)])
        yield moves
        rows = _halve(rows)


def _describe(moves: np.ndarray) -> np.ndarray:
    speeds = np.sqrt(np.einsum("tc,tc->t", moves, moves) + STILL_SPEED**2)[:, None]
    directions = np.zeros((len(moves) + REACH, moves.shape[1]), np.float32)
    np.divide(moves, speeds, out=directions[:-REACH])
    matches = (directions[:-REACH, None] @ sliding_window_view(directions[1:], REACH, axis=0))[:, 0]
    return np.concatenate([matches, np.log(speeds / STILL_SPEED)], axis=1)


def _halve(steps: np.ndarray) -> np.ndarray:
    """Step k of the result lies between steps 2k and 2k + 1."""
    wide = np.concatenate([steps[:1], steps, steps[-1:], steps[-1:]])
    stop = len(steps)
    return (
        wide[:stop:2] + wide[3 : stop + 3 : 2] + 3 * (wide[1 : stop + 1 : 2] + wide[2 : stop + 2 : 2])
    ) / 8
