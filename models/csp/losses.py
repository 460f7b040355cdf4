"""The losses of CSP, and of its boundary regression."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ovpipe.models.csp.localisers import Proposals
from ovpipe.models.csp.network import Csp
from ovpipe.models.csp.queries import Queries
from ovpipe.models.csp.settings import Classifier, Losses

CONTRASTIVE_TEMPERATURE = 0.1
QUERIES_A_PLACED = 4
"""The first quarter of a window's queries are placed. The others cost little, and train only the mask."""
CENTRE_STRIDES = 1.5
"""A point answers for an action whose centre is this near."""
LENGTH_STRIDES = (2, 8)
"""A level answers for actions of this length. The first and the last take whatever lies beyond."""


class Batch(NamedTuple):
    frames: Tensor
    """(batch, steps, D), of unit length."""
    valid: Tensor
    """(batch, steps): false for padding."""
    video_mean: Tensor
    """(batch, D)"""
    bounds: Tensor
    """(batch, slots, 2): the actions, in steps."""
    labels: Tensor
    """(batch, slots): each action's class, and -1 in an empty slot."""
    asked: Tensor = torch.empty(0)
    """(batch, queries): the class of each query. This and the rest are empty for a class-blind localiser."""
    directions: Tensor = torch.empty(0)
    offsets: Tensor = torch.empty(0)
    traits: Tensor = torch.empty(0)
    classes: Tensor = torch.empty(0)

    @property
    def queries(self) -> Queries:
        return Queries(self.directions, self.offsets, self.traits, self.classes)


def csp_losses(
    model: Csp, batch: Batch, *, texts: Tensor, losses: Losses, classifier: Classifier
) -> dict[str, Tensor]:
    """The mean over the members. `texts` holds the unit-length embedding of each seen class."""
    each = [_member_losses(member, batch, texts, losses, classifier) for member in model.members()]
    names = dict.fromkeys(name for found in each for name in found)
    return {name: torch.stack([found[name] for found in each if name in found]).mean() for name in names}


def _member_losses(
    model: Csp, batch: Batch, texts: Tensor, losses: Losses, classifier: Classifier
) -> dict[str, Tensor]:
    frames, filled = batch.frames.float(), batch.labels >= 0
    queries = batch.queries if model.settings.takes_queries else None
    placed = math.ceil(batch.asked.shape[1] / QUERIES_A_PLACED) if queries else 1
    output = model(frames, batch.valid, batch.video_mean, queries, placed)
    covers = cover_steps(batch.bounds, frames.shape[1]) & filled[..., None] & batch.valid[:, None]
    segments = pool(output.concept_features, covers.float()).float()

    with torch.autocast(frames.device.type, enabled=False):
        actions = filled.nonzero(as_tuple=True)
        labels = batch.labels[actions]
        # (batch, queries, slots): the actions that each row of the output should find.
        wanted = batch.labels[:, None] == batch.asked[..., None] if queries else filled[:, None]
        truth = (wanted.float() @ covers.float()).clamp(max=1)
        name, weight = ("presence", losses.presence_weight) if queries else ("mask", losses.mask_weight)
        found = {name: weight * _mask_loss(output.mask_logits, truth, batch.valid)}
        if output.vote_logits is not None:
            found["vote"] = _mask_loss(output.vote_logits, truth, batch.valid)
        # Only a class-blind mask can learn from Eq. 17.
        if losses.class_weight and classifier.pooling == "mask" and not queries:
            chances = (losses.class_scale * frames[..., : texts.shape[1]] @ texts.T).softmax(dim=-1)  # Eq. 15
            pooled = pool(chances, covers * output.mask_logits.sigmoid()[:, None])[actions]  # Eq. 16
            found["class"] = losses.class_weight * F.nll_loss((pooled + 1e-12).log(), labels)
        if losses.contrastive != "none":
            loss = _contrastive(losses.contrastive, segments[actions], labels, texts, model.concepts)
            found["contrastive"] = losses.contrastive_weight * loss
        if output.proposals is not None:
            bounds = batch.bounds.repeat_interleave(placed, dim=0)
            found |= boundary_losses(output.proposals, bounds, wanted[:, :placed].flatten(0, 1))
    return found


def cover_steps(bounds: Tensor, steps: int) -> Tensor:
    """(..., steps): those whose middle is in the segment, and always the one under the segment's own."""
    index = torch.arange(steps, device=bounds.device)
    inside = (bounds[..., :1] <= index + 0.5) & (index + 0.5 < bounds[..., 1:])
    return inside | (index == bounds.mean(dim=-1, keepdim=True).floor().clamp(0, steps - 1))


def pool(values: Tensor, weights: Tensor) -> Tensor:
    """Eq. 8 and 16: weighted means of (batch, steps, channels), one for each row of (batch, slots, steps)."""
    return (weights / weights.sum(dim=-1, keepdim=True).clamp(min=1e-12)) @ values


def mutual_contrastive(segments: Tensor, label_texts: Tensor, *, squared: bool = False) -> Tensor:
    """Eq. 10 to 12: segments should be as alike as their labels are. Zero for a single segment."""
    found, wanted = ((1 + _cosines(vectors, vectors)) / 2 for vectors in (segments, label_texts))
    if squared:
        errors = (found - wanted).square()
    else:
        errors = F.binary_cross_entropy_with_logits(found.logit(eps=1e-6), wanted, reduction="none")
    return _mean_where(errors, _off_diagonal(segments))


def info_nce(segments: Tensor, labels: Tensor) -> Tensor:
    """Each segment should pick out the others of its class."""
    others = _off_diagonal(segments)
    logits = (_cosines(segments, segments) / CONTRASTIVE_TEMPERATURE).masked_fill(~others, -1e4)
    return _mean_where(-logits.log_softmax(dim=1), others & (labels[:, None] == labels))


def label_alignment(segments: Tensor, labels: Tensor, texts: Tensor, concepts: Tensor) -> Tensor:
    """Each segment should pick out its label, which is projected onto the concepts to be comparable."""
    concepts = concepts[:, : texts.shape[1]]
    mean = concepts.mean(dim=0)
    logits = _cosines(segments, _cosines(texts - mean, concepts - mean)) / CONTRASTIVE_TEMPERATURE
    return F.cross_entropy(logits, labels)


def boundary_losses(proposals: Proposals, bounds: Tensor, filled: Tensor) -> dict[str, Tensor]:
    """Distance-IoU for the boundaries, and a focal loss that teaches each proposal its own tIoU.

    A row with no action costs nothing, since proposals take it for granted that there is one.
    """
    targets, answers = assign_actions(proposals, bounds, filled)
    lower, upper = torch.minimum(proposals.bounds, targets), torch.maximum(proposals.bounds, targets)
    hull = upper[..., 1] - lower[..., 0]
    overlap = (lower[..., 1] - upper[..., 0]).clamp(min=0) / hull
    offset = (proposals.bounds - targets).mean(dim=-1) / hull

    quality = overlap.detach() * answers
    errors = F.binary_cross_entropy_with_logits(proposals.logits, quality, reduction="none")
    focal = errors * (proposals.logits.sigmoid() - quality).square() * filled.any(dim=1, keepdim=True)
    return {
        "boundaries": _mean_where(1 - overlap + offset.square(), answers),
        "quality": focal.sum() / answers.sum().clamp(min=1),
    }


def assign_actions(proposals: Proposals, bounds: Tensor, filled: Tensor) -> tuple[Tensor, Tensor]:
    """For each point, the shortest action that it answers for, and whether there is one."""
    centre, stride = proposals.centres[:, None], proposals.strides[:, None]
    start, end = bounds[:, None].unbind(-1)
    length, distance = end - start, (centre - (start + end) / 2).abs()
    near = distance <= torch.minimum(length.clamp(min=1) / 2, CENTRE_STRIDES * stride)
    long_enough = (length >= LENGTH_STRIDES[0] * stride) | (stride == 1)
    short_enough = (length < LENGTH_STRIDES[1] * stride) | (stride == stride.max())
    shortest, slot = length.where(filled[:, None] & near & long_enough & short_enough, torch.inf).min(dim=-1)
    return bounds.gather(1, slot[..., None].expand(-1, -1, 2)), shortest.isfinite()


def _mask_loss(logits: Tensor, truth: Tensor, valid: Tensor) -> Tensor:
    """Eq. 14, for a truth of (batch, queries, steps)."""
    errors = F.binary_cross_entropy_with_logits(logits.view_as(truth), truth, reduction="none")
    return _mean_where(errors, valid[:, None].expand_as(truth))


def _contrastive(kind: str, segments: Tensor, labels: Tensor, texts: Tensor, concepts: Tensor) -> Tensor:
    if kind == "infonce":
        return info_nce(segments, labels)
    if kind == "cross-entropy":
        return label_alignment(segments, labels, texts, concepts)
    return mutual_contrastive(segments, texts[labels], squared=kind == "mutual-squared")  # Eq. 9


def _cosines(first: Tensor, second: Tensor) -> Tensor:
    return F.normalize(first, dim=-1) @ F.normalize(second, dim=-1).T


def _off_diagonal(vectors: Tensor) -> Tensor:
    return ~torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)


def _mean_where(values: Tensor, chosen: Tensor) -> Tensor:
    return (values * chosen).sum() / chosen.sum().clamp(min=1)
