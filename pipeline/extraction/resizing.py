"""Colour conversion and resizing as tensor operations, with the arithmetic of FFmpeg and Pillow.

CLIP notices a single grey level, so each step rounds exactly where the plain path does.
"""

from functools import lru_cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ovpipe.models.encoders import Framing
from ovpipe.pipeline.decoding.geometry import FILTERS
from ovpipe.pipeline.decoding.pixels import MATRICES, PixelFormat

FIXED_POINT = 8192


class Resizer:
    """Turns packed frames of one format into (frames, 3, size, size) RGB bytes."""

    def __init__(self, pixel_format: PixelFormat, framing: Framing, device: torch.device) -> None:
        self._format = pixel_format
        geometry = pixel_format.geometry
        flip_x, flip_y, self._transpose = geometry.orientation
        axes = list(zip(*geometry.fit(framing), strict=True))
        along_x, along_y = axes[::-1] if self._transpose else axes
        self._columns, x_weights = _weights(geometry.width, *along_x, flip_x, framing)
        self._rows, y_weights = _weights(geometry.height, *along_y, flip_y, framing)
        self._x_weights, self._y_weights = (
            torch.tensor(each, device=device) for each in (x_weights, y_weights)
        )
        if pixel_format.layout in ("yuv420p", "nv12"):
            self._luma_gain, chroma_gains = _colour_gains(pixel_format)
            self._chroma_gains = torch.tensor(chroma_gains, device=device)[:, :, None, None]

    def __call__(self, packed: Tensor) -> Tensor:
        geometry = self._format.geometry
        if self._format.layout in ("yuv420p", "nv12"):
            rgb = self._convert(packed)
        else:
            rgb = packed.view(-1, geometry.height, geometry.width, 3).permute(0, 3, 1, 2)
            if self._format.layout == "framed":
                return rgb.clone()
            rgb = rgb[..., self._rows, self._columns].to(torch.float32, memory_format=torch.contiguous_format)
        # Pillow resizes the upright picture's width first, and rounds before it resizes the height.
        if self._transpose:
            return _round(_round(self._y_weights @ rgb) @ self._x_weights.T).mT.to(torch.uint8)
        return _round(self._y_weights @ _round(rgb @ self._x_weights.T)).to(torch.uint8)

    def _convert(self, packed: Tensor) -> Tensor:
        """Only the part that survives the crop is converted. Every product here is exact in fp32."""
        width, height = self._format.geometry.width, self._format.geometry.height
        luma = packed[:, : width * height].view(-1, 1, height, width)[..., self._rows, self._columns]
        chroma = packed[:, width * height :]
        if self._format.layout == "nv12":
            chroma = chroma.view(-1, height // 2, width // 2, 2).permute(0, 3, 1, 2)
        else:
            chroma = chroma.view(-1, 2, height // 2, width // 2)
        chroma = chroma[..., _halved(self._rows), _halved(self._columns)] - 128.0
        offsets = (chroma[:, None] * self._chroma_gains).floor_().sum(dim=2)
        levels = luma.float() if self._format.full_range else (luma - 16.0).mul_(self._luma_gain).floor_()
        blocks = levels.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)) + offsets[:, :, :, None, :, None]
        return blocks.clamp_(0, 255).reshape(len(packed), 3, *luma.shape[2:])


def _colour_gains(pixel_format: PixelFormat) -> tuple[float, list[list[float]]]:
    """The gain of Y, and those of U and V in each of R, G and B."""
    red, blue = MATRICES[pixel_format.matrix]
    green = 1 - red - blue
    chroma = np.array([[0, 1 - red], [-blue * (1 - blue) / green, -red * (1 - red) / green], [1 - blue, 0]])
    chroma *= 2 if pixel_format.full_range else 2 * 255 / 224
    return round(255 / 219 * FIXED_POINT) / FIXED_POINT, (
        (chroma * FIXED_POINT).round() / FIXED_POINT
    ).tolist()


def _weights(
    length: int, resized: int, offset: int, flip: bool, framing: Framing
) -> tuple[slice, np.ndarray]:
    """The pairs of pixels along an axis that reach the crop, and their (outputs, inputs) weights."""
    weights = _pillow_weights(length, resized, offset, framing)
    weights = weights[:, ::-1] if flip else weights
    used = np.flatnonzero(weights.any(axis=0))
    inputs = slice(int(used[0]) // 2 * 2, int(used[-1]) // 2 * 2 + 2)
    return inputs, weights[:, inputs].copy()


@lru_cache(maxsize=64)
def _pillow_weights(length: int, resized: int, offset: int, framing: Framing) -> np.ndarray:
    """Resizing is linear, so resizing an identity matrix reveals its weights."""
    identity = Image.fromarray(np.eye(length, dtype=np.float32))
    weights = np.asarray(identity.resize((length, resized), FILTERS[framing.interpolation]))
    return weights[offset : offset + framing.size].copy()


def _halved(pairs: slice) -> slice:
    return slice(pairs.start // 2, pairs.stop // 2)


def _round(levels: Tensor) -> Tensor:
    return levels.add_(0.5).floor_().clamp_(0, 255)
