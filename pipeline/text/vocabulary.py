"""Whether a text, or an example, fits what a frame shows.

An encoder's cosines have no scale that holds from one picture to the next. So a query counts as present only
if it beats its rivals: the other queries, a bank of actions, and scenes that show no action. The encoder's
own temperature turns cosines into logits. Its bias, if it has one, is the same for all and cancels.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ovpipe.pipeline.text.bank import read_concepts
from ovpipe.pipeline.text.embedding import Embedder

NEAR_SYNONYMS = 20
"""This many of the concepts nearest to a query are not its rivals: they may well describe the same action."""
RIVAL_HANDICAP = 1.5
"""Rivals count this many times less, since the best of thousands fits any frame well by chance."""
QUERY_COUNT_POWER = 0.75
"""The more actions are named, the likelier it is that the one on screen is among them."""
PRESENCE_POWER = 0.45
"""Softens the encoder's verdict, which is too sure of a single frame."""
LIKENESS_POWER = 6
"""Sharpens a frame's likeness to an example, so that it says yes about as often as a text does."""
ROWS_A_CHUNK = 4096


@dataclass(frozen=True)
class Vocabulary:
    labels: tuple[str, ...]
    texts: np.ndarray
    """(labels, D), of unit length."""
    rivals: np.ndarray | None = None
    """(rivals, D). Without rivals the vocabulary is closed: every action is one of the labels."""
    scale: float = 100.0
    """One over the encoder's temperature."""
    examples: frozenset[str] = frozenset()
    """The labels whose vector is a picture's, not a text's."""

    @classmethod
    def with_rivals(
        cls, labels: Sequence[str], embed: Embedder, concepts: Sequence[str] = ("default",)
    ) -> "Vocabulary":
        rivals = [embed.rivals(read_concepts(sources)) for sources in (concepts, ("scenes",))]
        return cls(tuple(labels), embed(labels), np.concatenate(rivals), embed.logit_scale)

    def asking(
        self, labels: Sequence[str], texts: np.ndarray, examples: Mapping[str, np.ndarray] | None = None
    ) -> "Vocabulary":
        """Other texts, and perhaps named examples, against the same rivals."""
        examples = examples or {}
        vectors = np.vstack([texts, *examples.values()])
        return replace(self, labels=(*labels, *examples), texts=vectors, examples=frozenset(examples))

    @property
    def closed(self) -> bool:
        return self.rivals is None

    def log_presence(self, steps: np.ndarray) -> np.ndarray:
        """(steps, labels): the log chance that each unit-length step shows each label."""
        pictured = np.array([label in self.examples for label in self.labels])
        logits = self.scale * (steps @ self.texts.T)
        total = np.logaddexp.reduce(logits[:, ~pictured], axis=1, keepdims=True, initial=-np.inf)
        if self.rivals is None:
            return logits - total
        rivalry = np.concatenate(
            [peak + np.log(odds @ self._competes) for peak, odds in self._rival_odds(steps)]
        )
        handicap = RIVAL_HANDICAP * max(1, (~pictured).sum()) ** QUERY_COUNT_POWER
        presence = logits - np.logaddexp(total, rivalry - np.log(handicap))
        if pictured.any():
            presence[:, pictured] = LIKENESS_POWER * np.log(self.likeness(steps, self.texts[pictured]))
        return presence

    def likeness(self, steps: np.ndarray, pictures: np.ndarray) -> np.ndarray:
        """(steps, pictures), from 0 to 1: how far the same rivals describe both. Their cosine says less."""

        def describe(rows: np.ndarray) -> Iterator[np.ndarray]:
            return (np.sqrt(odds / odds.sum(axis=1, keepdims=True)) for _, odds in self._rival_odds(rows))

        wanted = np.concatenate(list(describe(pictures)))
        return np.concatenate([each @ wanted.T for each in describe(steps)])

    def _rival_odds(self, steps: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For a few thousand steps at a time: the best rival's logit, and each rival's odds against it."""
        assert self.rivals is not None
        for chunk in np.split(steps, range(ROWS_A_CHUNK, len(steps), ROWS_A_CHUNK)):
            logits = (self.scale * chunk) @ self.rivals.T
            peak = logits.max(axis=1, keepdims=True)
            yield peak, np.exp((logits - peak).clip(min=-60))  # Smaller numbers would underflow.

    @cached_property
    def _competes(self) -> np.ndarray:
        """(rivals, labels): one where a rival counts against a label."""
        assert self.rivals is not None
        ranks = np.argsort(-(self.rivals @ self.texts.T), axis=0).argsort(axis=0)
        return (ranks >= min(NEAR_SYNONYMS, len(self.rivals) // 20)).astype(np.float32)
