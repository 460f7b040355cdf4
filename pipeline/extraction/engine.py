"""The run itself: decoders feed one encoder, and rows come out."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from ovpipe.errors import InputError
from ovpipe.models.encoders import EncoderSpec
from ovpipe.pipeline.decoding.pool import Broken, Ended, Frames
from ovpipe.pipeline.extraction.jobs import Job, Machine, estimate_rows, make_tasks
from ovpipe.pipeline.extraction.meter import Display, Meter

if TYPE_CHECKING:
    from ovpipe.pipeline.extraction.device import DeviceStage, Loaded


@dataclass(frozen=True, slots=True)
class Computed:
    """Consecutive rows of the job at position `key`."""

    key: int
    first_row: int
    features: np.ndarray
    times: np.ndarray
    last: bool
    """Whether the video ends here."""
    finished: bool
    """Whether nothing more will come of this job."""


class Engine:
    def __init__(
        self,
        jobs: Sequence[Job],
        spec: EncoderSpec,
        fps: float,
        machine: Machine,
        encoders: Loaded | None = None,
    ) -> None:
        """`encoders` keeps the loaded encoder for the caller's next run."""
        self._encoders = {} if encoders is None else encoders
        self.meter = Meter(videos=len(jobs))
        self._jobs, self._spec, self._fps, self._machine = jobs, spec, fps, machine
        self._pool = machine.decoders(spec, fps)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with self._cleanup as cleanup:
            cleanup.enter_context(self._pool)
            self.expected_rows = sum(estimate_rows(self._jobs, self._fps, self._pool))
            self.meter.expected_frames = self.expected_rows * self._spec.frames_per_row
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._cleanup.close()
        if isinstance(error, RuntimeError) and "out of memory" in str(error):
            raise InputError("The GPU ran out of memory. Free some, or give another --device.") from error

    def run(self) -> Iterator[Computed | Broken | None]:
        """None comes between the results several times a second, for a caller with a clock to watch."""
        pool, meter, stage = self._pool, self.meter, None
        pool.submit(make_tasks(self._jobs, pool.setup, self._spec.frames_per_row))
        with Display(meter) as display:
            while not pool.finished:
                for event in pool.poll():
                    if isinstance(event, Broken):
                        meter.videos_done += 1
                        if stage:
                            stage.batcher.forget(event.key)
                        yield event
                        continue
                    stage = stage or self._start_device(event)
                    stage.take(event)
                    yield from self._results(stage, display)
                if stage:
                    yield from self._results(stage, display, flush=pool.finished)
                    display.update()
                yield None

    def _start_device(self, first: Frames | Ended) -> DeviceStage:
        """Left until a frame arrives: the decoders work meanwhile, and broken files need no torch."""
        from ovpipe.pipeline.extraction.device import DeviceStage

        stage = self._cleanup.enter_context(
            DeviceStage(self._spec, self._machine, self._pool, self.meter, first, self._encoders)
        )
        self._started = time.monotonic()
        return stage

    def _results(self, stage: DeviceStage, display: Display, *, flush: bool = False) -> Iterator[Computed]:
        meter = self.meter
        for segment, features in stage.batcher.advance(flush=flush):
            times = np.arange(segment.first_row, segment.first_row + segment.rows) / self._fps
            handed_on = time.monotonic()
            yield Computed(segment.key, segment.first_row, features, times, segment.last, segment.finished)
            now = time.monotonic()
            meter.writing_seconds += now - handed_on
            meter.seconds = now - self._started
            meter.frames += segment.rows * self._spec.frames_per_row
            meter.videos_done += segment.finished
            display.update()
