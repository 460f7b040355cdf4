"""Running the network over a video of any length, in overlapping windows and at several speeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from ovpipe.models.csp.network import Csp
from ovpipe.models.csp.queries import Queries

STEPS_A_BATCH = 2**15
"""Counted once for each query."""


class Scan(NamedTuple):
    """A row for each query, or a single row from a class-blind network."""

    masks: np.ndarray
    """(queries, steps): the chance that a step is inside an action."""
    bounds: np.ndarray
    """(queries, proposals, 2), in steps. The mask localiser proposes nothing."""
    scores: np.ndarray


def scan(
    model: Csp, steps: np.ndarray, length: int, speeds: Sequence[float], queries: Queries | None = None
) -> Scan:
    """The mean of the masks and all the proposals of every speed, on which the members have agreed.

    Without queries, the class-blind members run.
    """
    video = torch.from_numpy(steps).to(model.concepts.device)
    members = [member for member in model.members() if member.settings.takes_queries == (queries is not None)]
    scans = [_agree([_scan(member, video, length, speed, queries) for member in members]) for speed in speeds]
    masks, bounds, scores = zip(*scans, strict=True)
    return Scan(np.mean(masks, axis=0), np.hstack(bounds).clip(0, len(steps)), np.hstack(scores))


def _agree(scans: Sequence[Scan]) -> Scan:
    """Members propose from the same points. Each has a say in the bounds as far as it is sure."""
    masks, bounds, scores = map(np.array, zip(*scans, strict=True))
    weights = scores[..., None] + 1e-12
    return Scan(masks.mean(axis=0), (bounds * weights).sum(axis=0) / weights.sum(axis=0), scores.mean(axis=0))


@torch.inference_mode()
def _scan(model: Csp, video: torch.Tensor, length: int, speed: float, queries: Queries | None) -> Scan:
    played, rows = max(1, round(len(video) / speed)), 1 if queries is None else len(queries.classes)
    speed, mean = len(video) / played, video.mean(dim=0)
    # Windows overlap by half, and each answers only for the steps from `low` to `high`.
    starts = np.arange(0, max(1, played - length // 2), length // 2)
    borders = np.r_[0, starts[1:] + length // 4, played]
    windows = np.column_stack([starts, borders[:-1], borders[1:]])
    masks, bounds, scores = [], [np.empty((rows, 0, 2))], [np.empty((rows, 0))]
    size = max(1, STEPS_A_BATCH // (length * rows))
    for batch in np.split(windows, range(size, len(windows), size)):
        start, low, high = batch.T[..., None]
        middles = start + np.arange(length) + 0.5
        index = torch.from_numpy(middles * speed).long().to(video.device)
        asked = queries and Queries(*(part.expand(len(batch), *part.shape) for part in queries))
        output = model(
            video[index.clamp(max=len(video) - 1)], index < len(video), mean.expand(len(batch), -1), asked
        )
        masks.append(_by_query(output.mask(), rows)[:, (low <= middles) & (middles < high)])
        if output.proposals is not None:
            points = start + output.proposals.centres.cpu().numpy()
            own = (low <= points) & (points < high)
            bounds.append((_by_query(output.proposals.bounds, rows) + start[..., None])[:, own] * speed)
            scores.append(_by_query(output.proposals.logits.sigmoid(), rows)[:, own])
    wanted = (np.arange(len(video)) + 0.5) / speed - 0.5
    resampled = np.array([np.interp(wanted, np.arange(played), mask) for mask in np.hstack(masks)])
    return Scan(resampled, np.hstack(bounds), np.hstack(scores))


def _by_query(values: torch.Tensor, queries: int) -> np.ndarray:
    """(windows * queries, ...) to (queries, windows, ...)."""
    return values.unflatten(0, (-1, queries)).transpose(0, 1).cpu().numpy()
