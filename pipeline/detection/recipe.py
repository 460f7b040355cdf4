"""Every setting of the detector. docs/training.md lists them."""

from dataclasses import dataclass, field, replace

from ovpipe.errors import InputError
from ovpipe.models.csp.settings import Architecture, Classifier, Losses
from ovpipe.pipeline.text.embedding import PROMPTS
from ovpipe.pipeline.training.recipes import Schedule, require_positive


@dataclass(frozen=True)
class Concepts:
    sources: tuple[str, ...] = ("default",)
    count: int = 0
    """Zero keeps them all."""
    prompts: tuple[str, ...] = PROMPTS
    """For concepts and class names alike."""

    def __post_init__(self) -> None:
        if not self.prompts or not all("{}" in prompt for prompt in self.prompts):
            raise InputError("Each of concepts.prompts needs a {} where the name goes.")


@dataclass(frozen=True)
class Windows:
    rescale: bool = True
    """Squeeze each whole video into one window, instead of cutting windows at a fixed rate."""
    length: int = 0
    """In steps. Zero is the paper's choice: 128 for ActivityNet, and otherwise 256."""
    stretch: float = 0.0
    """Training plays each window up to e^stretch times faster or slower."""
    joining: float = 0.0
    """The share of short training videos that are joined to two others, to teach mixed footage."""
    blending: float = 0.0
    """With few classes, windows fade up to this far into other videos: new footage will look less typical."""
    speeds: tuple[float, ...] = (1.0,)
    """Detection pools the proposals of the video played at each of these speeds."""

    def __post_init__(self) -> None:
        if not self.speeds or min(self.speeds) < 0.1:
            raise InputError("windows.speeds needs at least one speed, and none below 0.1.")


@dataclass(frozen=True)
class Decoding:
    thresholds: tuple[float, ...] = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
    """Where the mask localiser's actionness is cut."""
    nms_sigma: float = 0.5
    voting_tiou: float = 1.0
    """Proposals that overlap this much vote on each other's boundaries."""
    recurrence: float = 0.0
    """How much a class-blind proposal gains by resembling its video's best ones."""
    contrast: float = 0.0
    """How much a class-blind proposal gains by standing above its flanks."""
    labels_per_segment: int = 5

    def __post_init__(self) -> None:
        require_positive(self, "nms_sigma", "voting_tiou", "labels_per_segment")


@dataclass(frozen=True)
class CspRecipe:
    epochs: float = 0.0
    """Training takes this many passes over the videos, or `schedule.steps` steps, whichever is more."""
    forgetting: float = 0.0
    """The share of training queries that are asked by name alone, to teach new names."""
    concepts: Concepts = field(default_factory=Concepts)
    windows: Windows = field(default_factory=Windows)
    model: Architecture = field(default_factory=Architecture)
    losses: Losses = field(default_factory=Losses)
    classifier: Classifier = field(default_factory=Classifier)
    decoding: Decoding = field(default_factory=Decoding)
    schedule: Schedule = field(default_factory=Schedule)

    @property
    def length_unit(self) -> int:
        """A window's length is a multiple of this, so that the pyramid can halve it at each level."""
        return max(4, 2 ** (self.model.levels - 1)) if self.model.localiser == "pyramid" else 4

    def __post_init__(self) -> None:
        if (length := self.windows.length or 128) % self.length_unit:
            raise InputError(f"windows.length must be a multiple of {self.length_unit}, not {length}.")
        if self.losses.contrastive == "cross-entropy" and self.model.projection == "none":
            raise InputError("losses.contrastive = cross-entropy needs a concept projection.")


def architecture_for(recipe: CspRecipe, new_names: str | None) -> Architecture:
    """The class-blind members are built only where they will answer new names."""
    return recipe.model if new_names == "class-blind" else replace(recipe.model, blind_members=0)


def class_blind_part(recipe: CspRecipe) -> CspRecipe:
    """The recipe that trains only the class-blind members."""
    model = recipe.model
    if not model.takes_queries:
        return recipe
    return replace(recipe, model=replace(model, members=model.blind_members, blind_members=0, query_width=0))
