"""How a stored frame is turned, stretched and cropped on its way to an encoder."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from ovpipe.models.encoders import Framing

SQUARE_TOLERANCE = 0.01
FILTERS = {
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "area": Image.Resampling.BOX,
}


class Orientation(NamedTuple):
    """To be shown, the stored frame is flipped along its own axes and then transposed."""

    flip_x: bool = False
    flip_y: bool = False
    transpose: bool = False

    @classmethod
    def from_display_matrix(cls, matrix: bytes) -> "Orientation":
        """FFmpeg shows the stored point (x, y) at (ax + cy, bx + dy). Angles go to a quarter turn."""
        (a, b, _), (c, d, _) = np.frombuffer(matrix, np.int32, 6).reshape(2, 3).tolist()
        return cls(b < 0, c < 0, True) if abs(b) > abs(a) else cls(a < 0, d < 0, False)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        flipped = pixels[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]
        return flipped.swapaxes(0, 1) if self.transpose else flipped


@dataclass(frozen=True, slots=True)
class Geometry:
    width: int
    height: int
    pixel_aspect: float = 1.0
    orientation: Orientation = Orientation()  # noqa: RUF009 (a tuple)

    def display_size(self) -> tuple[float, float]:
        square = abs(self.pixel_aspect - 1) <= SQUARE_TOLERANCE
        width = self.width if square else self.width * self.pixel_aspect
        return (self.height, width) if self.orientation.transpose else (width, self.height)

    def fit(self, framing: Framing) -> tuple[tuple[int, int], tuple[int, int]]:
        """The (width, height) to which the upright frame is resized, and the (left, top) of its crop."""
        width, height = self.display_size()
        if (edge := framing.shortest_edge) is None:
            size = framing.size, framing.size
        else:
            size = (
                (edge, int(edge * height / width)) if width <= height else (int(edge * width / height), edge)
            )
        share = {"start": 0, "end": 1}.get(framing.margin, 0.5)
        left, top = (share * (length - framing.size) for length in size)
        return size, (round(left), round(top)) if framing.margin == "round" else (int(left), int(top))

    def height_first(self, framing: Framing) -> bool:
        """Each pass of a resize rounds, so their order matters. This is the order of Pillow 13."""
        width, height = (self.height, self.width) if self.orientation.transpose else (self.width, self.height)
        (new_width, new_height), _ = self.fit(framing)
        return height - new_height > max(0, 2 * (width - new_width))

    def stored_axes(self, framing: Framing) -> tuple[tuple[int, ...], tuple[int, ...], bool]:
        """The resized length and the crop's offset along the stored x and y, and whether x goes first."""
        across, down = zip(*self.fit(framing), strict=True)
        if self.orientation.transpose:
            return down, across, self.height_first(framing)
        return across, down, not self.height_first(framing)

    def frame(self, rgb: np.ndarray, framing: Framing) -> np.ndarray:
        """The plain path to an encoder's input, which defines the right pixels."""
        size, (left, top) = self.fit(framing)
        image = Image.fromarray(self.orientation.upright(rgb))
        halfway = (image.width, size[1]) if self.height_first(framing) else (size[0], image.height)
        for step in (halfway, size):
            image = image.resize(step, FILTERS[framing.interpolation])
        return np.asarray(image.crop((left, top, left + framing.size, top + framing.size)))
