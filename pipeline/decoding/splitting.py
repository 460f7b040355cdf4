"""Cut a file's work into tasks of a few seconds, so that no file keeps the other cores idle."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ovpipe.pipeline.decoding.messages import Setup, Span, Task

PIXEL_SECONDS = 1280 * 720 * 60
# Each cut decodes half a group of pictures twice, which a shorter piece would not repay.
MIN_SECONDS, MAX_SECONDS = 30, 240


def split(task: Task, setup: Setup, *, duration: float, pixels: int) -> tuple[Task, ...]:
    """`duration` may be wrong: the last piece of a span keeps its open end."""
    seconds = min(max(PIXEL_SECONDS / max(pixels, 1), MIN_SECONDS), MAX_SECONDS)
    budget = math.ceil(seconds * setup.rate / setup.window) * setup.window
    groups: list[list[Span]] = [[]]
    load = 0
    for span in task.spans:
        stop = span.stop or math.ceil((duration - span.start) * setup.rate)
        for piece in _cut(span, stop, budget):
            samples = (piece.stop or stop) - piece.first
            if groups[-1] and load + samples > budget:
                groups.append([])
                load = 0
            groups[-1].append(piece)
            load += samples
    return tuple(replace(task, spans=tuple(group), may_split=False) for group in groups)


def _cut(span: Span, stop: int, budget: int) -> Iterator[Span]:
    firsts = range(span.first, max(span.first + 1, stop - budget // 4), budget)
    for first in firsts:
        yield replace(span, first=first, stop=span.stop if first == firsts[-1] else first + budget)
