"""One lean vision transformer for inference, built from the weights of a library's own model."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from ovpipe.models.encoders.fp8 import Fp8Linear

Activation = Literal["gelu", "gelu_tanh", "quick_gelu"]
QUICK_GELU_SLOPE = 1.702


def linear(weight: Tensor, bias: Tensor | None) -> nn.Linear:
    """A layer that shares the given tensors."""
    layer = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    layer.weight = nn.Parameter(weight, requires_grad=False)
    layer.bias = nn.Parameter(weight.new_zeros(len(weight)) if bias is None else bias, requires_grad=False)
    return layer


def layer_norm(norm: nn.Module) -> nn.Module:
    """A copy as torch's own class, because libraries' subclasses add casts."""
    if not isinstance(norm, nn.LayerNorm):
        return nn.Identity()
    copy = nn.LayerNorm(norm.normalized_shape[0], norm.eps)
    copy.weight, copy.bias = deepcopy(norm.weight), deepcopy(norm.bias)
    return copy


class Block(nn.Module):
    """A pre-norm block. It hands on its last residual unadded, for a compiler to fuse with a norm."""

    def __init__(
        self, norms: Sequence[nn.Module], linears: Sequence[nn.Linear], heads: int, activation: Activation
    ) -> None:
        super().__init__()
        weights: list[tuple[Tensor, Tensor]] = [(layer.weight, layer.bias) for layer in linears]
        qkv, out, up, down = weights
        if activation == "quick_gelu":  # x sigmoid(ax) = silu(ax) / a, and SiLU is a single kernel.
            up, down = (
                (up[0] * QUICK_GELU_SLOPE, up[1] * QUICK_GELU_SLOPE),
                (down[0] / QUICK_GELU_SLOPE, down[1]),
            )
        self.attention_norm, self.mlp_norm = map(layer_norm, norms)
        self.qkv, self.out, self.up, self.down = (linear(*layer) for layer in (qkv, out, up, down))
        self.heads = heads
        self.activation = activation

    def forward(self, tokens: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        tokens = tokens + residual
        query, key, value = self.qkv(self._lowered(self.attention_norm(tokens))).chunk(3, dim=-1)
        return self._attend_and_mix(tokens, query, key, value)

    def first_token(self, tokens: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        """`forward` for the class token alone, which is all that a last block needs."""
        tokens = tokens + residual
        normed, width = self._lowered(self.attention_norm(tokens)), tokens.shape[-1]
        query = functional.linear(normed[:, :1], self.qkv.weight[:width], self.qkv.bias[:width])
        key, value = functional.linear(normed, self.qkv.weight[width:], self.qkv.bias[width:]).chunk(
            2, dim=-1
        )
        return self._attend_and_mix(tokens[:, :1], query, key, value)

    def _attend_and_mix(self, tokens: Tensor, *query_key_value: Tensor) -> tuple[Tensor, Tensor]:
        query, key, value = (each.unflatten(2, (self.heads, -1)).transpose(1, 2) for each in query_key_value)
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.out(attended.transpose(1, 2).flatten(2))
        hidden = self.up(self._lowered(self.mlp_norm(tokens)))
        if self.activation == "quick_gelu":
            hidden = functional.silu(hidden, inplace=True)
        else:
            hidden = functional.gelu(hidden, approximate="tanh" if self.activation == "gelu_tanh" else "none")
        return tokens, self.down(hidden)

    def _lowered(self, tokens: Tensor) -> Tensor:
        return tokens.to(self.qkv.weight.dtype)


class FusedViT(nn.Module):
    """(windows, frames, 3, size, size) pixels to `readout` of the normalised tokens."""

    def __init__(
        self,
        *,
        patches: nn.Conv2d | nn.Conv3d,
        class_token: Tensor | None,
        positions: Tensor,
        norms: tuple[nn.Module, nn.Module],
        blocks: Sequence[Block],
        readout: Callable[[Tensor], Tensor],
        class_token_only: bool,
    ) -> None:
        super().__init__()
        self.tubelet = (1, *patches.kernel_size)[-3:]
        self.embed = linear(patches.weight.flatten(1), patches.bias)
        self.positions = nn.Buffer(positions.flatten(0, -2).to(patches.weight))
        self.class_token = None if class_token is None else nn.Buffer(class_token.reshape(1, 1, -1))
        self.first_norm, self.last_norm = map(layer_norm, norms)
        self.blocks = nn.ModuleList(blocks)
        self.readout = readout
        self.class_token_only = class_token_only

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = self.embed(self._cut(pixels.to(self.embed.weight.dtype)))
        if self.class_token is not None:
            tokens = torch.cat([self.class_token.expand(len(tokens), 1, -1), tokens], dim=1)
        tokens = self.first_norm(tokens + self.positions)
        residual = torch.zeros_like(tokens)
        *body, last = self.blocks
        for block in body:
            tokens, residual = block(tokens, residual)
        tokens, residual = (last.first_token if self.class_token_only else last)(tokens, residual)  # type: ignore[operator]
        return self.readout(self.last_norm(tokens + residual))

    def multiply_in(self, dtype: torch.dtype) -> Self:
        """Lower the blocks' matrix products alone. bfloat16 is too coarse for pixels and residuals."""
        for layer in self.blocks.modules():
            if isinstance(layer, nn.Linear):
                layer.to(dtype)
        return self

    def quantise_mlps(self) -> Self:
        """Not the last block's, whose error nothing after it would average out."""
        for block in self.blocks[:-1]:
            block.up, block.down = Fp8Linear(block.up), Fp8Linear(block.down)  # type: ignore[arg-type]
        return self

    def compile_blocks(self) -> Self:
        """The blocks share their code, so this compiles one block instead of the whole model."""
        for block in self.blocks:
            block.compile(dynamic=False)
        return self

    def _cut(self, pixels: Tensor) -> Tensor:
        """A convolution whose stride is its kernel is a matrix product, which runs much faster."""
        windows, frames, channels, height, width = pixels.shape
        depth, tall, wide = self.tubelet
        grid = pixels.reshape(
            windows, frames // depth, depth, channels, height // tall, tall, width // wide, wide
        )
        return grid.permute(0, 1, 4, 6, 3, 2, 5, 7).reshape(windows, -1, channels * depth * tall * wide)
