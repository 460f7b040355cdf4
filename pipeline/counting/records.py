"""What a counter finds in one video. Times are seconds."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from ovpipe.pipeline.extraction import Failure

SURE = 0.8  # A bout with less confidence is worth checking.


@dataclass(frozen=True)
class Bout:
    """One unbroken stretch of repetitions."""

    start: float
    end: float
    repetitions: tuple[float, ...]
    """The middle of each."""
    confidence: float = 1.0
    """From 0 to 1: how sure the counter is of this number, and of the label."""
    alternative: int | None = None
    """Half or double the count, when that is nearly as likely."""
    label: str | None = None
    """The text that names it, if texts were given."""

    @property
    def count(self) -> int:
        return len(self.repetitions)

    @property
    def bounds(self) -> list[float]:
        """Where each repetition starts, and where the last ends."""
        return [
            self.start,
            *((earlier + later) / 2 for earlier, later in pairwise(self.repetitions)),
            self.end,
        ]

    def parted(self, firsts: Iterable[int]) -> list["Bout"]:
        """With a new bout at each of the repetitions that have these numbers."""
        spans, bounds = list(pairwise(sorted({0, *firsts, self.count}))), self.bounds
        if len(spans) == 1:
            return [self]
        return [
            replace(self, start=bounds[i], end=bounds[j], repetitions=self.repetitions[i:j], alternative=None)
            for i, j in spans
        ]

    def to_json(self) -> dict[str, object]:
        return {
            "count": self.count,
            "start": round(self.start, 3),
            "end": round(self.end, 3),
            "label": self.label,
            "confidence": round(self.confidence, 3),
            "alternative": self.alternative,
        }

    def describe(self) -> str:
        line = (
            f"{self.count:6} from {self.start:7.2f} to {self.end:7.2f} s   confidence {self.confidence:.2f}"
        )
        doubt = f"({self.alternative} is nearly as likely)" if self.alternative else None
        return "   ".join(filter(None, [line, self.label, doubt]))


@dataclass(frozen=True, eq=False)
class Density:
    masses: np.ndarray
    """The share of a repetition that falls in each frame."""
    fps: float


@dataclass(frozen=True)
class Count:
    bouts: tuple[Bout, ...] = ()
    """In order of time."""
    density: Density | None = field(default=None, compare=False, repr=False)
    """What the bouts were read from, if a network gave one."""
    texts: tuple[str, ...] = ()
    """The actions that were asked for."""
    damaged: tuple[tuple[float, float], ...] = ()
    """The stretches that could not be decoded, where repetitions may be missed."""
    seconds: float = 0.0
    """How long the video is."""

    @property
    def repetitions(self) -> list[float]:
        return [time for bout in self.bouts for time in bout.repetitions]

    @property
    def count(self) -> int:
        return len(self.repetitions)

    @property
    def counts(self) -> dict[str, int]:
        """The count of each text."""
        return {text: sum(bout.count for bout in self.bouts if bout.label == text) for text in self.texts}

    def to_json(self) -> dict[str, object]:
        return {
            "count": self.count,
            "start": round(self.bouts[0].start, 3) if self.bouts else None,
            "end": round(self.bouts[-1].end, 3) if self.bouts else None,
            "repetitions": [round(time, 3) for time in self.repetitions],
            "counts": self.counts,
            "bouts": [bout.to_json() for bout in self.bouts],
        }

    def describe(self) -> str:
        total = f"{self.count} repetition{'' if self.count == 1 else 's'}"
        each = ", ".join(f"{text} {count}" for text, count in self.counts.items())
        doubtful = sum(bout.count for bout in self.bouts if round(bout.confidence, 2) < SURE)
        headline = total + f" ({each})" * bool(each) + f", {doubtful} of them in doubt" * bool(doubtful)
        return "\n".join([headline, *(bout.describe() for bout in self.bouts)])


@dataclass
class Counts:
    results: dict[str, Count] = field(default_factory=dict)
    """By video id, in the order of the ids."""
    failures: list[Failure] = field(default_factory=list)

    def to_json(self) -> dict[str, object]:
        return {"results": {id: count.to_json() for id, count in self.results.items()}}

    def describe(self) -> str:
        return "\n".join(f"{id}: {count.describe()}" for id, count in self.results.items())
