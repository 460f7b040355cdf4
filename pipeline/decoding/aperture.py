"""The part of each frame that a container says to show."""

import re
from fractions import Fraction
from typing import Any, NamedTuple, cast

import av
import av.filter

from ovpipe.pipeline.decoding.ffmpeg_log import listen


class Crop(NamedTuple):
    """The pixels to cut from each side of a stored frame."""

    left: int
    right: int
    top: int
    bottom: int


def stated_crop(stream: av.VideoStream) -> Crop | None:
    """A QuickTime clean aperture or a Matroska crop. PyAV 18 shows them only in its summary of the file."""
    summary, _ = listen(av.logging.INFO, cast(Any, stream.container).dumps_format)
    section = summary.partition(f"\n  Stream #0:{stream.index}")[2].partition("\n  Stream #")[0]
    found = re.search(r"^ +Frame cropping: (\d+)/(\d+)/(\d+)/(\d+)$", section, re.IGNORECASE | re.MULTILINE)
    crop = Crop(*map(int, found.groups())) if found else None
    return crop if crop and any(crop) else None


def cropped(frame: av.VideoFrame, crop: Crop) -> av.VideoFrame:
    """No pixel is copied. As in the ffmpeg program, edges move to the nearest whole colour sample."""
    width, height = frame.width - crop.left - crop.right, frame.height - crop.top - crop.bottom
    if min(width, height) < 2:
        return frame
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
    )
    cut = graph.add("crop", f"{width}:{height}:{crop.left}:{crop.top}")
    graph.link_nodes(source, cut, graph.add("buffersink")).configure()
    graph.push(frame)
    return cast(av.VideoFrame, graph.pull())
