"""A linear layer in 8-bit floats, with one scale for each token and each output."""

import torch
from torch import Tensor, nn

FP8 = torch.float8_e4m3fn


class Fp8Linear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.scale = map(nn.Buffer, _quantise(layer.weight))
        self.bias = nn.Buffer(layer.bias.detach())

    def forward(self, tokens: Tensor) -> Tensor:
        rows, scale = _quantise(tokens.flatten(0, -2))
        if tokens.is_cuda:
            product = torch._scaled_mm(rows, self.weight.T, scale, self.scale.T, out_dtype=torch.bfloat16)
        else:  # The same rounding with no gain in speed, so that a CPU can make these features too.
            product = (rows.float() @ self.weight.float().T * scale * self.scale.T).bfloat16()
        return (product.to(tokens.dtype) + self.bias).unflatten(0, tokens.shape[:-1])


def _quantise(rows: Tensor) -> tuple[Tensor, Tensor]:
    scale = rows.abs().amax(dim=1, keepdim=True).float().clamp(min=1e-12) / torch.finfo(FP8).max
    return (rows / scale).to(FP8), scale
