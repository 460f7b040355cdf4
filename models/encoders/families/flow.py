"""Optical flow, for counting. There are no weights.

A row is three maps of the picture: how many pixels each cell moves right and down by the next frame, less the
camera's motion, and its brightness from 0 to 1.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Self

from ovpipe.models.encoders.source import Source
from ovpipe.models.encoders.spec import EncoderSpec, Framing

if TYPE_CHECKING:
    from torch import Tensor, nn

SIZE, CELLS = 160, 20
LUMA = (0.299, 0.587, 0.114)


class Flow(EncoderSpec):
    PRESETS: ClassVar = {"flow": "flow"}

    @classmethod
    def describe(cls, source: Source, grid: int | None) -> Self | None:
        if source.name not in cls.PRESETS:
            return None
        return cls(
            source=source,
            weights_file="",
            architecture={"method": "Lucas-Kanade"},
            framing=Framing(
                size=SIZE,
                shortest_edge=None,
                interpolation="area",
                margin="round",
                mean=(0, 0, 0),
                std=tuple(1 / (255 * share) for share in LUMA),  # So that the colours add up to a grey level.
            ),
            row_shape=(3 * CELLS * CELLS,),
            fps=30.0,
            lookahead=1,
        )

    @property
    def weights(self) -> str:
        return "none"

    def load(self) -> nn.Module:
        from torch import nn

        return nn.Identity()

    def encode(self, model: nn.Module, pixels: Tensor) -> Tensor:
        from ovpipe.models.encoders.optical_flow import flow_and_brightness

        return flow_and_brightness(pixels.sum(dim=2)).flatten(1)


FAMILY = Flow
