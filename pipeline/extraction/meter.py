"""Measure a run, show its progress, and say what limited it."""

import logging
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Self

from ovpipe.pipeline.decoding.events import Frames

if TYPE_CHECKING:
    from rich.progress import Progress

FIRST_LOG_SECONDS, MOST_LOG_SECONDS = 2, 60
BUSY_SHARE = 0.75

logger = logging.getLogger(__name__)


@dataclass
class Meter:
    """Its clock starts once the encoder is loaded."""

    videos: int = 0
    expected_frames: int = 0
    videos_done: int = 0
    frames: int = 0
    slowest_share: float = 1.0
    """Of its own rows, for the encoder that is furthest behind. A light encoder runs far ahead."""
    frames_by_decoder: Counter[str] = field(default_factory=Counter)
    encoder: str = ""
    """The device and the route that the encoder took."""
    redone_frames: int = 0
    """Those that the route may have got wrong, and left to a more exact one."""
    seconds: float = 0.0
    encoder_seconds: float = 0.0
    writing_seconds: float = 0.0
    resizing_seconds: float = 0.0
    """In the encoder's process, where it holds the encoder up."""
    workers_decoding_seconds: float = 0.0
    """Summed over the decoding processes, as is the next."""
    workers_resizing_seconds: float = 0.0

    @property
    def frames_a_second(self) -> float:
        return self.frames / self.seconds if self.seconds else 0.0

    @property
    def share_done(self) -> float:
        share = self.frames / max(self.expected_frames, self.frames, 1)
        return min(share, self.slowest_share)

    @property
    def seconds_left(self) -> float | None:
        share = self.share_done
        return self.seconds * (1 - share) / share if share else None

    @property
    def limit(self) -> str:
        if self.encoder_seconds >= BUSY_SHARE * self.seconds:
            return "the encoder"
        waiting = self.seconds - self.encoder_seconds - self.resizing_seconds - self.writing_seconds
        # The wait for frames is blamed on the workers' two jobs by their shares of the workers' time.
        busy = self.workers_decoding_seconds + self.workers_resizing_seconds
        for_resizing = waiting * self.workers_resizing_seconds / busy if busy else 0.0
        delays = {
            "decoding": waiting - for_resizing,
            "resizing": self.resizing_seconds + for_resizing,
            "writing": self.writing_seconds,
        }
        return max(delays, key=delays.__getitem__)

    def count_frames(self, frames: Frames, *, resizing_seconds: float) -> None:
        self.frames_by_decoder[frames.decoder] += len(frames.data)
        self.resizing_seconds += resizing_seconds
        self.workers_decoding_seconds += frames.decoding_seconds
        self.workers_resizing_seconds += frames.resizing_seconds

    def absorb(self, part: "Meter", *, videos: int, seconds: float, workers: int) -> None:
        """Count what one of several workers did."""
        self.videos_done += videos
        self.frames += part.frames
        self.redone_frames += part.redone_frames
        self.frames_by_decoder += part.frames_by_decoder
        self.encoder_seconds += part.encoder_seconds / workers
        self.writing_seconds += part.writing_seconds / workers
        self.resizing_seconds += part.resizing_seconds / workers
        self.workers_decoding_seconds += part.workers_decoding_seconds / workers
        self.workers_resizing_seconds += part.workers_resizing_seconds / workers
        self.seconds = seconds
        self.encoder = f"{workers} workers, such as {part.encoder}" if part.encoder else self.encoder

    def progress(self) -> str:
        left = "" if self.seconds_left is None else f", {timedelta(seconds=round(self.seconds_left))} left"
        return f"{self.videos_done:,}/{self.videos:,} videos, {self.frames_a_second:,.1f} frames/s{left}"

    def verdict(self) -> str:
        decoded = self.frames_by_decoder
        decoders = ", ".join(
            f"{name} {frames / decoded.total():.0%}" for name, frames in decoded.most_common()
        )
        redone = f", {self.redone_frames:,} redone more exactly" if self.redone_frames else ""
        return (
            f"Encoded {self.frames:,} frames in {self.seconds:.1f} s, {self.frames_a_second:,.1f} frames/s "
            f"({self.encoder}{redone}; decoded by {decoders}).\n"
            f"The limit was {self.limit}: "
            f"the encoder was busy {self.encoder_seconds / self.seconds:.0%} of the time. "
            f"Summed over processes, decoding took {self.workers_decoding_seconds:.1f} s "
            f"and resizing {self.resizing_seconds + self.workers_resizing_seconds:.1f} s."
        )


class Display:
    """A live bar on a terminal, and a line now and then in a log. Silent unless logging is at INFO."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._bar = _new_bar() if sys.stderr.isatty() and logger.isEnabledFor(logging.INFO) else None
        self._next_update = 0.0
        self._pause = FIRST_LOG_SECONDS

    def __enter__(self) -> Self:
        if self._bar:
            self._task = self._bar.add_task("Loading the encoder", total=None)
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            self._bar.stop()

    def update(self) -> None:
        meter = self._meter
        if meter.seconds < 1 or time.monotonic() < self._next_update:
            return
        self._next_update = time.monotonic() + (0.1 if self._bar else self._pause)
        self._pause = min(2 * self._pause, MOST_LOG_SECONDS)
        if self._bar:
            self._bar.update(self._task, description=meter.progress(), completed=meter.share_done, total=1)
        else:
            logger.info("%s", meter.progress())


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    columns = BarColumn(), "{task.description}"
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
