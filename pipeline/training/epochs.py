"""Which samples a batch holds, as a function of its number."""

from functools import lru_cache

import numpy as np


class Epochs:
    """An epoch holds each sample once, shuffled afresh."""

    def __init__(self, samples: int, seed: int) -> None:
        self._samples = samples
        self._order = lru_cache(2)(lambda epoch: np.random.default_rng([seed, epoch, 2]).permutation(samples))

    def batch(self, number: int, size: int) -> list[int]:
        places = (divmod(draw, self._samples) for draw in range(number * size, (number + 1) * size))
        return [int(self._order(epoch)[place]) for epoch, place in places]
