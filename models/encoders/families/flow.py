"""`resnet-flow`, for counting: how the picture looks, and how each part of it moves.

A row is a 2x2 grid. Each quarter holds the channels of `resnet-smooth`, from a smaller and grey picture. Then
come three maps of its cells: the pixels that each moves right and down by the next frame, and its brightness.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Self

from ovpipe.models.encoders.families.resnet import SMOOTH, Resnet
from ovpipe.models.encoders.source import Source

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor, nn

NAME = "resnet-flow"
LOOKS_SIZE = 112  # Flow sees the small things, so the ResNet can do with half the pixels.
CELLS = 12  # Along each side of the maps.
MAP_CHANNELS = 3 * (CELLS // 2) ** 2
ROW_SHAPE = (2, 2, 384 + MAP_CHANNELS)


class Flow(Resnet):
    PRESETS: ClassVar = {NAME: Resnet.PRESETS[SMOOTH]}

    @classmethod
    def describe(cls, source: Source, grid: int | None) -> Self | None:
        looks = super().describe(replace(source, name=SMOOTH), grid) if source.name == NAME else None
        return looks and replace(
            looks,
            source=source,
            architecture={**looks.architecture, "mean": looks.framing.mean, "std": looks.framing.std},
            # Half precision holds whole grey levels exactly, which flow needs.
            framing=replace(looks.framing, interpolation="grey area", mean=(0, 0, 0), std=(1 / 255,) * 3),
            row_shape=ROW_SHAPE,
            lookahead=1,
        )

    def encode(self, model: nn.Module, pixels: Tensor) -> Tensor:
        import torch
        from torch.nn import functional

        from ovpipe.models.encoders.optical_flow import flow_and_brightness

        pairs = pixels[:, [0, -1], 0].float()
        small = functional.interpolate(pairs[:, :1], LOOKS_SIZE, mode="bilinear", antialias=True)
        mean, std = 255 * small.new_tensor([self.architecture["mean"], self.architecture["std"]])
        looks = super().encode(model, ((small - mean[:, None, None]) / std[:, None, None])[:, None])
        maps = flow_and_brightness(pairs, CELLS)
        quarters = maps.reshape(-1, 3, 2, CELLS // 2, 2, CELLS // 2).permute(0, 2, 4, 1, 3, 5)
        return torch.cat([looks, quarters.flatten(3)], dim=3)


def looks_and_maps(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The ResNet's tokens and the (rows, 3, CELLS, CELLS) maps. Rows of another shape are all looks."""
    if rows.shape[1:] not in (ROW_SHAPE, (4, ROW_SHAPE[2])):
        return rows, None
    tokens = rows.reshape(len(rows), 4, -1)
    quarters = tokens[..., -MAP_CHANNELS:].reshape(-1, 2, 2, 3, CELLS // 2, CELLS // 2)
    return tokens[..., :-MAP_CHANNELS], quarters.transpose(0, 3, 1, 4, 2, 5).reshape(-1, 3, CELLS, CELLS)


FAMILY = Flow
