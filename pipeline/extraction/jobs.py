"""What a run is asked to do, and on what."""

import importlib.util
import math
import os
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from ovpipe.errors import InputError
from ovpipe.models.encoders import EncoderSpec
from ovpipe.pipeline.datasets.records import Video
from ovpipe.pipeline.decoding.clock import exact
from ovpipe.pipeline.decoding.messages import Decoder, Setup, Span, Task
from ovpipe.pipeline.decoding.pool import DecoderPool

MAX_WORKERS = 64
MEASURED_FILES = 256
MEASURING_SECONDS = 3

DecoderChoice = Literal["auto", "pyav", "decord"]


@dataclass(frozen=True, kw_only=True)
class Machine:
    """How a run uses the hardware. None of it changes which feature set the rows belong to."""

    device: str | None = None
    """Several, with commas between them, get a worker process each."""
    scheduler: str | None = None
    decoder: DecoderChoice = "auto"
    """`auto` is PyAV on the CPU cores, and NVDEC beside them on a GPU."""
    workers: int | None = None
    timeout: float = 60.0
    """Seconds without progress after which a decoder is killed."""
    compile: bool | None = None
    """None compiles when the rest of the run would repay it."""

    def __post_init__(self) -> None:
        if self.decoder not in get_args(DecoderChoice):
            raise InputError(
                f"The decoder is one of {', '.join(get_args(DecoderChoice))}, not {self.decoder!r}."
            )
        if self.decoder == "decord" and importlib.util.find_spec("decord") is None:
            raise InputError("decord is not installed. Run `pip install decord`, or leave --decoder out.")
        if self.scheduler and len(self.devices) > 1:
            raise InputError(
                "With --scheduler, each worker has one device. Set CUDA_VISIBLE_DEVICES for each."
            )
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise InputError(f"There can be 1 to {MAX_WORKERS} decoding workers, not {self.workers}.")
        if not self.timeout >= 1:
            raise InputError(f"The timeout must be at least 1 second, not {self.timeout}.")

    @property
    def devices(self) -> list[str]:
        return self.device.split(",") if self.device else []

    @property
    def cores(self) -> int:
        return min(self.workers or _cores(), MAX_WORKERS)

    def part(self, index: int) -> "Machine":
        """One device, with its share of the cores."""
        return replace(
            self,
            device=self.devices[index],
            workers=self.workers or min(max(1, _cores() // len(self.devices)), MAX_WORKERS),
        )

    def decoders(self, spec: EncoderSpec, fps: float) -> DecoderPool:
        decoder: Decoder = "decord" if self.decoder == "decord" else "pyav"
        setup = Setup(decoder, fps * spec.frames_per_row, spec.window, spec.framing)
        return DecoderPool(setup, workers=self.cores, timeout=self.timeout)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True, slots=True)
class Job:
    video: Video
    path: str
    gaps: Sequence[tuple[int, int | None]] = ((0, None),)
    """The rows to compute, as (first, stop). A stop of None is the end."""


@dataclass(frozen=True, slots=True)
class Failure:
    video: Video
    cause: str


def make_tasks(jobs: Sequence[Job], setup: Setup, frames_per_row: int) -> list[Task]:
    """One task a file, with all of its windows in order. A span's key is its job's position."""
    spans: dict[str, list[Span]] = defaultdict(list)
    for key, job in enumerate(jobs):
        spans[job.path] += _spans(key, job, setup, frames_per_row)
    return [Task(path, tuple(sorted(each, key=lambda span: span.start))) for path, each in spans.items()]


def _spans(key: int, job: Job, setup: Setup, frames_per_row: int) -> Iterator[Span]:
    start, length = 0.0, None
    if job.video.window:
        start, end = job.video.window
        length = max(1, math.ceil((exact(end) - exact(start)) * exact(setup.rate)))
    rows = setup.window // frames_per_row
    for first_row, stop_row in job.gaps:
        stop = None if stop_row is None else math.ceil(stop_row / rows) * setup.window
        first = first_row // rows * setup.window
        if length is not None:
            stop, first = min(stop or length, length), min(first, length)
        yield Span(key, start, first, stop, length)


def estimate_rows(jobs: Sequence[Job], fps: float, pool: DecoderPool) -> list[int]:
    """The rows that each job will give: from its window, its annotations, its header or its peers."""
    unknown = list(dict.fromkeys(job.path for job in jobs if not (job.video.window or job.video.duration)))
    sample = random.Random(0).sample(unknown, min(len(unknown), MEASURED_FILES))
    measured = {
        path: header.seconds for path, header in pool.measure(sample, patience=MEASURING_SECONDS).items()
    }
    usual = sum(measured.values()) / max(len(measured), 1)

    def rows(job: Job) -> int:
        start, end = job.video.window or (0, job.video.duration or measured.get(job.path) or usual)
        total = math.ceil((end - start) * fps)
        return sum(max(0, (stop or total) - first) for first, stop in job.gaps)

    return [rows(job) for job in jobs]
