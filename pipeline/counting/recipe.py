"""The settings of an OVRCounter run. The defaults are the paper's."""

import math
from dataclasses import dataclass, field

from ovpipe.errors import InputError
from ovpipe.models.counter.config import CounterConfig, Window
from ovpipe.models.counter.language import BERT
from ovpipe.models.counter.losses import LossConfig
from ovpipe.pipeline.counting.rhythm import LEAST_FPS
from ovpipe.pipeline.storage import FeatureSet
from ovpipe.pipeline.training.recipes import Schedule, require_positive

FEWEST_ROWS, MOST_FRAMES = 4, 4096


@dataclass(frozen=True)
class Sampling:
    """The `[sampling]` table."""

    window_seconds: float = 320 / 30
    frames_a_second: float = 30.0
    """Of the density. There is at least one frame for each row of features."""
    strides: tuple[int, ...] = (1,)
    """Taking every nth row speeds a video up, which brings slow repetitions into one window."""
    synthetic_share: float = 0.0
    """The share of training clips that are put together from pieces of a video."""
    distractor_share: float = 0.0
    """The share of described clips to which another action's movement is added, for the text to ignore."""
    shortest_period_rows: float = 3.0
    """Of synthetic repetitions."""
    fewest_described: int = 0
    """With fewer described clips, texts are not learned, and SigLIP names the bouts."""

    def __post_init__(self) -> None:
        require_positive(self, "window_seconds", "frames_a_second", "shortest_period_rows")
        if 1 not in self.strides or 0 in self.strides:
            raise InputError(f"sampling.strides must include 1 and not 0, unlike {list(self.strides)}.")
        if max(self.synthetic_share, self.distractor_share) > 1:
            raise InputError("sampling.synthetic_share and sampling.distractor_share can be at most 1.")


@dataclass(frozen=True)
class Pretraining:
    """The `[pretraining]` table, for `--pretrain`."""

    clips: int = 200
    """How many to make. Each is encoded once."""
    steps: int = 1000
    """These come before the schedule's own."""
    later_share: float = 0.25
    """Of the later batches that still go to these clips, so that a few labels do not undo the pretraining."""

    def __post_init__(self) -> None:
        require_positive(self, "clips", "steps")


@dataclass(frozen=True)
class CounterRecipe:
    model: CounterConfig = field(default_factory=CounterConfig)
    sampling: Sampling = field(default_factory=Sampling)
    pretraining: Pretraining = field(default_factory=Pretraining)
    loss: LossConfig = field(default_factory=LossConfig)
    schedule: Schedule = field(default_factory=Schedule)
    most_epochs: int = 0
    """Ends the schedule early on a small dataset. Zero sets no limit."""
    text_model: str = BERT
    """A Hugging Face repository, or a folder."""

    def window(self, features: FeatureSet) -> Window:
        settings = features.settings
        window = Window(
            rows=round(self.sampling.window_seconds * features.fps),
            frames_per_row=math.ceil(self.sampling.frames_a_second / features.fps),
            segment_rows=settings.get("window", 1) // settings.get("frames_per_row", 1),
            channels=features.row_shape[-1],
            has_rhythm=self.model.rhythm and features.fps >= LEAST_FPS,
        )
        if window.rows < FEWEST_ROWS or window.frames > MOST_FRAMES:
            raise InputError(
                f"At {features.fps:g} rows a second a window has {window.rows} rows. "
                f"It needs {FEWEST_ROWS} or more, and at most {MOST_FRAMES} frames, not {window.frames}: "
                "change sampling.window_seconds, or extract features at another --fps."
            )
        return window
