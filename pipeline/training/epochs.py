"""Which samples a step trains on, as a function of its number."""

import numpy as np


class Epochs:
    """An epoch is as many draws as there are samples, shuffled afresh.

    With equal chances it holds each sample once. Otherwise it holds each as often as its chance says,
    rounded up or down.
    """

    def __init__(self, chances: np.ndarray, seed: int) -> None:
        self._edges = np.cumsum(chances) * (len(chances) / chances.sum())
        self._seed = seed
        self._latest = -1, np.empty(0, int)

    def batch(self, step: int, size: int) -> np.ndarray:
        epochs, places = np.divmod(np.arange(step * size, (step + 1) * size), len(self._edges))
        return np.concatenate(
            [self._order(int(epoch))[places[epochs == epoch]] for epoch in np.unique(epochs)]
        )

    def _order(self, epoch: int) -> np.ndarray:
        known, order = self._latest
        if known != epoch:
            rng = np.random.default_rng([self._seed, epoch, 2])
            marks = np.arange(len(self._edges)) + rng.uniform(1e-4, 1 - 1e-4)
            order = rng.permutation(np.searchsorted(self._edges, marks))
            self._latest = epoch, order
        return order
