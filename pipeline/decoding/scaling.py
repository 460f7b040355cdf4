"""Resize and crop a frame on the CPU, about ten times as fast as Pillow.

The filter, the order of the passes and the rounding after each are Pillow's. The weights have 16 bits in
place of 22, which moves about one value in 300 by one level.
"""

from importlib.util import find_spec

import numpy as np

from ovpipe.models.encoders import Framing
from ovpipe.pipeline.decoding.geometry import Geometry

# It has no build for Linux on ARM, where Pillow does the work.
if HAS_VECTOR_RESIZER := find_spec("cykooz_resizer") is not None:
    from cykooz_resizer import CropBox, FilterType, ImageData, PixelType, ResizeAlg, ResizeOptions, Resizer

FILTERS = {"bilinear": "bilinear", "bicubic": "catmull_rom", "area": "box"}
STRIP_BYTES = 1 << 20  # The library copies its input, and copies of a whole frame cost more than the resize.
Y_AXIS, X_AXIS = 0, 1


def scale(rgb: np.ndarray, geometry: Geometry, framing: Framing) -> np.ndarray:
    """`Geometry.frame`, computed only for the pixels that survive the crop, and turned upright last."""
    if not HAS_VECTOR_RESIZER:
        return geometry.frame(rgb, framing)
    flip_x, flip_y, _ = geometry.orientation
    along_x, along_y, x_first = geometry.stored_axes(framing)
    passes = [(X_AXIS, flip_x, *along_x), (Y_AXIS, flip_y, *along_y)]
    for axis, flip, resized, offset in passes if x_first else passes[::-1]:
        first = resized - framing.size - offset if flip else offset
        start, end = (edge * rgb.shape[axis] / resized for edge in (first, first + framing.size))
        strips = np.array_split(rgb, -(-rgb.size // STRIP_BYTES), 1 - axis)
        rgb = np.concatenate([_resize(strip, axis, start, end, framing) for strip in strips], 1 - axis)
    return geometry.orientation.upright(rgb)


def _resize(rgb: np.ndarray, axis: int, start: float, end: float, framing: Framing) -> np.ndarray:
    """Bring the stretch from `start` to `end` along one axis to the framing's size."""
    height, width, _ = rgb.shape
    source = ImageData(width, height, PixelType.U8x3, np.ascontiguousarray(rgb).tobytes())
    if axis == X_AXIS:
        box, width = CropBox(start, 0, end - start, height), framing.size
    else:
        box, height = CropBox(0, start, width, end - start), framing.size
    target = ImageData(width, height, PixelType.U8x3)
    algorithm = ResizeAlg.convolution(FilterType[FILTERS[framing.interpolation]])
    Resizer().resize(source, target, ResizeOptions(resize_alg=algorithm, crop_box=box))
    return np.frombuffer(target.get_buffer(), np.uint8).reshape(height, width, 3)
