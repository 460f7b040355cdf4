"""From frame features to video features (Eq. 1). Tensors are (batch, steps, channels)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ovpipe.errors import InputError
from ovpipe.models.csp.settings import Architecture


class ConvolutionBlock(nn.Module):
    """A residual kernel-3 convolution, as one matrix product that leaves the channels last."""

    def __init__(self, width: int, dropout: float, dilation: int = 1) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Linear(3 * width, width)
        self.dropout = nn.Dropout(dropout)
        self.dilation = dilation

    def forward(self, steps: Tensor) -> Tensor:
        here, gap = self.norm(steps), self.dilation
        padded = F.pad(here, (0, 0, gap, gap))
        taps = torch.cat([padded[:, : -2 * gap], here, padded[:, 2 * gap :]], dim=-1)
        return steps + self.dropout(F.gelu(self.mix(taps)))


class TemporalEncoder(nn.Module):
    def __init__(self, settings: Architecture, dimensions: int) -> None:
        super().__init__()
        self.settings = settings
        self.width = width = settings.width or dimensions
        if width % settings.heads:
            raise InputError(
                f"model.heads must divide the features' width {width}. {settings.heads} does not."
            )
        self.embed = nn.Linear(dimensions, width, bias=False) if settings.width else nn.Identity()
        self.embed_likeness = nn.Linear(2 * settings.neighbours + 2, width) if settings.neighbours else None
        self.convolutions = nn.Sequential(
            *(ConvolutionBlock(width, settings.dropout, 2**depth) for depth in range(settings.convolutions))
        )
        self.transformer = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, settings.heads, 2 * width, 0.0, batch_first=True, norm_first=True
            )
            for _ in range(settings.transformer_layers)
        )

    def forward(self, frames: Tensor, valid: Tensor, video_mean: Tensor) -> Tensor:
        settings = self.settings
        centred = (frames - video_mean[:, None]).mul_(valid[..., None])
        share = settings.input_dropout if self.training else 0.0
        inputs, kept = drop_out(centred if settings.centre else frames, share)
        steps = self.embed(inputs) * (frames.shape[-1] ** 0.5 / kept)  # Scaled here, where they are narrow.
        if self.embed_likeness is not None:
            steps = steps + self.embed_likeness(describe_likeness(centred, valid, settings.neighbours))
        steps = self.convolutions(steps * valid[..., None])
        positions = 0.0 if settings.convolutions else sinusoids(steps.shape[1], self.width, steps.device)
        steps = steps + positions
        for layer in self.transformer:
            steps = layer(steps, src_key_padding_mask=~valid)
        return steps - positions  # Positions steer the attention, but are no part of the features.


def drop_out(values: Tensor, share: float) -> tuple[Tensor, float]:
    """The values with some set to zero, and the share that is kept.

    Each random number gives eight draws. torch's dropout, which takes one, is a sixth of a step on a CPU.
    """
    dropped = min(255, round(256 * share))
    if not dropped:
        return values, 1.0
    numbers = values.new_empty(-(-values.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
    draws = numbers.view(torch.uint8)[: values.numel()].view(values.shape)
    return draws.to(values.dtype).ge_(dropped).mul_(values), 1 - dropped / 256


def describe_likeness(centred: Tensor, valid: Tensor, reach: int) -> Tensor:
    """Each step's cosine with its neighbours, and its distance from the video's mean.

    These show cuts and change without showing content, so they carry over to unseen actions.
    """
    distance = centred.norm(dim=-1, keepdim=True)
    cosines = F.pad(centred @ centred.mT / (distance * distance.mT).clamp(min=1e-12), (reach, reach))
    band = cosines.unfold(2, 2 * reach + 1, 1).diagonal(dim1=1, dim2=2).mT
    cues = torch.cat([band[..., :reach], band[..., reach + 1 :], distance], dim=-1)
    return torch.cat([3 * cues, valid[..., None]], dim=-1)  # Three brings their spread near one.


def sinusoids(steps: int, width: int, device: torch.device) -> Tensor:
    frequencies = 10_000 ** -(torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(steps, device=device)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]
