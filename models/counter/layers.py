"""The parts of OVRCounter that torch does not have."""

import torch
from torch import Tensor, nn
from torch.nn import functional

STILL_ENERGY = 1e-2  # Standardised features that move less than this have no direction to compare.


def sinusoids(positions: Tensor, width: int) -> Tensor:
    angles = positions[:, None] * 10_000 ** -(torch.arange(0, width, 2) / width)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class AdaptiveLayer(nn.Module):
    """Self-attention and an MLP, whose norms and gates are set by a conditioning token (AdaLN)."""

    def __init__(self, width: int, heads: int, mlp_width: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.attention = nn.MultiheadAttention(width, heads, dropout, batch_first=True)
        self.mlp = nn.Sequential(
            nn.Linear(width, mlp_width), nn.GELU(), nn.Dropout(dropout), nn.Linear(mlp_width, width)
        )
        self.modulation = nn.Sequential(nn.SiLU(), nn.Linear(width, 6 * width))

    def forward(self, frames: Tensor, condition: Tensor, padding: Tensor) -> Tensor:
        """(batch, frames, width), (batch, width), (batch, frames) to (batch, frames, width)."""
        shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = self.modulation(condition)[:, None].chunk(
            6, dim=2
        )
        x = self.norm(frames) * (1 + scale) + shift
        frames = frames + (1 + gate) * self.attention(x, x, x, padding, need_weights=False)[0]
        return frames + (1 + mlp_gate) * self.mlp(self.norm(frames) * (1 + mlp_scale) + mlp_shift)


class SelfSimilarity(nn.Module):
    """Describes each row by how its movement matches that of the rows around it, whatever it shows.

    The condition weighs the channels, so that a text can pick one of two things that repeat at once.
    """

    def __init__(self, heads: int, rows: int, width: int) -> None:
        super().__init__()
        self.heads, self.reach = heads, rows // 2
        self.weigh = nn.Linear(width, heads * width)
        self.smooth = nn.Conv2d(heads, heads, (5, 3), padding="same", groups=heads)
        self.describe = nn.Linear(heads * (2 * self.reach + 1), width)

    def forward(self, moves: Tensor, condition: Tensor) -> Tensor:
        """(batch, rows, width) changes of the features, (batch, width) to (batch, rows, width)."""
        weights = self.weigh(condition).unflatten(1, (self.heads, 1, -1)).softmax(dim=3)
        products = ((moves[:, None] * weights).flatten(1, 2) @ moves.mT).unflatten(1, (self.heads, -1))
        scales = (products.diagonal(dim1=2, dim2=3) + STILL_ENERGY).rsqrt()
        cosines = products * scales[..., None] * scales[..., None, :]
        maps = functional.gelu(self.smooth(by_lag(cosines, self.reach)))
        return self.describe(maps.transpose(1, 2).flatten(2))


def by_lag(matrix: Tensor, reach: int) -> Tensor:
    """(..., rows, rows) to (..., rows, lags), with lags from -reach to reach. Zero beyond the matrix."""
    rows = matrix.shape[-1]
    flat = functional.pad(matrix, (reach, reach)).flatten(-2)
    # Reading it back in rows that are one longer moves row t left by t places.
    return functional.pad(flat, (0, rows)).unflatten(-1, (rows, -1))[..., : 2 * reach + 1]
