"""Answer requests for rows from what is known, and encode only what is not."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ovpipe.pipeline.datasets.records import Video
from ovpipe.pipeline.extraction.jobs import Failure, Job, Target
from ovpipe.pipeline.extraction.patchwork import Patchwork, RowRange
from ovpipe.pipeline.extraction.remembering import CacheWriter, Excerpt, Memory, Recalled
from ovpipe.pipeline.storage.rows import Rows, describe_damage, join_stretches

if TYPE_CHECKING:
    from ovpipe.pipeline.extraction.engine import Engine

Answer = tuple[Rows, ...] | Failure

logger = logging.getLogger(__name__)


class Question:
    """A request for one video's rows from each of some encoders."""

    def __init__(self, video: Video, sources: Sequence[tuple[Recalled, RowRange]]) -> None:
        self.video = video
        self.lacking = {recalled: rows for recalled, rows in sources if recalled.known.gaps([rows])}
        self.cause: str | None = None
        self._sources = sources

    def answer(self) -> Answer:
        if self.cause:
            return Failure(self.video, self.cause)
        each = [one.known.cut(rows, one.memory.target.feature_set.fps) for one, rows in self._sources]
        if self.video.window and not all(len(rows.times) for rows in each):
            start = self.video.window[0]
            return Failure(self.video, f"no video: the file ends before the window starts at {start:g} s")
        return tuple(each)

    def announce(self) -> tuple[Video, Answer]:
        """The video and its answer, with a warning of any damage in it."""
        answer = self.answer()
        stretches = () if isinstance(answer, Failure) else (one for rows in answer for one in rows.damaged)
        if damaged := join_stretches(stretches):
            logger.warning("%s %s", self.video.id, describe_damage(damaged))
        return self.video, answer


def ask(memories: Sequence[Memory], path: str, videos: Sequence[Video]) -> Iterator[Question]:
    """About one file, or windows of it."""
    earlier: dict[Memory, dict[Excerpt, Recalled]] = defaultdict(dict)
    path = str(Path(path).absolute())  # Decoders outlive a change of the working folder.
    for video in videos:
        excerpt = Excerpt(path, video.window, video.frame_rate)
        yield Question(video, [memory.recall(excerpt, earlier[memory]) for memory in memories])


@dataclass
class _Shortfall:
    """The rows that an excerpt lacks, and the questions that wait for them."""

    recalled: Recalled
    questions: list[Question]
    parts: list[Patchwork] = field(default_factory=list)

    def job(self) -> tuple[Target, Job]:
        recalled, excerpt = self.recalled, self.recalled.excerpt
        gaps = recalled.known.gaps(question.lacking[recalled] for question in self.questions)
        video = replace(self.questions[0].video, window=excerpt.window)
        return recalled.memory.target, Job(video, excerpt.path, gaps)

    def finish(self, cache: CacheWriter, cause: str | None = None) -> Iterator[tuple[Video, Answer]]:
        """Give the answers that waited for nothing else."""
        recalled = self.recalled
        if cause is None:
            recalled.known = Patchwork.join([recalled.known, *self.parts])
            self.parts.clear()
            cache.keep(recalled)
        for question in self.questions:
            del question.lacking[recalled]
            question.cause = question.cause or cause
            if not question.lacking:
                yield question.announce()


def encode_and_answer(questions: list[Question], engine: Engine) -> Iterator[tuple[Video, Answer]]:
    """It empties `questions`, so that a video's rows are freed once the caller has done with them."""
    from ovpipe.pipeline.decoding.events import Broken

    shortfalls = _find_shortfalls(questions)
    questions.clear()
    jobs = [shortfall.job() for shortfall in shortfalls.values()]
    with engine.start(jobs) as run, closing(CacheWriter()) as cache:
        for result in run.results():
            # Rows can still come of a job that has failed.
            if result is None or result.key not in shortfalls:
                continue
            if isinstance(result, Broken):
                yield from shortfalls.pop(result.key).finish(cache, result.cause)
                continue
            part = Patchwork.of(result.rows, first_row=result.first_row, last=result.last)
            shortfalls[result.key].parts.append(part)
            if result.finished:
                yield from shortfalls.pop(result.key).finish(cache)


def _find_shortfalls(questions: Sequence[Question]) -> dict[int, _Shortfall]:
    waiting: dict[Recalled, list[Question]] = defaultdict(list)
    for question in questions:
        for recalled in question.lacking:
            waiting[recalled].append(question)
    return {key: _Shortfall(*each) for key, each in enumerate(waiting.items())}
