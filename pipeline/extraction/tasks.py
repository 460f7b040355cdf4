"""From jobs, which count rows, to the decoders' tasks, which count samples."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ovpipe.pipeline.decoding.clock import exact
from ovpipe.pipeline.decoding.messages import Sampling, Span, Task
from ovpipe.pipeline.decoding.pool import DecoderPool
from ovpipe.pipeline.extraction.jobs import Job, Target
from ovpipe.pipeline.garbage import without_collecting

MEASURED_FILES = 256
MEASURING_SECONDS = 3


@without_collecting()
def make_tasks(jobs: Sequence[tuple[Target, Job]]) -> list[Task]:
    """One task a file, with all of its windows for all encoders. A span's key is its job's position."""
    samplings = {
        target: Sampling(target.rate, target.spec.window, target.spec.framing, target.spec.lookahead)
        for target in {target for target, _ in jobs}
    }
    spans: dict[tuple[str, float | None], list[Span]] = defaultdict(list)
    for key, (target, job) in enumerate(jobs):
        spans[job.path, job.video.frame_rate] += _spans(
            key, job, samplings[target], target.spec.frames_per_row
        )
    return [Task(path, tuple(each), frame_rate) for (path, frame_rate), each in spans.items()]


def _spans(key: int, job: Job, sampling: Sampling, frames_per_row: int) -> Iterator[Span]:
    start, length = 0.0, None
    if job.video.window:
        start, end = job.video.window
        length = max(1, math.ceil((exact(end) - exact(start)) * exact(sampling.rate)))
    rows = sampling.window // frames_per_row
    for first_row, stop_row in job.gaps:
        stop = None if stop_row is None else math.ceil(stop_row / rows) * sampling.window + sampling.lookahead
        first = first_row // rows * sampling.window
        if length is not None:
            stop, first = min(stop or length, length), min(first, length)
        yield Span(key, sampling, start, first, stop, length)


def estimate_rows(jobs: Sequence[tuple[Target, Job]], pool: DecoderPool) -> Counter[Target]:
    """The rows that each target will get. A video's length is its window's, labels', header's or peers'."""
    unknown = {
        job.path: job.video.frame_rate for _, job in jobs if not (job.video.window or job.video.duration)
    }
    sample = random.Random(0).sample(list(unknown), min(len(unknown), MEASURED_FILES))
    headers = pool.measure((Task(path, (), unknown[path]) for path in sample), patience=MEASURING_SECONDS)
    measured = {path: header.seconds for path, header in headers.items() if header.seconds}
    usual = sum(measured.values()) / max(len(measured), 1)
    rows: Counter[Target] = Counter()
    for target, job in jobs:
        start, end = job.video.window or (0, job.video.duration or measured.get(job.path) or usual)
        total = math.ceil((end - start) * target.feature_set.fps)
        rows[target] += sum(max(0, (stop or total) - first) for first, stop in job.gaps)
    return rows
