"""The identity of a kind of features."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import msgspec
import numpy as np

from ovpipe.errors import InputError
from ovpipe.models.encoders import EncoderSpec

MAX_FPS = 1000
# The meaning of "the frame at a time" and of "its pixels". Raise it with any change that moves the numbers.
PIXELS_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class FeatureSet:
    """Everything that changes the numbers. Rows of unequal feature sets never mix."""

    encoder: str = field(compare=False)
    """A name for the weights. The same weights under another name are the same feature set."""
    weights: str
    fps: float
    """Rows a second."""
    row_shape: tuple[int, ...]
    family: str = "imported"
    settings: dict[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not 0 < self.fps <= MAX_FPS:
            raise InputError(f"The rate must be above 0 and at most {MAX_FPS} rows a second, not {self.fps}.")

    @classmethod
    def of(cls, spec: EncoderSpec, fps: float | None = None) -> Self:
        settings = {
            "architecture": spec.architecture,
            "framing": asdict(spec.framing),
            "window": spec.window,
            "frames_per_row": spec.frames_per_row,
            "pixels": PIXELS_VERSION,
            # Every device and fast path is held to a cosine of 0.999 with fp32, so they share a class.
            "precision": "fp8" if spec.fp8 else "reference",
        }
        return cls(
            encoder=spec.name,
            weights=spec.weights,
            fps=spec.fps if fps is None else float(fps),
            row_shape=spec.row_shape,
            family=spec.family,
            settings=json.loads(json.dumps(settings)),
        )

    @property
    def name(self) -> str:
        identity = json.dumps([self.weights, float(self.fps), self.row_shape, self.settings], sort_keys=True)
        return f"{self.family}-{self.fps:g}fps-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"

    @property
    def row_bytes(self) -> int:
        return 2 * math.prod(self.row_shape)

    @property
    def grid(self) -> int | None:
        """The tokens along a side, unless a row is one vector."""
        return self.row_shape[0] if len(self.row_shape) > 1 else None

    @property
    def may_be_clip(self) -> bool:
        """Of imported features, only loading their encoder tells."""
        return self.family in ("clip", "imported") and len(self.row_shape) == 1

    def times(self, rows: int) -> np.ndarray:
        """Those of a video's rows, unless it was imported with its own."""
        return self.settings.get("offset", 0.0) + np.arange(rows) / self.fps

    def __str__(self) -> str:
        return f"encoder {self.encoder}, fps {self.fps:g} ({self.name})"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Self:
        return msgspec.convert(value, cls)
