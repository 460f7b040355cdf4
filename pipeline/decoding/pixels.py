"""A decoded frame's pixels: as RGB, or packed as they are for the encoder's device to convert."""

from dataclasses import dataclass
from typing import Literal, cast

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, VideoReformatter
from PIL import Image

from ovpipe.models.encoders import Framing
from ovpipe.pipeline.decoding.frames import Shown
from ovpipe.pipeline.decoding.geometry import Geometry
from ovpipe.pipeline.decoding.hdr import HLG, PQ, tone_map
from ovpipe.pipeline.decoding.matrices import ORDINARY, rare_to_rgb
from ovpipe.pipeline.decoding.scaling import scale

Layout = Literal["yuv420p", "nv12", "rgb24", "framed"]
PLANAR: dict[str, Layout] = {"yuv420p": "yuv420p", "yuvj420p": "yuv420p", "nv12": "nv12"}
AVERAGED_AS = {"area": "rgb24", "grey area": "gray"}

BT601, BT709 = (0.299, 0.114), (0.2126, 0.0722)
MATRICES = {1: BT709, 2: BT601, 5: BT601, 6: BT601}
"""The red and blue shares of luma, by FFmpeg's number for the matrix. 2 is an untagged video."""


@dataclass(frozen=True, slots=True)
class PixelFormat:
    """How a frame lies in a buffer. `framed` is RGB that is already resized and cropped."""

    layout: Layout
    geometry: Geometry
    matrix: int = 0
    full_range: bool = False

    @property
    def nbytes(self) -> int:
        pixels = self.geometry.width * self.geometry.height
        return pixels * 3 // 2 if self.layout in PLANAR else pixels * 3


class Converter:
    """Keeps FFmpeg's scaler from frame to frame."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._squasher = VideoReformatter()

    def rgb(self, frame: av.VideoFrame) -> np.ndarray:
        """PyAV's default conversion, as stored. It alone defines a frame's colours."""
        if frame.colorspace in ORDINARY:
            if frame.format.name == "nv12":  # NVDEC's layout, for which FFmpeg has other arithmetic.
                frame = self._reformatter.reformat(frame, format="yuv420p", threads=1)
            rgb = self._reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()
        else:
            rgb = rare_to_rgb(frame, self._reformatter)
        if frame.color_trc not in (PQ, HLG):
            return rgb
        table = tone_map(frame.color_trc, frame.color_primaries != ColorPrimaries.BT709)
        return np.asarray(Image.fromarray(rgb).filter(table))

    def for_display(self, shown: Shown) -> np.ndarray:
        geometry = shown.geometry
        width, height = geometry.display_size()
        image = Image.fromarray(geometry.orientation.upright(self.rgb(shown.frame)))
        return np.asarray(image.resize((round(width), round(height))))

    def choose_format(self, shown: Shown, framing: Framing, most_bytes: int) -> PixelFormat:
        """The format that leaves the most work to the device, within `most_bytes` a frame."""
        frame, geometry = shown.frame, shown.geometry
        layout = PLANAR.get(frame.format.name)
        if (
            layout
            and frame.colorspace in MATRICES
            and frame.color_trc not in (PQ, HLG)
            and not (frame.width % 2 or frame.height % 2 or frame.interlaced_frame)
        ):
            full_range = frame.color_range == ColorRange.JPEG or frame.format.name == "yuvj420p"
            chosen = PixelFormat(layout, geometry, frame.colorspace, full_range)
        else:
            chosen = PixelFormat("rgb24", geometry)
        if chosen.nbytes <= most_bytes and framing.interpolation not in AVERAGED_AS:
            return chosen
        return PixelFormat("framed", Geometry(framing.size, framing.size))

    def pack(self, shown: Shown, pixel_format: PixelFormat, framing: Framing, out: np.ndarray) -> None:
        if pixel_format.layout in PLANAR:
            position = 0
            for index, plane in enumerate(shown.frame.planes):
                width = plane.width * (2 if index and pixel_format.layout == "nv12" else 1)
                rows = np.frombuffer(cast(bytes, plane), np.uint8).reshape(plane.height, -1)[:, :width]
                out[position : position + rows.size].reshape(rows.shape)[:] = rows
                position += rows.size
            return
        if pixel_format.layout == "rgb24":
            rgb = self.rgb(shown.frame)
        elif framing.interpolation in AVERAGED_AS:
            rgb = self._squashed(shown, framing)
        else:
            rgb = scale(self.rgb(shown.frame), shown.geometry, framing)
        out.reshape(*rgb.shape[:2], 3)[:] = rgb

    def _squashed(self, shown: Shown, framing: Framing) -> np.ndarray:
        """Converted and averaged in one step, for encoders that do not mind a grey level."""
        frame, side = shown.frame, framing.size
        if frame.colorspace in ORDINARY:
            layout = "rgb24" if frame.color_trc in (PQ, HLG) else AVERAGED_AS[framing.interpolation]
            frame = self._squasher.reformat(frame, side, side, layout, interpolation="AREA", threads=1)
        if frame is not shown.frame and frame.format.name == "gray":
            small = frame.to_ndarray()[..., None]
        else:
            small = np.asarray(Image.fromarray(self.rgb(frame)).resize((side, side), Image.Resampling.BOX))
        return shown.geometry.orientation.upright(small)


def unpack(packed: np.ndarray, pixel_format: PixelFormat) -> np.ndarray:
    """The RGB of a frame that `Converter.pack` wrote."""
    geometry = pixel_format.geometry
    if pixel_format.layout not in PLANAR:
        return packed.reshape(geometry.height, geometry.width, 3)
    frame = av.VideoFrame.from_ndarray(packed.reshape(-1, geometry.width), format=pixel_format.layout)
    frame.colorspace = pixel_format.matrix
    frame.color_range = ColorRange.JPEG if pixel_format.full_range else ColorRange.MPEG
    return Converter().rgb(frame)


def frame_plainly(packed: np.ndarray, pixel_format: PixelFormat, framing: Framing) -> np.ndarray:
    """The plain path, which the faster ones are checked against."""
    rgb = unpack(packed, pixel_format)
    return rgb if pixel_format.layout == "framed" else pixel_format.geometry.frame(rgb, framing)
