"""The run itself: decoders feed the encoders, and rows come out."""

from __future__ import annotations

import os
import time
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ovpipe.errors import InputError
from ovpipe.pipeline.decoding.events import Broken, Damaged, Ended, Frames
from ovpipe.pipeline.decoding.messages import SLOT_BYTES, Decoder
from ovpipe.pipeline.decoding.pool import DecoderPool
from ovpipe.pipeline.extraction.jobs import Job, Machine, Target
from ovpipe.pipeline.extraction.meter import Display, Meter
from ovpipe.pipeline.extraction.tasks import estimate_rows, make_tasks
from ovpipe.pipeline.storage.rows import Rows, join_stretches

if TYPE_CHECKING:
    from ovpipe.pipeline.extraction.device import DeviceStage

NVIDIA_DRIVER = Path("/dev/nvidiactl")


@dataclass(frozen=True, slots=True)
class Computed:
    """Consecutive rows of the job at position `key`, with the damage that was found since its last ones."""

    key: int
    first_row: int
    rows: Rows
    last: bool
    """Whether the video ends here."""
    finished: bool
    """Whether nothing more will come of this job."""


class Engine:
    """Keeps its decoding processes from one run to the next, for as long as it is referred to."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._idle: dict[int, DecoderPool] = {}  # By process, as a fork must not use its parent's pipes.
        weakref.finalize(self, _close_idle, self._idle)

    @contextmanager
    def start(self, jobs: Sequence[tuple[Target, Job]]) -> Iterator[Run]:
        """A run that starts during another gets decoders of its own."""
        pool = self._idle.pop(os.getpid(), None) or self._new_pool()
        try:
            with pool.one_run(), ExitStack() as cleanup:
                yield Run(jobs, self.machine, pool, cleanup)
        except RuntimeError as error:
            if "out of memory" in str(error):
                raise InputError("The GPU ran out of memory. Free some, or give another --device.") from error
            raise
        finally:
            if self._idle.setdefault(os.getpid(), pool) is not pool:
                pool.close()

    def _new_pool(self) -> DecoderPool:
        machine = self.machine
        decoder: Decoder = "decord" if machine.decoder == "decord" else "pyav"
        pool = DecoderPool(decoder, workers=machine.cores, timeout=machine.timeout)
        # Decoding starts before torch can say if there is a GPU, which must resize the first frames too.
        if machine.device != "cpu" and NVIDIA_DRIVER.exists():
            pool.most_frame_bytes = SLOT_BYTES
        return pool


def _close_idle(pools: dict[int, DecoderPool]) -> None:
    if pool := pools.pop(os.getpid(), None):
        pool.close()


class Run:
    """Jobs that name the same file share its decode."""

    def __init__(
        self, jobs: Sequence[tuple[Target, Job]], machine: Machine, pool: DecoderPool, cleanup: ExitStack
    ) -> None:
        self._jobs, self._machine, self._pool, self._cleanup = jobs, machine, pool, cleanup
        self._damage: dict[int, list[tuple[float, float]]] = defaultdict(list)
        self._unfinished = Counter(job.identity for _, job in jobs)
        self.expected_rows = estimate_rows(jobs, pool)
        self._done_rows: Counter[Target] = Counter()
        frames = sum(rows * target.spec.frames_per_row for target, rows in self.expected_rows.items())
        self.meter = Meter(videos=len(self._unfinished), expected_frames=frames)

    def results(self) -> Iterator[Computed | Broken | None]:
        """None comes between the results several times a second, for a caller with a clock to watch."""
        pool, stage = self._pool, None
        pool.submit(make_tasks(self._jobs))
        with Display(self.meter) as display:
            while not pool.finished:
                for event in pool.poll():
                    target = self._jobs[event.key][0]
                    if isinstance(event, Damaged):
                        self._damage[event.key].append((event.start, event.end))
                    elif isinstance(event, Broken):
                        self._finish(event.key)
                        if stage:
                            stage.forget(target, event.key)
                        yield event
                    else:
                        stage = stage or self._start_device(event)
                        stage.take(target, event)
                        yield from self._computed(stage, display)
                if stage:
                    yield from self._computed(stage, display, flush=pool.finished)
                    display.update()
                yield None

    def has_finished(self, job: Job) -> bool:
        """Whether every encoder is done with the job's video."""
        return not self._unfinished[job.identity]

    def _start_device(self, first: Frames | Ended) -> DeviceStage:
        """Left until a frame arrives: the decoders work meanwhile, and broken files need no torch."""
        from ovpipe.pipeline.extraction.device import DeviceStage

        stage = DeviceStage(self.expected_rows, self._machine, self._pool, self.meter, first)
        self._started = time.monotonic()
        return self._cleanup.enter_context(stage)

    def _computed(self, stage: DeviceStage, display: Display, *, flush: bool = False) -> Iterator[Computed]:
        meter = self.meter
        for segment, features in stage.advance(flush=flush):
            target = self._jobs[segment.key][0]
            times = np.arange(segment.first_row, segment.first_row + segment.rows) / target.feature_set.fps
            # A piece with no rows is kept only at a video's end, so damage waits for one that is.
            damage = self._damage.pop(segment.key, ()) if segment.rows or segment.last else ()
            rows = Rows(features, times, join_stretches(damage))
            if segment.finished:
                self._finish(segment.key)
            handed_on = time.monotonic()
            yield Computed(segment.key, segment.first_row, rows, segment.last, segment.finished)
            now = time.monotonic()
            meter.writing_seconds += now - handed_on
            meter.seconds = now - self._started
            meter.frames += segment.rows * target.spec.frames_per_row
            self._done_rows[target] += segment.rows
            shares = (self._done_rows[each] / due for each, due in self.expected_rows.items() if due)
            meter.slowest_share = min(shares, default=1)
            display.update()

    def _finish(self, key: int) -> None:
        video = self._jobs[key][1].identity
        self._unfinished[video] -= 1
        self.meter.videos_done += not self._unfinished[video]
