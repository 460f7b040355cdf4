"""A small network that reads the period at each row from self-similarity alone.

It sees the video at several levels, each at half the rate of the one before. All levels share their weights,
so a rhythm looks the same at any tempo, and each level answers for one octave of periods. Given optical flow,
it first chooses which regions of the picture to look at.

The code uses only what NumPy and torch have in common: torch trains it, and counting need not import torch.
"""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

LEVELS = 6
REACH = 24  # How many later steps each step is compared with.
VIEWS = 2  # What moves, and where.
MEASURES = VIEWS * (REACH + 1)  # For each view, a step's matches and its speed.
FAINT_MATCH = 0.35  # Matches are squeezed above this, so that faint rhythms show beside clear ones.
# The regions along a side of the picture, at each size. The last of each is the whole picture.
BANDS, GRIDS = (3, 1), (6, 3, 1)
REGION_KINDS = (*BANDS, *(grid**2 for grid in GRIDS), 1)  # How many there are of each. Brightness is last.
GLANCE = 8  # The steps for which a choice of regions holds.
GAZES = 3  # How many choices are made at once.
BINS_AN_OCTAVE = 12
QUICK_BINS = 20  # The first level also answers for these periods below its own octave, of 8 to 16 steps.
PERIODS = 8 * 2 ** (np.arange(-QUICK_BINS, LEVELS * BINS_AN_OCTAVE) / BINS_AN_OCTAVE)  # In rows.
_LEVEL_OF_PERIOD = (np.arange(-QUICK_BINS, LEVELS * BINS_AN_OCTAVE) // BINS_AN_OCTAVE).clip(min=0)
RATES_BY_LEVEL = (np.eye(LEVELS)[_LEVEL_OF_PERIOD] / PERIODS[:, None]).astype(np.float32)
"""(PERIODS, LEVELS): each period's cycles a row, under the level that answers for it."""
WIDTH, MEASURES_WIDTH, GAZE_WIDTH = 64, 64, 32
EARLY_DILATIONS, LATE_DILATIONS = (1, 2, 4), (8, 3, 16, 5)

Array = Any  # NumPy's or torch's.


class Level(NamedTuple):
    """Rows with no flow have only `looks`."""

    looks: Array
    """(batch, steps, MEASURES), of how the whole picture looks."""
    regions: Array = None
    """(batch, glances, regions, GLANCE, MEASURES), of each region's flow and then of the brightness."""
    surveys: Array = None
    """(batch, glances, regions, channels): what the choice of regions goes by."""


def layer_sizes() -> dict[str, tuple[int, int]]:
    """The inputs and outputs of each linear layer."""
    sizes = {
        "measures": (MEASURES + VIEWS * REACH, MEASURES_WIDTH),
        "looks": (MEASURES_WIDTH, WIDTH),
        "flow": ((GAZES + 2) * MEASURES_WIDTH, WIDTH),
        "gaze.in": (2 * MEASURES + len(REGION_KINDS), GAZE_WIDTH),
        "gaze.out": (GAZE_WIDTH, GAZES),
        "answer": (WIDTH, QUICK_BINS + BINS_AN_OCTAVE + 1),
    }
    spans = {"from_finer": 3, "from_coarser": 2}
    spans |= {f"along{dilation}": 3 for dilation in EARLY_DILATIONS + LATE_DILATIONS}
    for name, span in spans.items():
        sizes |= {f"{name}.in": (span * WIDTH, WIDTH), f"{name}.out": (WIDTH, WIDTH)}
    return sizes


class RhythmNetwork:
    """`weights` holds NAME.weight and NAME.bias for each of `layer_sizes`, as arrays of the module `xp`."""

    def __init__(self, weights: Mapping[str, Array], xp: ModuleType = np) -> None:
        self._weights, self._xp = weights, xp

    def __call__(self, levels: Sequence[Level]) -> tuple[Array, Array]:
        """(batch, rows, PERIODS) logits, and (batch, rows, LEVELS) paces.

        The logit of "nothing repeats" is 0. A pace is how fast a cycle of the level's own periods goes on:
        1 on average, and 0 in a rest.
        """
        states = [self._along(self._embed(level), EARLY_DILATIONS) for level in levels]
        for level in range(1, LEVELS):
            finer = states[level - 1]
            pairs = [finer[:, ::2], self._shift(finer, 1)[:, ::2]]
            states[level] = states[level] + self._mix("from_finer", [states[level], *pairs])
        for level in reversed(range(LEVELS - 1)):
            coarser = states[level + 1][:, np.arange(states[level].shape[1]) // 2]
            states[level] = states[level] + self._mix("from_coarser", [states[level], coarser])
        answers = [self._linear("answer", [self._along(state, LATE_DILATIONS)]) for state in states]
        rows = np.arange(states[0].shape[1])
        answers = [
            answer[:, rows >> level, QUICK_BINS * (level > 0) :] for level, answer in enumerate(answers)
        ]
        logits = self._xp.concatenate([answer[..., :-1] for answer in answers], axis=2)
        return logits, self._xp.stack([answer[..., -1] for answer in answers], axis=2)

    def _embed(self, level: Level) -> Array:
        state = self._linear("looks", [self._read(level.looks[:, :, None])])
        if level.regions is None:
            return state
        return state + self._linear("flow", [self._read(self._gaze(level))])

    def _gaze(self, level: Level) -> Array:
        """(batch, steps, GAZES + 2, MEASURES): of the chosen regions, the whole flow and the brightness."""
        batch, glances, count, _, _ = level.regions.shape
        scores = self._mix("gaze", [level.surveys]).mT
        odds = self._xp.exp(scores - self._xp.amax(scores, axis=3, keepdims=True))
        measures = level.regions.reshape(batch, glances, count, -1)
        chosen = odds / odds.sum(axis=3, keepdims=True) @ measures
        seen = self._xp.concatenate([chosen, measures[:, :, -2:]], axis=2)
        seen = seen.reshape(batch, glances, -1, GLANCE, MEASURES).swapaxes(2, 3)
        return seen.reshape(batch, glances * GLANCE, -1, MEASURES)[:, : level.looks.shape[1]]

    def _read(self, measures: Array) -> Array:
        """One layer reads each of the (batch, steps, sources, MEASURES) alike."""
        hidden = self._relu(self._linear("measures", [self._both_ways(measures)]))
        return hidden.reshape(*measures.shape[:2], -1)

    def _both_ways(self, measures: Array) -> Array:
        """Adds each step's matches with the earlier steps, which are theirs with it."""
        batch, steps, sources, _ = measures.shape
        views = measures.reshape(batch, steps, -1, REACH + 1)
        matches = views[..., :REACH]
        later = 4 * matches / (abs(matches) + FAINT_MATCH)
        # Reading the padded lines back one short moves each lag's line a step later than the last one's.
        lines = self._xp.moveaxis(later, 1, 3)
        blank = self._xp.zeros_like(lines[..., :1])
        flat = self._xp.concatenate([blank, lines, self._xp.tile(blank, (REACH,))], axis=3)
        flat = flat.reshape(*lines.shape[:2], -1)[..., :-REACH]
        earlier = self._xp.moveaxis(flat.reshape(*lines.shape[:3], -1)[..., :steps], 3, 1)
        joined = self._xp.concatenate([later, earlier, views[..., REACH:]], axis=3)
        return joined.reshape(batch, steps, sources, -1)

    def _along(self, state: Array, dilations: Sequence[int]) -> Array:
        for dilation in dilations:
            state = state + self._mix(f"along{dilation}", self._around(state, dilation))
        return state

    def _mix(self, name: str, parts: list[Array]) -> Array:
        hidden = self._linear(f"{name}.in", parts)
        return self._linear(f"{name}.out", [self._relu(hidden)])

    def _linear(self, name: str, parts: list[Array]) -> Array:
        joined = self._xp.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]
        flat = joined.reshape(-1, joined.shape[-1]) @ self._weights[f"{name}.weight"]
        return flat.reshape(*joined.shape[:-1], -1) + self._weights[f"{name}.bias"]

    def _relu(self, values: Array) -> Array:
        return values.clip(min=0) if self._xp is np else values.relu()  # Torch's `clip` is slow to train.

    def _around(self, state: Array, steps: int) -> list[Array]:
        return [self._shift(state, -steps), state, self._shift(state, steps)]

    def _shift(self, state: Array, steps: int) -> Array:
        """What lies `steps` later, with zeros beyond the ends."""
        blank = self._xp.zeros_like(state[:, : abs(steps)])
        return self._xp.concatenate(
            [state[:, steps:], blank] if steps > 0 else [blank, state[:, :steps]], axis=1
        )
