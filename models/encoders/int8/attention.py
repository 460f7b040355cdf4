"""Self-attention between two 8-bit layers. It stays in floats."""

import math

import numpy as np
import torch
from torch import Tensor

from ovpipe.models.encoders.int8.kernels import join_heads, split_heads, weigh
from ovpipe.models.encoders.int8.linear import Product
from ovpipe.models.encoders.layers import LOG2_E, SAFE_TOTALS, attend

SCORES_A_STEP = 500_000  # They stay in the CPU's cache.


def self_attention(qkv: Product, heads: int, *, bfloat16: bool) -> Product:
    """Only how the tokens differ is rounded to bfloat16.

    What all keys share changes no attention weight, and what all values share is added afterwards.
    """
    width = qkv.rows.shape[2] // 3
    value_offsets = qkv.offsets[:, 2 * width :].copy()
    qkv.offsets[:, width:] = 0
    attended = _in_bfloat16(qkv, heads) if bfloat16 else _in_fp32(qkv, heads)
    return Product(attended, np.ones_like(qkv.scales), value_offsets)


def _in_fp32(qkv: Product, heads: int) -> np.ndarray:
    return attend(torch.from_numpy(qkv.tokens().values), heads).contiguous().numpy()


def _in_bfloat16(qkv: Product, heads: int) -> np.ndarray:
    """bfloat16's range makes it needless to subtract each query's largest score, in all but rare windows."""
    windows, tokens, width = qkv.rows.shape
    channels = width // (3 * heads)
    parts = torch.empty(3, heads, tokens, channels, dtype=torch.bfloat16)
    mixed, totals = torch.empty_like(parts[0]), np.empty((heads, tokens), np.float32)
    attended = np.empty((windows, tokens, heads * channels), np.float32)
    size = max(1, SCORES_A_STEP // tokens**2)
    steps = [
        (parts[:, first : first + size].unbind(), mixed[first : first + size], totals[first : first + size])
        for first in range(0, heads, size)
    ]
    for window, (rows, scales, offsets) in enumerate(zip(*qkv, strict=True)):
        split_heads(rows.reshape(tokens, -1, channels), scales, offsets.reshape(-1, channels), _bits(parts))
        for (query, key, value), out, sums in steps:
            weights = torch.bmm(query, key.mT)
            weigh(_bits(weights), LOG2_E / math.sqrt(channels), sums)
            torch.bmm(weights, value, out=out)
        if SAFE_TOTALS[0] < totals.min() and totals.max() < SAFE_TOTALS[1]:
            join_heads(_bits(mixed), totals, attended[window].reshape(tokens, heads, channels))
        else:
            attended[window] = _in_fp32(Product(rows[None], scales[None], offsets[None]), heads)[0]
    return attended


def _bits(values: Tensor) -> np.ndarray:
    """(heads, tokens, channels) of bfloat16, a type that NumPy lacks."""
    return values.flatten(0, -3).view(torch.uint16).numpy()
