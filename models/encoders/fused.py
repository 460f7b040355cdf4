"""One lean transformer for inference, which runs the weights of CLIP, SigLIP and the ViViT family."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy, deepcopy
from typing import Any, Self

import torch
from torch import Tensor, nn

from ovpipe.models.encoders.layers import Activation, Block, Linear, Norm, activate, attend_once


class Patches(nn.Module):
    """(windows, frames, 3, size, size) pixels to the first block's tokens."""

    def __init__(
        self,
        kernel: Tensor,
        bias: Tensor | None,
        positions: Tensor,
        class_token: Tensor | None = None,
        norm: Norm | None = None,
    ) -> None:
        """`kernel` is the weight of a 2D or 3D convolution whose stride is its size."""
        super().__init__()
        self.tubelet = (1, *kernel.shape[2:])[-3:]
        self.project = Linear(kernel.flatten(1), bias)
        self.positions = nn.Buffer(positions.detach().flatten(0, -2).to(kernel))
        self.class_token = None if class_token is None else nn.Buffer(class_token.detach().reshape(1, 1, -1))
        self.norm = norm or nn.Identity()

    def forward(self, pixels: Tensor) -> Tensor:
        windows, frames, channels, height, width = pixels.shape
        depth, tall, wide = self.tubelet
        grid = pixels[..., : height // tall * tall, : width // wide * wide].reshape(
            windows, frames // depth, depth, channels, height // tall, tall, width // wide, wide
        )
        # As a matrix product, the convolution runs much faster.
        tokens = self.project(grid.permute(0, 1, 4, 6, 3, 2, 5, 7).flatten(4).flatten(1, 3))
        if self.class_token is not None:
            tokens = torch.cat([self.class_token.expand(windows, 1, -1), tokens], dim=1)
        return self.norm(tokens + self.positions)


class FusedTransformer(nn.Module):
    """`embed` turns the inputs into tokens, and `readout` turns the last tokens, normalised, into rows."""

    def __init__(
        self,
        embed: nn.Module,
        blocks: Sequence[Block],
        norm: nn.Module,
        readout: Callable[[Tensor], Tensor],
        *,
        class_token_only: bool = False,
    ) -> None:
        super().__init__()
        self.embed, self.norm, self.readout = embed, norm, readout
        self.blocks: Any = nn.ModuleList(blocks[:-1] if class_token_only else blocks)
        """Those that compute every token, and so take the time."""
        self.class_block = blocks[-1] if class_token_only else None

    def forward(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.read(self.run_blocks(inputs, mask))

    def run_blocks(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        tokens = self.embed(inputs)
        residual = torch.zeros_like(tokens)
        for block in self.blocks:
            tokens, residual = block(tokens, residual, mask)
        return tokens + residual

    def read(self, tokens: Tensor) -> Tensor:
        return self.readout(self.norm(self.class_block.first_token(tokens) if self.class_block else tokens))

    @property
    def tokens(self) -> int:
        """In a window."""
        return len(self.embed.positions)  # type: ignore[arg-type]

    def with_blocks(self, blocks: Iterable[nn.Module]) -> Self:
        """A copy that shares all else."""
        other = copy(self)
        other._modules = {**self._modules, "blocks": nn.ModuleList(blocks)}
        return other

    def in_fp16(self) -> Self:
        """A copy."""
        return deepcopy(self.with_blocks(block.with_silu() for block in self.blocks)).half()

    def survey(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The rows, and (windows, channels): the variance of every linear layer's inputs over the tokens."""
        variances: list[Tensor] = []
        watched = self.with_blocks(
            block.with_linears([_Watched(layer, variances) for layer in block.linears])
            for block in self.blocks
        )
        return watched(inputs), torch.cat([torch.empty(len(inputs), 0), *variances], dim=1)

    def compile_blocks(self) -> Self:
        """A copy. The blocks share their code, so this compiles one block instead of the whole model."""
        blocks = [copy(block) for block in self.blocks]
        for block in blocks:
            block.compile(dynamic=False)
        return self.with_blocks(blocks)


class _Watched(nn.Module):
    def __init__(self, layer: Linear, variances: list[Tensor]) -> None:
        super().__init__()
        self.layer, self.variances = layer, variances

    def forward(self, tokens: Tensor) -> Tensor:
        # A few tokens are thousands of times the size of the rest. Each counts no more than a usual one.
        energy = tokens.square().sum(dim=2)
        shares = (energy.median(dim=1, keepdim=True).values / energy.clamp(min=1e-20)).clamp(1e-20, 1)
        shares = (shares / shares.sum(dim=1, keepdim=True))[:, None]
        self.variances.append((shares @ (tokens - shares @ tokens).square())[:, 0].cpu())
        return self.layer(tokens)


class ClassProjection(Linear):
    """CLIP's readout."""

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens[:, 0])


class AttentionPool(nn.Module):
    """SigLIP's readout: one learned query attends to all the tokens."""

    def __init__(
        self, latent: Tensor, norm: Norm, linears: Sequence[Linear], heads: int, activation: Activation
    ) -> None:
        super().__init__()
        self.latent, self.norm = nn.Buffer(latent.reshape(1, -1)), norm
        self.qkv, self.out, self.up, self.down = linears
        self.heads = heads
        self.activation = activation

    def forward(self, tokens: Tensor) -> Tensor:
        pooled = self.out(attend_once(tokens, self.qkv, self.heads, self.latent))
        return (pooled + self.down(activate(self.up(self.norm(pooled)), self.activation)))[:, 0]
