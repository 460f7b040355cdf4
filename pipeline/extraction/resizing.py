"""Colour conversion and resizing as tensor operations, with the arithmetic of FFmpeg and Pillow.

CLIP notices a single grey level, so each step rounds where the plain path does, and the bytes are equal.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ovpipe.models.encoders import Framing
from ovpipe.pipeline.decoding.geometry import FILTERS
from ovpipe.pipeline.decoding.pixels import MATRICES, PixelFormat

FIXED_POINT = 8192  # Of FFmpeg's colour gains.
WEIGHT_BITS = 22  # Of Pillow's weights.
LOW_BITS = 12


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
        x_high, x_low = _split(x_weights.T, device)
        y_high, y_low = _split(y_weights, device)
        passes = [lambda rgb: _join(rgb @ x_high, rgb @ x_low), lambda rgb: _join(y_high @ rgb, y_low @ rgb)]
        self._passes = passes if geometry.height_first(framing) == self._transpose else passes[::-1]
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
        with _tensor_cores():
            for resize in self._passes:
                rgb = resize(rgb)
        return (rgb.mT if self._transpose else rgb).to(torch.uint8)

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
    identity = Image.fromarray(np.eye(length, dtype=np.int32) << WEIGHT_BITS)
    weights = np.asarray(identity.resize((length, resized), FILTERS[framing.interpolation]))
    return weights[offset : offset + framing.size].copy()


def _halved(pairs: slice) -> slice:
    return slice(pairs.start // 2, pairs.stop // 2)


def _split(weights: np.ndarray, device: torch.device) -> Tensor:
    """High and low halves of 11 bits each, whose products with pixels are exact even in TF32."""
    fraction = weights / (1 << LOW_BITS)
    return torch.tensor(
        np.stack([fraction.round(), fraction - fraction.round()]), dtype=torch.float32, device=device
    )


def _join(high: Tensor, low: Tensor) -> Tensor:
    unit = 1 << (WEIGHT_BITS - LOW_BITS)
    return high.add_(low.floor_()).add_(unit / 2).div_(unit).floor_().clamp_(0, 255)


@contextmanager
def _tensor_cores() -> Iterator[None]:
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        yield
    finally:
        matmul.fp32_precision = before
