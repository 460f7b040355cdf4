"""Finding actions of any class. Positions count in steps, and step t spans t to t + 1."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ovpipe.models.csp.settings import Architecture
from ovpipe.models.csp.temporal import ConvolutionBlock

MASK_LAYERS = 5


class Proposals(NamedTuple):
    """One segment from each point of the pyramid."""

    logits: Tensor
    """(batch, points): the expected tIoU with a true action, as a logit."""
    bounds: Tensor
    """(batch, points, 2)"""
    centres: Tensor
    """(points,)"""
    strides: Tensor
    """(points,)"""


class MaskLocaliser(nn.Module):
    """Eq. 13: kernel-3 convolutions that narrow to one actionness logit a step."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        widths = [*np.geomspace(channels, 32, MASK_LAYERS).round().astype(int).tolist(), 1]
        layers: list[nn.Module] = []
        for wide, narrow in pairwise(widths):
            layers += [nn.Conv1d(wide, narrow, 3, padding=1), nn.ReLU()]
        self.layers = nn.Sequential(*layers[:-1])

    def forward(self, steps: Tensor) -> tuple[Tensor, None]:
        return self.layers(steps.mT)[:, 0].float(), None


class PyramidLocaliser(nn.Module):
    """Halves the rate at each level, passes context back down, and regresses boundaries from every point."""

    def __init__(self, settings: Architecture, width: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(ConvolutionBlock(width, settings.dropout) for _ in range(settings.levels))
        self.up = nn.ModuleList(ConvolutionBlock(width, settings.dropout) for _ in range(settings.levels - 1))
        self.shared = ConvolutionBlock(width, settings.dropout)
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, 3)
        self.mask = nn.Linear(width, 1)
        with torch.no_grad():  # Start unsure, with segments about three strides long.
            self.head.weight.mul_(0.1)
            self.head.bias.copy_(torch.tensor([-2.0, 0.5, 0.5]))

    def forward(self, steps: Tensor) -> tuple[Tensor, Proposals]:
        levels = [self.down[0](steps)]
        for block in self.down[1:]:
            levels.append(block(levels[-1].unflatten(1, (-1, 2)).amax(2)))
        for depth in reversed(range(len(self.up))):
            levels[depth] = self.up[depth](levels[depth] + levels[depth + 1].repeat_interleave(2, dim=1))
        outputs = self.head(self.norm(torch.cat([self.shared(level) for level in levels], dim=1))).float()

        grids = [torch.arange(level.shape[1], device=steps.device) + 0.5 for level in levels]
        strides = torch.cat([torch.full_like(grid, 2**depth) for depth, grid in enumerate(grids)])
        centres = torch.cat(grids) * strides
        before, after = (outputs[..., 1:].exp() * strides[:, None]).unbind(-1)
        bounds = torch.stack([centres - before, centres + after], dim=-1)
        return self.mask(levels[0])[..., 0].float(), Proposals(outputs[..., 0], bounds, centres, strides)
