"""The whole network: temporal encoder, concept projection, localiser."""

from dataclasses import replace
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from ovpipe.models.csp.localisers import MaskLocaliser, Proposals, PyramidLocaliser
from ovpipe.models.csp.projection import ConceptInteraction, project
from ovpipe.models.csp.queries import Conditioning, Queries, Vote, answer
from ovpipe.models.csp.settings import Architecture
from ovpipe.models.csp.temporal import TemporalEncoder

VOTE_SHARE = 0.75


class Output(NamedTuple):
    concept_features: Tensor
    """(batch, steps, concepts), or the video features when there is no projection."""
    mask_logits: Tensor
    """(batch, steps), or (batch * queries, steps). The proposals are ordered likewise."""
    proposals: Proposals | None
    vote_logits: Tensor | None = None
    """A second opinion on `mask_logits`."""

    def mask(self) -> Tensor:
        """The chance that each step lies in an action: a geometric mean, if there are two opinions."""
        chances = self.mask_logits.sigmoid()
        if self.vote_logits is None:
            return chances
        return chances ** (1 - VOTE_SHARE) * self.vote_logits.sigmoid() ** VOTE_SHARE


class Csp(nn.Module):
    """As in the paper it finds actions of any class, which CLIP then names. Given queries, it finds each."""

    concepts: Tensor

    def __init__(self, settings: Architecture, concepts: Tensor, classes: int = 0) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("concepts", F.normalize(concepts, dim=-1))  # Eq. 2 and 3
        self.encoder = TemporalEncoder(settings, concepts.shape[1])
        width = self.encoder.width
        self.channels = width if settings.projection == "none" else len(concepts)
        interacts, pyramid = settings.projection == "interaction", settings.localiser == "pyramid"
        self.interaction = ConceptInteraction(width, settings.heads) if interacts else None
        self.narrow = nn.Linear(self.channels, width) if pyramid and settings.projection != "none" else None
        self.conditioning = (
            Conditioning(width, settings.query_width, classes) if settings.takes_queries else None
        )
        self.vote = Vote() if settings.takes_queries and settings.vote else None
        self.localiser = (
            PyramidLocaliser(settings, settings.query_width or width)
            if pyramid
            else MaskLocaliser(self.channels)
        )
        alone = replace(settings, members=1, blind_members=0)
        others = [alone] * (settings.members - 1) + [replace(alone, query_width=0)] * settings.blind_members
        self.partners = nn.ModuleList(Csp(each, concepts, classes) for each in others)

    def members(self) -> list["Csp"]:
        """This network and its partners. `forward` runs this one alone."""
        return [module for module in self.modules() if isinstance(module, Csp)]

    def forward(
        self,
        frames: Tensor,
        valid: Tensor,
        video_mean: Tensor,
        queries: Queries | None = None,
        placed: int | None = None,
    ) -> Output:
        """Unit-length frames (batch, steps, D), which steps are not padding, and each video's mean frame.

        Every query gets a mask, which says whether it is present. The first `placed` also get proposals,
        which say where it is if it is present.
        """
        video = self.encoder(frames, valid, video_mean)
        features = self.concept_features(video, valid) * valid[..., None]
        steps = features
        if self.narrow is not None:  # Scaled, or thousands of correlated channels would swamp the rest.
            steps = video + self.narrow(features) / self.channels**0.5
        if self.conditioning is None or queries is None:
            return Output(features, *self.localiser(steps))
        answers = answer(frames, queries)
        steps, masks = self.conditioning(steps, answers, valid, queries)
        _, proposals = self.localiser(steps[:, :placed].flatten(0, 1))
        votes = None if self.vote is None else self.vote(answers, valid, queries).flatten(0, 1)
        return Output(features, masks.flatten(0, 1), proposals, votes)

    def concept_features(self, video: Tensor, valid: Tensor) -> Tensor:
        if self.settings.projection == "none":
            return video
        # CLIP's texts share most of their direction. What tells them apart is the rest.
        distinct = F.normalize(self.concepts - self.concepts.mean(dim=0), dim=-1)
        concepts = self.encoder.embed(distinct * distinct.shape[1] ** 0.5)
        if self.interaction is not None:
            concepts = self.interaction(concepts, video, valid)
        return project(video, concepts)
