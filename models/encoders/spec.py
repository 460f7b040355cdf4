"""What an encoder takes and gives, known before its weights are loaded."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from ovpipe.models.encoders.source import Source

if TYPE_CHECKING:
    from torch import Tensor, nn

    from ovpipe.models.encoders.fused import FusedTransformer

WHOLE_SUFFIX, FP8_SUFFIX = "+whole", "+fp8"
VIEWS: dict[str, dict[str, Any]] = {
    WHOLE_SUFFIX: {"shortest_edge": None},
    "+start": {"margin": "start"},
    "+end": {"margin": "end"},
}
"""How a suffix changes the centre crop: to the whole frame, squashed, or to the square at one end of it."""


@dataclass(frozen=True, kw_only=True)
class Framing:
    """How an RGB frame becomes the encoder's square input: resize, centre crop, normalise."""

    size: int
    shortest_edge: int | None
    """None squashes the whole frame into the square."""
    interpolation: Literal["area", "grey area", "bilinear", "bicubic"]
    """The first two average the whole frame quickly, to about a level. `grey area` may drop its colour."""
    margin: Literal["round", "floor", "start", "end"]
    """How an odd margin is halved: torchvision rounds, transformers floors. Or the crop lies at one end."""
    mean: tuple[float, ...]
    """Of each channel, on a scale of 0 to 1, as is `std`."""
    std: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class EncoderSpec(ABC):
    """An encoder turns each window of frames into `window // frames_per_row` rows."""

    PRESETS: ClassVar[dict[str, str]]
    """Short names, and the Hugging Face repository of each."""

    source: Source
    weights_file: str
    architecture: dict[str, Any]
    """The settings, beside the weights, that decide the numbers."""
    framing: Framing
    row_shape: tuple[int, ...]
    fps: float
    """The default rows a second."""
    window: int = 1
    frames_per_row: int = 1
    lookahead: int = 0
    """The frames after a window that the encoder also sees."""
    view: str = ""
    """The suffix of the name that is one of `VIEWS`, if it has one."""
    fp8: bool = False
    """Whether the name is that of a feature set made in 8-bit floats. Its new rows take the usual route."""

    @property
    def name(self) -> str:
        return self.source.name + self.view + FP8_SUFFIX * self.fp8

    @property
    def family(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    @property
    def weights(self) -> str:
        """The SHA-256 of the weights file."""
        return self.source.sha256(self.weights_file)

    @classmethod
    @abstractmethod
    def describe(cls, source: Source, grid: int | None) -> Self | None:
        """Read the source's configuration. None if it is not of this family."""

    @abstractmethod
    def load(self) -> nn.Module:
        """The library's own model, in fp32 on the CPU. Every weight must come from the file."""

    @abstractmethod
    def encode(self, model: nn.Module, pixels: Tensor) -> Tensor:
        """(windows, frames, 3, size, size) normalised pixels to (rows, *row_shape)."""

    def fuse(self) -> FusedTransformer | None:
        """A faster module that maps pixels to the rows that `encode` gives, if the family has one."""
        return None
