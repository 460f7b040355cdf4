"""oneDNN's 8-bit matrix product for x86, which comes with torch."""

from functools import cache

import numpy as np
import torch

ZERO = 128
"""The byte that stands for 0. oneDNN's kernel for signed inputs is thousands of times slower."""


class ByteMatrix:
    """The (outputs, inputs) weights `(levels - ZERO) * steps[:, None]`."""

    def __init__(self, levels: np.ndarray, steps: np.ndarray) -> None:
        signed = torch.from_numpy((levels ^ ZERO).view(np.int8))
        packed = torch.ops.onednn.qlinear_prepack(signed, [1024, levels.shape[1]])
        self._weights = packed, torch.from_numpy(steps), torch.zeros(len(steps), dtype=torch.long)

    def multiply(self, levels: np.ndarray) -> np.ndarray:
        """`(levels - ZERO) @ weights.T`, in fp32."""
        return torch.ops.onednn.qlinear_pointwise.default(
            torch.from_numpy(levels), 1.0, ZERO, *self._weights, None, 1.0, 0, torch.float32, "none", [], ""
        ).numpy()


@cache
def pairs_saturate() -> bool:
    """A CPU with no 8-bit dot product adds each two products in 16 bits, which large levels overflow."""
    levels = np.full((64, 64), 255, np.uint8)
    return bool(
        (ByteMatrix(levels, np.ones(64, np.float32)).multiply(levels) != 64 * (255 - ZERO) ** 2).any()
    )
