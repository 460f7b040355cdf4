"""The layers of a transformer, for inference only. They share the tensors that they are given."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from ovpipe.models.devices import HAS_ONEDNN, multiplies_bfloat16

Activation = Literal["gelu", "gelu_tanh", "quick_gelu", "silu"]
QUICK_GELU_SLOPE = 1.702
QUERIES_A_STEP = 256  # Their scores stay in the CPU's cache.
LOG2_E = math.log2(math.e)
SAFE_TOTALS = (2.0**-100, 2.0**100)


def multiply(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`functional.linear`. In fp32 that calls MKL, which runs at half of oneDNN's speed on AMD's CPUs."""
    plain_fp32 = rows.is_cpu and rows.dtype == torch.float32 and not torch.compiler.is_compiling()
    if HAS_ONEDNN and (plain_fp32 or weight.is_mkldnn):
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return functional.linear(rows, weight, bias)


class Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight.detach())
        self.bias = nn.Buffer(weight.new_zeros(len(weight)) if bias is None else bias.detach())

    def forward(self, tokens: Tensor) -> Tensor:
        return multiply(tokens.to(self.weight.dtype), self.weight, self.bias)

    def lowered(self, dtype: torch.dtype) -> "Linear":
        weight = self.weight.to(dtype)
        if weight.is_cpu and dtype == torch.bfloat16 and multiplies_bfloat16(weight.device):
            weight = torch.ops.mkldnn._reorder_linear_weight(weight)  # Or else every call would reorder it.
        return Linear(weight, self.bias.to(dtype))


class Norm(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor, eps: float) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = nn.Buffer(weight.detach()), nn.Buffer(bias.detach()), eps

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.layer_norm(tokens, self.weight.shape, self.weight, self.bias, self.eps)


class Block(nn.Module):
    """A pre-norm block. It hands on its last residual unadded, for a compiler to fuse with a norm."""

    def __init__(
        self, norms: Sequence[Norm], linears: Sequence[nn.Module], heads: int, activation: Activation
    ) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = norms
        self.qkv, self.out, self.up, self.down = linears
        self.heads = heads
        self.activation = activation

    def forward(self, tokens: Tensor, residual: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        tokens = tokens + residual
        return self._mix(tokens, attend(self.qkv(self.attention_norm(tokens)), self.heads, mask))

    def first_token(self, tokens: Tensor) -> Tensor:
        """`forward` for the class token alone, which is all that a last block needs."""
        attended = attend_once(self.attention_norm(tokens), self.linears[0], self.heads)
        return torch.add(*self._mix(tokens[:, :1], attended))

    def _mix(self, tokens: Tensor, attended: Tensor) -> tuple[Tensor, Tensor]:
        tokens = tokens + self.out(attended)
        return tokens, self.down(activate(self.up(self.mlp_norm(tokens)), self.activation))

    @property
    def linears(self) -> list[Linear]:
        return [self.qkv, self.out, self.up, self.down]  # type: ignore[list-item]

    def with_linears(self, linears: Sequence[nn.Module], activation: Activation | None = None) -> "Block":
        return Block((self.attention_norm, self.mlp_norm), linears, self.heads, activation or self.activation)

    def with_silu(self) -> "Block":
        """QuickGELU is x sigmoid(ax) = silu(ax) / a, and SiLU is a single kernel."""
        if self.activation != "quick_gelu":
            return self
        qkv, out, up, down = self.linears
        up = Linear(up.weight * QUICK_GELU_SLOPE, up.bias * QUICK_GELU_SLOPE)
        return self.with_linears((qkv, out, up, Linear(down.weight / QUICK_GELU_SLOPE, down.bias)), "silu")

    def lowered(self, dtype: torch.dtype) -> "Block":
        """A copy whose matrix products alone are in `dtype`. bfloat16 is too coarse for the residuals."""
        return self.with_linears([layer.lowered(dtype) for layer in self.linears])


def activate(hidden: Tensor, activation: Activation) -> Tensor:
    """May overwrite `hidden`."""
    if activation == "silu":
        return functional.silu(hidden, inplace=True)
    if activation == "quick_gelu":
        return functional.silu(hidden.mul_(QUICK_GELU_SLOPE), inplace=True).mul_(1 / QUICK_GELU_SLOPE)
    return functional.gelu(hidden, approximate="tanh" if activation == "gelu_tanh" else "none")


def attend(qkv: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    """From (batch, tokens, 3 * width) to (batch, tokens, width). `mask` says which tokens each one sees."""
    parts = qkv.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    if qkv.is_cpu and qkv.dtype == torch.bfloat16 and not torch.compiler.is_compiling():
        return _attend_on_cpu(parts, mask)
    query, key, value = parts
    return functional.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)


def _attend_on_cpu(parts: Tensor, mask: Tensor | None) -> Tensor:
    """Three times as fast as torch's kernel. bfloat16's range makes it needless to subtract each maximum."""
    _, batch, heads, tokens, width = parts.shape
    attended = parts.new_empty(batch, tokens, heads, width)
    for window, result in zip(parts.unbind(1), attended.transpose(1, 2), strict=True):
        queries, key, value = window.contiguous()
        queries *= LOG2_E / math.sqrt(width)
        for first in range(0, tokens, QUERIES_A_STEP):
            some = slice(first, first + QUERIES_A_STEP)
            query, sees = queries[:, some], None if mask is None else mask[some]
            weights = torch.bmm(query, key.mT).exp2_()
            if sees is not None:
                weights *= sees.to(weights.dtype)
            totals = weights.sum(-1, keepdim=True)
            least, most = totals.aminmax()
            if SAFE_TOTALS[0] < float(least) and float(most) < SAFE_TOTALS[1]:
                torch.div(torch.bmm(weights, value), totals, out=result[:, some])
            else:
                result[:, some] = functional.scaled_dot_product_attention(
                    query, key, value, sees, scale=1 / LOG2_E
                )
    return attended.flatten(2)


def attend_once(tokens: Tensor, qkv: Linear, heads: int, asker: Tensor | None = None) -> Tensor:
    """(batch, 1, width): the attention of `asker`, or else of the first token.

    With one query it is cheaper to apply the key weights to it, and the value weights to the result, than to
    apply both to every token. A key's bias adds the same to each score, so it drops out.
    """
    query_weight, key_weight, value_weight = qkv.weight.chunk(3)
    query_bias, _, value_bias = qkv.bias.chunk(3)
    tokens = tokens.to(query_weight.dtype)
    asker = tokens[:, 0] if asker is None else asker.expand(len(tokens), -1)
    query = functional.linear(asker, query_weight, query_bias).unflatten(1, (heads, -1))
    wanted = torch.einsum(
        "bhd,hdw->bhw", query / math.sqrt(query.shape[-1]), key_weight.unflatten(0, (heads, -1))
    )
    mixed = (wanted @ tokens.mT).softmax(-1) @ tokens
    values = torch.einsum("bhw,hdw->bhd", mixed, value_weight.unflatten(0, (heads, -1)))
    return (values.flatten(1) + value_bias)[:, None]
