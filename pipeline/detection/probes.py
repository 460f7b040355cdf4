"""What training knows of each class, in closed form: directions in which its steps differ from the rest.

A query has seven probes. One comes from its name. Three come from its own examples, if it has any: how they
differ from all steps, how they differ from the rest of their videos, and how their ends differ from their
starts. The last three are the same, borrowed from the classes with like names.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from ovpipe.models.csp.queries import Queries
from ovpipe.pipeline.detection.examples import Example
from ovpipe.pipeline.vectors import unit

FOLDS = 5
EXAMPLE_SHRINKAGE, NAME_SHRINKAGE = 1.0, 5.0
"""Added to the steps' covariance before it whitens a probe, in units of its mean variance."""
BORROWING_SHRINKAGE = 1.0
SIGMAS_BEYOND_CHANCE = 3.5


@dataclass(frozen=True)
class Probes:
    mean: np.ndarray
    """(D,): of the training steps."""
    text_centre: np.ndarray
    text_to_probe: np.ndarray
    """(text width, D). Without a text tower the text width is zero."""
    names: np.ndarray
    """(classes, text width): centred, of unit length."""
    directions: np.ndarray
    """(classes, 3, D)"""
    traits: np.ndarray
    """(classes, 3): how common each is, how long it lasts and where in a video it lies, less the mean."""
    looks: np.ndarray
    """(classes, D): the mean step of each, at unit length."""

    @classmethod
    def take_from(cls, tensors: dict[str, torch.Tensor]) -> "Probes":
        """Remove them from a checkpoint's tensors."""
        return cls(*(tensors.pop(f"probes_{field.name}").numpy() for field in fields(cls)))

    def keep_in(self, model: torch.nn.Module) -> None:
        """As buffers, so that they are saved with the weights."""
        for field in fields(self):
            model.register_buffer(f"probes_{field.name}", torch.from_numpy(getattr(self, field.name)))

    def ask(self, texts: np.ndarray, classes: np.ndarray) -> Queries:
        """`classes` holds the number of each query that is a trained class, and -1 for any other."""
        names, known = unit(texts - self.text_centre), classes >= 0
        # Kernel ridge regression from names. A trained class borrows from the others only, as a new one must.
        inverse = np.linalg.inv(self.names @ self.names.T + BORROWING_SHRINKAGE * np.eye(len(self.names)))
        from_others = np.eye(len(inverse)) - inverse / inverse.diagonal()[:, None]
        shares = np.where(known[:, None], from_others[classes], names @ self.names.T @ inverse).astype("f4")
        directions = np.hstack(
            [
                (names @ self.text_to_probe)[:, None],
                self.directions[classes] * known[:, None, None],
                np.tensordot(shares, self.directions, 1),
            ]
        )
        traits = np.column_stack([known, self.traits[classes] * known[:, None], shares @ self.traits])
        parts = directions, directions @ self.mean, traits.astype(np.float32), classes + 1
        return Queries(*map(torch.from_numpy, parts))


def forget(queries: Queries, forgotten: torch.Tensor) -> Queries:
    """The queries as if those that are `forgotten` had no examples."""
    directions, offsets, traits, classes = (part.clone() for part in queries)
    directions[forgotten, 1:4] = offsets[forgotten, 1:4] = traits[forgotten, :4] = classes[forgotten] = 0
    return Queries(directions, offsets, traits, classes)


class _Sums(NamedTuple):
    """Of some videos. They add up, so that leaving a fold out costs no second pass."""

    steps: np.ndarray
    products: np.ndarray
    """Of the steps with a one appended: it holds their count and their sum too."""
    actions: np.ndarray
    """(classes, 3): their number, and the sums of their log lengths and of their places."""


def fit_probes(
    folds: Sequence[Sequence[Example]], texts: np.ndarray, text_centre: np.ndarray
) -> tuple[Probes, list[Probes]]:
    """The probes of all the videos, and for each fold those of the other folds.

    The network trains on the second kind. Probes fit their own videos too well, and it would trust them.
    """
    parts = [_add_up(fold, len(texts)) for fold in folds]
    total = _Sums(*map(partial(np.sum, axis=0), zip(*parts, strict=True)))
    whole = _solve(total, texts, text_centre)
    if len(parts) == 1:
        return whole, [whole]
    others = []
    for rest in (_Sums(*map(np.subtract, total, part)) for part in parts):
        probes, shown = _solve(rest, texts, text_centre), rest.actions[:, 0] > 0
        # A class whose examples all lie in this fold would otherwise look like one that cannot be learned.
        directions = np.where(shown[:, None, None], probes.directions, whole.directions)
        others.append(replace(probes, directions=directions))
    return whole, others


def deal_folds(examples: Sequence[Example]) -> list[list[Example]]:
    """Dealt out in the order of their labels, so that a class with few videos is in several folds."""
    ordered = sorted(examples, key=lambda example: example.labels.min())
    return [ordered[first::FOLDS] for first in range(min(FOLDS, len(ordered)))]


def names_describe_classes(examples: Sequence[Example], texts: np.ndarray) -> bool:
    """Whether the classes' looks pick out their own names, far beyond chance. A few classes never can."""
    looks = np.zeros((len(texts), len(examples[0].mean)))
    for example in examples:
        np.add.at(looks, example.labels, example.looks())
    shown = looks.any(axis=1)
    if shown.sum() < 2 or not texts.size:
        return False
    looks, texts = unit(looks[shown, : texts.shape[1]]), texts[shown]
    fits = unit(looks - looks.mean(axis=0)) @ unit(texts - texts.mean(axis=0)).T
    beaten = (fits < fits.diagonal()[:, None]).sum(axis=1) / (len(fits) - 1)
    # By chance a name beats half of the others, give or take the spread of a uniform draw.
    return bool((beaten.mean() - 0.5) * np.sqrt(12 * len(fits)) > SIGMAS_BEYOND_CHANCE)


def _add_up(examples: Sequence[Example], classes: int) -> _Sums:
    width = examples[0].steps.shape[1]
    sums = _Sums(np.zeros((classes, 3, width)), np.zeros((width + 1, width + 1)), np.zeros((classes, 3)))
    for start in range(0, len(examples), 16):
        steps = np.concatenate([each.steps for each in examples[start : start + 16]], dtype=np.float32)
        extended = np.pad(steps, ((0, 0), (0, 1)), constant_values=1)
        sums.products[:] += extended.T @ extended
    for example in examples:
        for label, (first, stop) in zip(example.labels, example.spans, strict=True):
            steps = example.steps[first:stop].astype(np.float32)
            look, ramp = steps.mean(axis=0), (np.arange(len(steps)) + 0.5) / len(steps) - 0.5
            sums.steps[label] += look, look - example.mean, ramp @ steps / len(steps)
            sums.actions[label] += 1, np.log(stop - first), (first + stop) / len(example.steps)
    return sums


def _solve(sums: _Sums, texts: np.ndarray, text_centre: np.ndarray) -> Probes:
    moments = sums.products / sums.products[-1, -1]
    mean = moments[-1, :-1]
    variances, axes = np.linalg.eigh(moments[:-1, :-1] - np.outer(mean, mean))
    variances = variances.clip(min=1e-12)

    def whiten(vectors: np.ndarray, shrinkage: float, power: float) -> np.ndarray:
        return vectors @ axes * (variances / variances.mean() + shrinkage) ** -power @ axes.T

    def spread(directions: np.ndarray) -> np.ndarray:
        """Of the steps' answers, over all the classes."""
        return np.sqrt(((directions @ axes) ** 2 @ variances).mean(axis=0)).clip(min=1e-6)

    counts = sums.actions[:, :1]
    differences = sums.steps.copy()
    differences[:, 0] -= counts * mean
    # One imagined example that is like the average steadies a class that has few.
    directions = whiten(differences / (counts[..., None] + 1), EXAMPLE_SHRINKAGE, 1)
    usual = sums.actions[:, 1:].sum(axis=0) / counts.sum()
    common = np.log(counts + 1)
    traits = np.hstack([common - common.mean(), 3 * (sums.actions[:, 1:] - counts * usual) / (counts + 1)])
    names = unit(texts - text_centre)
    text_to_probe = whiten(np.eye(texts.shape[1], len(mean)), NAME_SHRINKAGE, 0.5)
    text_to_probe /= spread(names @ text_to_probe)
    parts = (
        mean,
        text_centre,
        text_to_probe,
        names,
        directions / spread(directions)[:, None],
        traits,
        unit(sums.steps[:, 0]),
    )
    return Probes(*(part.astype(np.float32) for part in parts))
