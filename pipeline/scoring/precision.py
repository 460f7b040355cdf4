"""Mean average precision, as the ActivityNet toolkit defines it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from ovpipe.errors import InputError
from ovpipe.pipeline.scoring.segments import Segments, expand_ranges, temporal_iou


@dataclass(frozen=True)
class Precision:
    """Fractions, one for each tIoU threshold."""

    tiou: tuple[float, ...]
    by_class: dict[str, tuple[float, ...]]

    @property
    def map(self) -> list[float]:
        return np.mean(list(self.by_class.values()), axis=0).tolist()

    @property
    def average(self) -> float:
        return float(np.mean(self.map))

    def to_json(self) -> dict[str, object]:
        return {"tiou": list(self.tiou), "map": self.map, "average": self.average}


@dataclass(frozen=True, eq=False)
class Ranking:
    """One class's predictions, best first, and the true segments that they find."""

    predictions: np.ndarray
    """Their places among all the predictions."""
    claims: np.ndarray
    """(thresholds, predictions): the place in the truth of the segment that each finds, or -1."""
    positives: int
    """How many true segments the class has."""

    @property
    def hits(self) -> np.ndarray:
        return self.claims >= 0

    def precision(self) -> np.ndarray:
        """After each prediction, made to fall steadily."""
        precision = self.hits.cumsum(axis=1) / np.arange(1, len(self.predictions) + 1)
        return np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]

    def average_precision(self) -> tuple[float, ...]:
        """The area under each threshold's precision-recall curve."""
        return tuple(((self.precision() * self.hits).sum(axis=1) / self.positives).tolist())


def mean_average_precision(predictions: Segments, truth: Segments, tiou: Sequence[float]) -> Precision:
    """Score every class of the truth. A video without predictions is missed, never left out."""
    rankings = rank_by_class(predictions, truth, tiou)
    return Precision(tuple(tiou), {label: ranking.average_precision() for label, ranking in rankings.items()})


def rank_by_class(predictions: Segments, truth: Segments, tiou: Sequence[float]) -> dict[str, Ranking]:
    if not tiou or not all(0 < threshold <= 1 for threshold in tiou):
        raise InputError(f"tIoU thresholds lie above 0 and up to 1, as in 0.3,0.5. Got {list(tiou)}.")
    if not len(truth):
        raise InputError("The truth holds no labelled segment to score against.")
    classes = {label: code for code, label in enumerate(sorted(set(truth.labels)))}
    videos = {video: code for code, video in enumerate(dict.fromkeys(truth.videos))}

    # The toolkit reverses an ascending sort, so the later of two equal scores comes first.
    ranked = np.argsort(predictions.scores, kind="stable")[::-1]
    ranked_class, true_class = _codes(predictions.labels, classes)[ranked], _codes(truth.labels, classes)
    ranked_group = _groups(_codes(predictions.videos, videos)[ranked], ranked_class, len(classes))
    true_group = _groups(_codes(truth.videos, videos), true_class, len(classes))
    ranks, targets, overlaps = _overlapping_pairs(
        predictions.bounds[ranked], ranked_group, truth.bounds, true_group, min(tiou)
    )
    claims = np.full((len(tiou), len(ranked)), -1, np.int32)
    for row, threshold in zip(claims, tiou, strict=True):
        enough = overlaps >= threshold
        claimants = _match_greedily(ranks[enough], targets[enough])
        row[list(claimants.values())] = list(claimants)

    order = np.argsort(ranked_class, kind="stable")
    edges = np.searchsorted(ranked_class[order], np.arange(len(classes) + 1))
    return {
        label: Ranking(ranked[own], claims[:, own], int(count))
        for label, own, count in zip(
            classes, np.split(order, edges)[1:-1], np.bincount(true_class), strict=True
        )
    }


def _codes(names: np.ndarray, codes: dict[str, int]) -> np.ndarray:
    return np.fromiter(map(codes.get, names, repeat(-1)), np.int64, len(names))


def _groups(video: np.ndarray, label: np.ndarray, classes: int) -> np.ndarray:
    """One number for each pair of video and class, and -1 where the truth lacks either."""
    return np.where((video < 0) | (label < 0), -1, video * classes + label)


def _overlapping_pairs(
    ranked: np.ndarray, ranked_group: np.ndarray, truth: np.ndarray, true_group: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each prediction with the true segments that it could claim: best rank first, then best overlap."""
    # Complex numbers sort by their real and then their imaginary part: here by group, then by start.
    keys = true_group + 1j * truth[:, 0]
    order = np.argsort(keys)
    reach = (ranked[:, 1] - ranked[:, 0]).clip(min=0) / least  # A longer segment cannot overlap enough.
    first = np.searchsorted(keys[order], ranked_group + 1j * (ranked[:, 0] - reach))
    stop = np.searchsorted(keys[order], ranked_group + 1j * ranked[:, 1])
    ranks, places = expand_ranges(first, stop)
    targets = order[places]

    overlaps = temporal_iou(ranked[ranks], truth[targets])
    kept = np.flatnonzero(overlaps >= least)
    kept = kept[np.lexsort((-targets[kept], -overlaps[kept], ranks[kept]))]
    return ranks[kept], targets[kept], overlaps[kept]


def _match_greedily(ranks: np.ndarray, targets: np.ndarray) -> dict[int, int]:
    """For each true segment that is found, the rank of the first prediction free to claim it."""
    claims: dict[int, int] = {}
    latest = -1
    for rank, target in zip(ranks.tolist(), targets.tolist(), strict=True):
        if rank != latest and target not in claims:
            claims[target] = latest = rank
    return claims
