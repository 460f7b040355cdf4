"""Gather the frames of many videos into full batches, and keep the device busy with them."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ovpipe.pipeline.decoding.events import Ended
from ovpipe.pipeline.extraction.encoding import Encoder
from ovpipe.pipeline.extraction.launching import Launched, launch
from ovpipe.pipeline.extraction.meter import Meter

BATCHES_IN_FLIGHT = 3
MOST_WAITING_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Segment:
    """Consecutive rows of one job. One with no rows marks the end of a span."""

    key: int
    first_row: int
    rows: int
    last: bool = False
    finished: bool = False


@dataclass(frozen=True, slots=True)
class Batch:
    """One that only marks the ends of spans has no pixels, and is not launched."""

    segments: list[Segment]
    pixels: Tensor
    launched: Launched | None


class Batcher:
    """Segments come out in the order in which their frames and ends went in."""

    def __init__(self, encoder: Encoder, meter: Meter) -> None:
        self._encoder = encoder
        self._meter = meter
        self._window, self._frames_per_row = encoder.spec.window, encoder.spec.frames_per_row
        self._lookahead = encoder.spec.lookahead
        self._rows_per_window = self._window // self._frames_per_row
        self._leftovers: dict[tuple[int, int], Tensor] = {}
        """Frames short of a window and its lookahead, by job and by the sample that comes next."""
        self._waiting: deque[tuple[Segment, Tensor | None]] = deque()
        self._waiting_windows = 0
        self._last_launch = time.monotonic()
        self._in_flight: deque[Batch] = deque()

    def add(self, key: int, first: int, pixels: Tensor) -> None:
        stop = first + len(pixels)
        if (leftover := self._leftovers.pop((key, first), None)) is not None:
            pixels = torch.cat([leftover, pixels])
        first = stop - len(pixels)
        whole = max(0, len(pixels) - self._lookahead) // self._window * self._window
        if whole < len(pixels):
            self._leftovers[key, stop] = pixels[whole:]
        if whole:
            self._queue(Segment(key, first // self._frames_per_row, whole // self._frames_per_row), pixels)

    def end(self, ended: Ended) -> None:
        """A video's last window is filled with its last frame, and rows of filling alone are dropped."""
        stop_row = -(-ended.stop // self._frames_per_row)
        # Before the video's end, all that is left is lookahead, whose rows the next span gives.
        if ended.video_ended and (leftover := self._leftovers.pop((ended.key, ended.stop), None)) is not None:
            first_row = (ended.stop - len(leftover)) // self._frames_per_row
            filling = leftover[-1:].expand(self._window + self._lookahead - len(leftover), -1, -1, -1)
            self._queue(Segment(ended.key, first_row, stop_row - first_row), torch.cat([leftover, filling]))
        self._waiting.append((Segment(ended.key, stop_row, 0, ended.video_ended, ended.finished), None))
        if ended.finished:
            self.forget(ended.key)

    def forget(self, key: int) -> None:
        self._leftovers = {place: pixels for place, pixels in self._leftovers.items() if place[0] != key}

    def advance(self, *, flush: bool = False) -> Iterator[tuple[Segment, np.ndarray]]:
        """Launch the batches that are ready, and yield the rows of those that are done."""
        overdue = flush or time.monotonic() - self._last_launch > MOST_WAITING_SECONDS
        while self._waiting_windows >= self._encoder.batch_windows or (overdue and self._waiting):
            self._launch()
            yield from self._collect(keep=BATCHES_IN_FLIGHT)
        yield from self._collect(keep=0 if flush else BATCHES_IN_FLIGHT)

    def _queue(self, segment: Segment, pixels: Tensor) -> None:
        windows = pixels.unfold(0, self._window + self._lookahead, self._window).movedim(-1, 1)
        self._waiting.append((segment, windows))
        self._waiting_windows += len(windows)

    def _take(self) -> tuple[list[Segment], list[Tensor]]:
        segments, parts, room = [], [], self._encoder.batch_windows
        while self._waiting and (room or self._waiting[0][1] is None):
            segment, pixels = self._waiting.popleft()
            if pixels is not None:
                if len(pixels) > room:
                    rows = room * self._rows_per_window
                    rest = Segment(segment.key, segment.first_row + rows, segment.rows - rows)
                    self._waiting.appendleft((rest, pixels[room:]))
                    segment, pixels = replace(segment, rows=rows), pixels[:room]
                parts.append(pixels)
                room -= len(pixels)
                self._waiting_windows -= len(pixels)
            segments.append(segment)
        return segments, parts

    def _launch(self) -> None:
        segments, parts = self._take()
        pixels = torch.cat(parts) if parts else torch.empty(0)
        self._in_flight.append(Batch(segments, pixels, launch(self._encoder, pixels) if parts else None))
        self._last_launch = time.monotonic()

    def _collect(self, keep: int) -> Iterator[tuple[Segment, np.ndarray]]:
        """Wait for the oldest batches until only `keep` are in flight. Then take those that are done."""
        while self._in_flight:
            batch = self._in_flight[0]
            if len(self._in_flight) <= keep and batch.launched and not batch.launched.done():
                return
            rows, position = self._wait_for(self._in_flight.popleft()), 0
            for segment in batch.segments:
                # The copy lets the pinned buffer serve the next batch.
                yield segment, rows[position : position + segment.rows].copy()
                position += -(-segment.rows // self._rows_per_window) * self._rows_per_window

    def _wait_for(self, batch: Batch) -> np.ndarray:
        if batch.launched is None:
            return np.empty((0, *self._encoder.spec.row_shape), np.float16)
        rows, finite, seconds = batch.launched.wait()
        self._meter.encoder_seconds += seconds
        return (rows if finite else self._encoder.redo_in_fp32(batch.pixels).cpu()).numpy()
