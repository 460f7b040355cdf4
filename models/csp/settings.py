"""The settings of the network and of its losses. The defaults follow the paper."""

from dataclasses import dataclass
from typing import Literal

from ovpipe.errors import InputError


@dataclass(frozen=True)
class Architecture:
    members: int = 1
    """This many networks train side by side from different starts, and average their outputs."""
    width: int = 0
    """Zero keeps the features as wide as CLIP made them."""
    centre: bool = False
    """Subtract the video's mean feature, which mostly describes the scene."""
    neighbours: int = 0
    """Tell each step how like it this many steps on either side are."""
    convolutions: int = 0
    """Convolutions before the transformer. Without them, it gets sinusoidal positions."""
    transformer_layers: int = 2
    heads: int = 8
    projection: Literal["interaction", "dot", "none"] = "interaction"
    localiser: Literal["mask", "pyramid"] = "mask"
    """`mask` thresholds the actionness. `pyramid` also regresses boundaries, at `levels` scales."""
    levels: int = 5
    query_width: int = 0
    """Above zero, the pyramid runs once for each query, at this width. Zero leaves it blind to the class."""
    vote: bool = False
    """Give each query a second mask, from a linear vote of its probes."""
    blind_members: int = 0
    """Class-blind networks that train beside those that take queries."""
    dropout: float = 0.1
    input_dropout: float = 0.0

    @property
    def takes_queries(self) -> bool:
        return self.query_width > 0 and self.localiser == "pyramid"

    def __post_init__(self) -> None:
        if self.heads < 1 or self.width % self.heads:
            raise InputError(f"model.heads must divide model.width {self.width}, and {self.heads} does not.")
        if min(self.levels, self.members) < 1:
            raise InputError("model.levels and model.members must be 1 or more.")
        if max(self.dropout, self.input_dropout) >= 1:
            raise InputError("model.dropout and model.input_dropout must be below 1.")


@dataclass(frozen=True)
class Losses:
    contrastive: Literal["mutual", "mutual-squared", "cross-entropy", "infonce", "none"] = "mutual"
    contrastive_weight: float = 1.0
    mask_weight: float = 1.0
    presence_weight: float = 1.0
    """Takes the place of `mask_weight` for the mask of each query."""
    class_weight: float = 1.0
    class_scale: float = 1.0
    """Turns cosines into logits in the class loss. At CLIP's 100, the loss cuts the mask into spikes."""


@dataclass(frozen=True)
class Classifier:
    scale: float = 100.0
    """Turns cosines into logits. CLIP's own is 100."""
    centre: bool = False
    """Subtract the training videos' mean frame, so that no label wins by resembling every video."""
    centre_names: bool = False
    """Subtract the mean of the training classes' names, so that only what sets a label apart counts."""
    pooling: Literal["mask", "mean"] = "mask"
    video_prior: float = 0.0
    """The weight of the whole video's opinion in a segment's label, where videos hold one class each."""

    def __post_init__(self) -> None:
        if self.video_prior > 1:
            raise InputError(f"classifier.video_prior lies between 0 and 1, not {self.video_prior}.")
