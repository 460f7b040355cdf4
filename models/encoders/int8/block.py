"""A transformer block whose four linear layers are in 8 bits."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ovpipe.models.encoders.fused import FusedTransformer
from ovpipe.models.encoders.int8.attention import self_attention
from ovpipe.models.encoders.int8.kernels import add_and_normalise
from ovpipe.models.encoders.int8.linear import Int8Linear, Tokens
from ovpipe.models.encoders.layers import QUICK_GELU_SLOPE, Block, Norm
from ovpipe.models.streams import cpu_streams

TANH_GATE = (1.5957691, 0.0713548)
GATES = {"quick_gelu": (QUICK_GELU_SLOPE, 0.0), "gelu_tanh": TANH_GATE, "gelu": TANH_GATE}
"""Each activation as x sigmoid(ax + bx³). The two GELUs differ by far less than rounding to 8 bits does."""


def in_int8(model: FusedTransformer, variances: Tensor, *, bfloat16: bool) -> FusedTransformer:
    """`variances` come from the model's survey. `bfloat16` is for the attention."""
    widths = [sum(layer.weight.shape[1] for layer in block.linears) for block in model.blocks]
    convert = partial(Int8Block, bfloat16=bfloat16)
    return model.with_blocks(cpu_streams().map(convert, model.blocks, variances.split(widths)))


class Int8Block(nn.Module):
    def __init__(self, block: Block, variances: Tensor, *, bfloat16: bool) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = block.attention_norm, block.mlp_norm
        self.attend = partial(self_attention, heads=block.heads, bfloat16=bfloat16)
        self.gate = GATES[block.activation]
        inputs = variances.split([layer.weight.shape[1] for layer in block.linears])
        self.qkv, self.out, self.up, self.down = map(Int8Linear, block.linears, inputs)

    def forward(self, tokens: Tensor, residual: Tensor, mask: None = None) -> tuple[Tensor, Tensor]:
        """Overwrites both."""
        qkv = self.qkv(_add_and_normalise(tokens, residual.float().numpy(), self.attention_norm))
        mixed = self.out(self.attend(qkv).tokens()).tokens()
        hidden = self.up(_add_and_normalise(tokens, mixed.values, self.mlp_norm)).tokens(self.gate)
        return tokens, torch.from_numpy(self.down(hidden).tokens().values)


def _add_and_normalise(stream: Tensor, residual: np.ndarray, norm: Norm) -> Tokens:
    sums = np.zeros_like(residual[:, 0])
    add_and_normalise(stream.numpy(), residual, norm.weight.numpy(), norm.bias.numpy(), norm.eps, sums)
    return Tokens(residual, sums / residual.shape[1])
