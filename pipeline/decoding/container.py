"""An open video file, and what can be trusted about its timestamps."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import dropwhile
from pathlib import Path
from typing import Any, Self, cast

import av
from av.stream import Discard, Disposition

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.pyav import OPEN_OPTIONS
from ovpipe.pipeline.decoding.aperture import stated_crop
from ovpipe.pipeline.decoding.geometry import Orientation
from ovpipe.pipeline.decoding.packets import QUIET_DEMUXERS, demux
from ovpipe.pipeline.decoding.truncation import measure_extent

MAX_HOURS = 100
MAX_SIDE = 16384
WILD_SECONDS = 60  # A frame this far past both its neighbour and the stated end is misdated.
INDEXED = {"mov", "matroska", "flv"}
DECODE_ORDER_ONLY = {"avi", "asf"}  # Their presentation times are FFmpeg's guesses.
CROPPABLE = {"mov", "matroska"}
SPLICEABLE = {"mpeg", "mpegts"}
FALLBACK_RATE = Fraction(25)


class DecodeError(InputError):
    """A video that cannot be decoded. The message is the cause."""


@contextmanager
def naming_the_cause() -> Iterator[None]:
    try:
        yield
    except (av.InvalidDataError, av.BlockingIOError) as error:
        raise DecodeError("corrupt: FFmpeg found invalid data, or this is not a video") from error
    except (av.FFmpegError, OSError) as error:
        raise DecodeError(f"unreadable: {error.strerror or error}") from error


def check_length(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise DecodeError(f"too long: {seconds / 3600:.0f} hours, and the limit is {MAX_HOURS}")


def check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise DecodeError(f"too large: {width}x{height}, and the limit is {MAX_SIDE} a side")


def _fraction(ratio: Any) -> Fraction:
    """Zero if it is unknown, which PyAV 18 gives as None, and 19 as 0/0 in a type of its own."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


class VideoFile:
    used: bool
    """Whether reading from the start needs a seek, or the file to be opened again."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._extent = extent = measure_extent(path)
        if not extent.size:
            raise DecodeError("empty: the file has no bytes")
        if (missing := extent.promised - extent.size) > 0:
            raise DecodeError(f"truncated: at least the last {missing:,} bytes of the file are missing")
        self._open()
        context = self.stream.codec_context
        kind = self.container.format.name.partition(",")[0]
        # Matroska reads its index only at a seek, and damage that was logged while opening must be met again.
        self.used = kind in QUIET_DEMUXERS
        self.time_base = _fraction(self.stream.time_base)
        self.frame_ticks = 1 / ((_fraction(self.stream.guessed_rate) or FALLBACK_RATE) * self.time_base)
        self.frame_rate = _fraction(self.stream.average_rate)
        """The header's average, or 0 if it states none."""
        self._delay = round(context.reorder_depth * self.frame_ticks)
        self.pixels = context.width * context.height
        self.decode_order_only = kind in DECODE_ORDER_ONLY
        self.spliceable = kind in SPLICEABLE
        self.seekable = kind in INDEXED or (kind == "avi" and not context.has_b_frames)
        """Whether packets say when they are shown, so that seeking and skipping are safe."""
        self.zero = self._find_zero()
        """The timestamp, in seconds, at which a player shows 0:00."""
        declared = (self.container.duration or 0) / av.time_base
        self.duration = max(0.0, declared - (self.zero if kind == "matroska" else 0))
        """A guess for planning. Rows end where the decoded frames do."""
        self._stated_end = round((self.zero + Fraction(self.duration)) / self.time_base)
        stated = _fraction(self.stream.sample_aspect_ratio)
        self.pixel_aspect = stated if stated != _fraction(context.sample_aspect_ratio) else None
        """Set when the container overrides the codec."""
        self.crop = stated_crop(self.stream) if kind in CROPPABLE else None
        self.cut_off = extent.cut_off
        """Whether the file stops short. Some files show it only once their last packet has been read."""
        self.orientation: Orientation | None = None
        """Known once the stream's own decoder has given a frame, as PyAV shows it nowhere else."""
        if self.seekable:
            check_length(self.duration)
        check_size(context.width, context.height)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.container.close()

    def packets(self, tick: int | None) -> Iterator[av.Packet]:
        """The video's packets from a keyframe: the one before `tick`, or else the first."""
        if tick is None and self.used:
            self.container.close()  # A seek to the start can land after it; opening again cannot.
            self._open()
        self.used = True
        if tick is not None:
            try:
                self.container.seek(tick, stream=self.stream)
            except av.FFmpegError:  # Damage can defeat a seek, and leave the file readable from its start.
                return iter(())
        packets = dropwhile(lambda packet: not packet.is_keyframe, self._demuxed())
        return self._dated(packets) if self.seekable else packets

    def has_keyframe_between(self, after: int, before: int) -> bool:
        """By the index, which is in the order of decoding and so runs early by the decoder's delay."""
        entries = self.stream.index_entries
        position = entries.search_timestamp(before - self._delay)
        return position >= 0 and entries[position].timestamp + self._delay > after

    def promised_end(self) -> int | None:
        """For a file whose last frames are lost: the tick up to which it should have gone on, if it says."""
        if not self._extent.promised:
            return None
        if self._extent.ends_in_zeros:
            raise DecodeError("truncated: the file has its full size, but its end was never written")
        return self._stated_end if self.cut_off else None

    def _demuxed(self) -> Iterator[av.Packet]:
        if (yield from demux(self.stream)):
            self.cut_off = True

    def _dated(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """Give each packet a presentation time that can be relied on."""
        first_pts = None
        leap = int(WILD_SECONDS / self.time_base)
        last = self._stated_end if self.duration else math.inf
        for packet in packets:
            pts = packet.pts
            if pts is None or self.decode_order_only:
                pts = packet.dts
                if pts is None:  # Matroska gives no time to a frame before zero.
                    pts = (self.stream.start_time or 0) - 1
                packet.pts = pts
            if first_pts is None:
                first_pts = previous = pts
            if pts > last + leap and pts > previous + leap:  # One bad byte must not add hours to a video.
                packet.pts = packet.dts = pts = previous + 1
                packet.is_corrupt = True
            previous = pts
            if pts >= first_pts:  # An open group's leading pictures need the group before it.
                yield packet

    def _open(self) -> None:
        url = str(Path(self.path).absolute())
        if end := self._extent.readable:
            url = f"subfile,,start,0,end,{end},,:{url}"
        self.container = av.open(url, **OPEN_OPTIONS)
        stream = self.container.streams.best("video")
        if stream is None:
            raise DecodeError("no video: the file has no video stream")
        if stream.disposition & Disposition.attached_pic:
            raise DecodeError("no video: the file has only cover art")
        if stream.codec_context is None:
            raise DecodeError("unsupported: FFmpeg has no decoder for this video stream")
        self.stream = cast(av.VideoStream, stream)
        self.used = False
        if self.container.format.name.partition(",")[0] in INDEXED:
            for other in self.container.streams.audio:
                other.discard = Discard.all

    def _find_zero(self) -> Fraction:
        start = Fraction(self.container.start_time or 0, av.time_base)
        video_start = (self.stream.start_time or 0) * self.time_base
        # The container's figure is rounded to a microsecond; the stream's is exact.
        return video_start if abs(video_start - start) <= Fraction(1, av.time_base) else start
