"""Find the windows whose rows a coarse route may get wrong. Each test looks at the window alone."""

import torch
from torch import Tensor

from ovpipe.models.encoders.fused import FusedTransformer

NUDGE = 0.1
MOST_SWAY, AT_TOKENS = 0.008, 197
"""Chosen on CLIP ViT-B/16. Fewer tokens cancel fewer errors."""
FAINT_BELOW_LEVELS = 16  # The deviation of a frame's liveliest colour.


def rows_and_sways(model: FusedTransformer, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """For a model with a class token: the rows, and whether each turns far when the patches are nudged.

    Rounding disturbs each patch by a few percent. Most rows draw on many patches, whose errors cancel.
    A row that hangs on a few, as when the model reads a caption or a logo, takes their errors whole.
    """
    tokens = model.run_blocks(inputs)
    nudged = tokens.lerp(tokens.mean(dim=1, keepdim=True), NUDGE)
    nudged[:, 0] = tokens[:, 0]
    rows, swayed = model.read(torch.cat([tokens, nudged])).chunk(2)
    return rows, 1 - torch.cosine_similarity(rows, swayed) > MOST_SWAY * (model.tokens / AT_TOKENS) ** 0.25


def are_faint(pixels: Tensor) -> Tensor:
    """Of (windows, frames, 3, size, size) bytes. Pixels that are alike share one rounding error."""
    return pixels[..., ::4, ::4].float().std(dim=(1, 3, 4)).amax(dim=1) < FAINT_BELOW_LEVELS
