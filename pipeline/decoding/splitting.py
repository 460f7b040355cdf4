"""Cut a file's work into tasks of a few seconds, so that no file keeps the other cores idle."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ovpipe.pipeline.decoding.messages import Span, Task

PIXEL_SECONDS = 1280 * 720 * 60
# Each cut decodes half a group of pictures twice, which a shorter piece would not repay.
MIN_SECONDS, MAX_SECONDS = 30, 240


def split(task: Task, *, duration: float, pixels: int) -> tuple[Task, ...]:
    """All spans are cut at the same times, so that their pieces still share a decode.

    `duration` may be wrong: the last piece of a span keeps its open end.
    """
    seconds = min(max(PIXEL_SECONDS // max(pixels, 1), MIN_SECONDS), MAX_SECONDS)
    periods: dict[int, list[Span]] = defaultdict(list)
    for span in task.spans:
        for piece in _cut(span, duration, seconds):
            periods[round(piece.begins) // seconds].append(piece)
    groups: list[list[Span]] = []
    load = math.inf
    for _, pieces in sorted(periods.items()):
        extent = max(piece.ends(duration) for piece in pieces) - min(piece.begins for piece in pieces)
        if load + max(extent, 0) > seconds:
            groups.append([])
            load = 0
        groups[-1] += pieces
        load += extent
    return tuple(replace(task, spans=tuple(group), may_split=False) for group in groups)


def _cut(span: Span, duration: float, seconds: int) -> Iterator[Span]:
    """At each multiple of `seconds` in the file that leaves a fair piece on both sides."""
    rate, window, margin = span.sampling.rate, span.sampling.window, seconds / 4
    ends = min(span.ends(duration), duration)
    times = range(math.ceil((span.begins + margin) / seconds) * seconds, math.ceil(ends - margin), seconds)
    cuts = {math.ceil((time - span.start) * rate / window) * window for time in times}
    inside = sorted(cut for cut in cuts if span.stop is None or cut < span.stop)
    stops = [cut + span.sampling.lookahead for cut in inside]
    for first, stop in zip([span.first, *inside], [*stops, span.stop], strict=True):
        yield replace(span, first=first, stop=stop)
