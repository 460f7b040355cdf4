"""A linear layer in 8 bits.

A few channels of a transformer's activations are far larger than the rest, and would take all 256 levels. So
each token is centred on its window's mean, scaled to share its spread with the weights, and rotated to mix
its channels. The weights undo all three, and only the error of rounding is left.
"""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from ovpipe.models.encoders.int8.kernels import FINE_LEVELS, quantise, settle
from ovpipe.models.encoders.int8.onednn import ByteMatrix, pairs_saturate
from ovpipe.models.encoders.layers import Linear

NO_GATE = (0.0, 0.0)
VARIANCE_FLOOR = 0.5  # As a share of the layer's mean. Frames unlike the probes can wake a quiet channel.
STRENGTH_FLOOR = 0.1


class Tokens(NamedTuple):
    values: np.ndarray
    """(windows, tokens, channels)"""
    centres: np.ndarray
    """(windows, channels): the mean of each window's tokens."""


class Product(NamedTuple):
    """The tokens `rows * scales + offsets`, left so for the next step to work out as it reads them."""

    rows: np.ndarray
    """(windows, tokens, channels)"""
    scales: np.ndarray
    """(windows, tokens)"""
    offsets: np.ndarray
    """(windows, channels)"""

    def tokens(self, gate: tuple[float, float] = NO_GATE) -> Tokens:
        """Overwrites the rows. `gate` is the activation, as `settle` takes it."""
        sums = np.zeros_like(self.offsets)
        settle(*self, gate, sums)
        return Tokens(self.rows, sums / self.rows.shape[1])


class Int8Linear:
    """Each token has its own scale, so that nothing is clipped and no window affects another.

    The errors of most tokens average out. Those of the centre, which all share, and of the class token, which
    becomes the row, do not. So these two get a second byte, and meet a second byte of the weights.
    """

    def __init__(self, layer: Linear, variance: Tensor) -> None:
        weight = layer.weight.contiguous().numpy()
        strength = np.einsum("oi,oi->i", weight, weight)
        balance = _floored(strength, STRENGTH_FLOOR) / _floored(variance.numpy(), VARIANCE_FLOOR)
        # With regular signs, the rotation would gather an offset that all channels share into one of them.
        signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), len(balance))
        self._gain = signs * balance**0.25
        levels, remainders = np.empty((2, *weight.shape), np.uint8)
        steps = _round_finely(weight, 1 / self._gain, levels, remainders, paired=pairs_saturate())
        self._coarse, self._fine = ByteMatrix(levels, steps), ByteMatrix(remainders, steps)
        self._bias = layer.bias.numpy()

    def __call__(self, given: Tokens) -> Product:
        windows, tokens, width = given.values.shape
        # One product takes all the tokens, then the centres and class tokens, then the remainders of those.
        special = slice(windows * tokens, windows * (tokens + 2))
        levels = np.empty((windows * (tokens + 4), width), np.uint8)
        scales = np.empty((windows, tokens), np.float32)
        quantise(*given, self._gain, levels, levels[:0], scales.ravel(), False)
        floats = np.concatenate([given.centres, given.values[:, 0] - given.centres])
        steps = _round_finely(floats, self._gain, levels[special], levels[special.stop :])

        products = self._coarse.multiply(levels)
        corrections = products[special.stop :] + self._fine.multiply(levels[special])
        exact = (products[special] + corrections / FINE_LEVELS) * steps[:, None]
        rows = products[: special.start].reshape(windows, tokens, -1)
        rows[:, 0], scales[:, 0] = exact[windows:], 1
        return Product(rows, scales, exact[:windows] + self._bias)


def _floored(energies: np.ndarray, share: float) -> np.ndarray:
    return energies + share * energies.mean() + 1e-12


def _round_finely(
    rows: np.ndarray, gain: np.ndarray, levels: np.ndarray, remainders: np.ndarray, *, paired: bool = False
) -> np.ndarray:
    """Fill `levels` and `remainders`, and give each row's step."""
    steps = np.empty(len(rows), np.float32)
    quantise(rows[None], np.zeros_like(rows[:1]), gain, levels, remainders, steps, paired)
    return steps
