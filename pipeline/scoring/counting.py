"""Scores for counts. All but IoU are errors, so lower is better."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ovpipe.pipeline.scoring.segments import temporal_iou

METRICS = ("MAE", "OBOE", "OBZE", "RMSE", "IoU")
RESAMPLES = 1000


@dataclass(frozen=True)
class Answer:
    """A prediction beside one rating. The segments are the earliest of each."""

    video: str
    predicted: int
    true: int
    predicted_segment: tuple[float, float] | None = None
    true_segment: tuple[float, float] | None = None
    description: str | None = None

    @property
    def relative_error(self) -> float:
        return abs(self.predicted - self.true) / max(self.true, 1)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    """`low` to `high` is a 95% bootstrap interval over videos."""

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.2f}-{self.high:.2f})"


def score_counts(answers: Sequence[Answer]) -> dict[str, Estimate]:
    """Every video weighs the same, however many ratings it has. IoU needs ratings with a segment."""
    errors = np.array([abs(answer.predicted - answer.true) for answer in answers], float)
    scores = {
        "MAE": _estimate(answers, np.array([answer.relative_error for answer in answers])),
        "OBOE": _estimate(answers, errors > 1),
        "OBZE": _estimate(answers, errors > 0),
        "RMSE": _estimate(answers, errors**2, power=0.5),
    }
    if timed := [answer for answer in answers if answer.true_segment]:
        found = np.array([answer.predicted_segment or (0, 0) for answer in timed], float)
        scores["IoU"] = _estimate(
            timed, temporal_iou(found, np.array([answer.true_segment for answer in timed]))
        )
    return scores


def best_constant(answers: Sequence[Answer]) -> int:
    """The one count with the lowest MAE on these very ratings: a weighted median."""
    videos, ratings = _videos(answers)
    true = np.array([answer.true for answer in answers])
    order = true.argsort()
    weights = (1 / (ratings[videos] * np.maximum(true, 1)))[order].cumsum()
    return int(true[order][weights.searchsorted(weights[-1] / 2)])


def always(count: int, answers: Sequence[Answer]) -> list[Answer]:
    return [replace(answer, predicted=count) for answer in answers]


def tabulate(rows: dict[str, dict[str, Estimate]]) -> str:
    width = max(map(len, rows))
    lines = [
        ["", *METRICS],
        *([name, *(str(row.get(key, "-")) for key in METRICS)] for name, row in rows.items()),
    ]
    return "\n".join(
        f"{line[0]:{width}}  " + "".join(f"{cell:21}" for cell in line[1:]).rstrip() for line in lines
    )


def _videos(answers: Sequence[Answer]) -> tuple[np.ndarray, np.ndarray]:
    """The number of each answer's video, and how many answers each video has."""
    _, videos, ratings = np.unique(
        [answer.video for answer in answers], return_inverse=True, return_counts=True
    )
    return videos, ratings


def _estimate(answers: Sequence[Answer], values: np.ndarray, power: float = 1.0) -> Estimate:
    videos, ratings = _videos(answers)
    means = np.bincount(videos, values) / ratings
    rng = np.random.default_rng(0)
    low, high = np.percentile([rng.choice(means, len(means)).mean() for _ in range(RESAMPLES)], [2.5, 97.5])
    return Estimate(*(float(value**power) for value in (means.mean(), low, high)))
