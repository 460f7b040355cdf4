"""Conditioning the localiser on a query, so that each query gets segments of its own.

The network never sees a query's text. It sees how each step answers to the query's probes, which are
directions in the feature space. What it learns from those curves holds for any action.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

PROBES, TRAITS = 7, 7
"""Of each query. `pipeline.detection.probes` says what they are."""
VOTE_SHARPNESS = 3


class Queries(NamedTuple):
    """Every tensor starts with the same axes: (queries,), or (batch, queries) on its way into the network."""

    directions: Tensor
    """(..., PROBES, D)"""
    offsets: Tensor
    """(..., PROBES): what the mean training step answers."""
    traits: Tensor
    """(..., TRAITS): what is known of the action without looking, such as its usual length."""
    classes: Tensor
    """(...): one plus the number of a class known from examples, and zero for any other query."""


class Conditioning(nn.Module):
    """Turns one sequence of video features into a narrower one for each query."""

    def __init__(self, video_width: int, width: int, classes: int) -> None:
        super().__init__()
        self.local = nn.Linear(PROBES + 2, width)
        self.whole = nn.Linear(2 * PROBES + TRAITS, width)
        self.video = nn.Linear(video_width, width)
        self.classes = nn.Embedding(1 + classes, 2 * width)
        nn.init.zeros_(self.classes.weight)
        self.mix = nn.Sequential(nn.GELU(), nn.Linear(width, width))
        self.mask = nn.Sequential(nn.GELU(), nn.Linear(width, 1))

    def forward(
        self, video: Tensor, answers: Tensor, valid: Tensor, queries: Queries
    ) -> tuple[Tensor, Tensor]:
        """(batch, queries, steps, width), and the logit that each step lies in each query's action."""
        inside, curves = valid[:, None, :, None], answers.asinh()
        length = inside.sum(dim=2)
        mean = (curves * inside).sum(dim=2) / length
        peak = _peak(curves, valid, 2)
        position = (inside.cumsum(dim=2) - 0.5) / length[:, :, None] * 2 - 1
        place = torch.cat([position, torch.ones_like(position)], dim=-1).expand(-1, curves.shape[1], -1, -1)

        gain, shift = self.classes(queries.classes)[:, :, None].chunk(2, dim=-1)
        steps = (
            self.local(torch.cat([2 * (curves - mean[:, :, None]), place], dim=-1))
            + self.whole(torch.cat([mean, peak, queries.traits], dim=-1))[:, :, None]
            + self.video(video)[:, None] * (1 + gain)
            + shift
        )
        steps = (steps + self.mix(steps)) * inside
        return steps, self.mask(steps)[..., 0].float()


class Vote(nn.Module):
    """A second mask, from a weighted vote of the probes. It has too few weights to learn videos by heart.

    A step's logit depends on its own vote, and on the highest votes nearby: an object that was seen clearly
    once is still there while it is hidden.
    """

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.full((2 * PROBES,), 0.2))  # For new names, and for trained classes.
        self.logit = nn.Linear(2 + TRAITS, 1)
        with torch.no_grad():
            self.logit.weight.copy_(torch.tensor([0.5, 0.5, *[0.0] * TRAITS]))
            self.logit.bias.fill_(-3)

    def forward(self, answers: Tensor, valid: Tensor, queries: Queries) -> Tensor:
        """(batch, queries, steps)"""
        weights = self.weights.view(2, -1)[(queries.classes > 0).long()]
        votes = (answers * weights[:, :, None]).sum(dim=-1, keepdim=True)
        peak = _peak(votes, valid, VOTE_SHARPNESS)[:, :, None].expand_as(votes)
        traits = queries.traits[:, :, None].expand(-1, -1, votes.shape[2], -1)
        return self.logit(torch.cat([votes, peak, traits], dim=-1))[..., 0].float()


def answer(frames: Tensor, queries: Queries) -> Tensor:
    """(batch, queries, steps, PROBES)"""
    with torch.autocast(frames.device.type, enabled=False):  # The offsets cancel most of each product.
        return torch.einsum("btd,bqkd->bqtk", frames, queries.directions) - queries.offsets[:, :, None]


def _peak(curves: Tensor, valid: Tensor, sharpness: float) -> Tensor:
    """A soft maximum over the steps of (batch, queries, steps, curves)."""
    inside = valid[:, None, :, None]
    total = (sharpness * curves).masked_fill(~inside, -torch.inf).logsumexp(dim=2)
    return (total - inside.sum(dim=2).log()) / sharpness
