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
from ovpipe.pipeline.extraction.remembering import Excerpt, Keeper, Memory, Recalled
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
        if self.video.window is None:
            if damaged := join_stretches(stretch for rows in each for stretch in rows.damaged):
                logger.warning("%s %s", self.video.id, describe_damage(damaged))
        elif not all(len(rows.times) for rows in each):
            start = self.video.window[0]
            return Failure(self.video, f"no video: the file ends before the window starts at {start:g} s")
        return tuple(each)


def ask(memories: Sequence[Memory], path: str, videos: Sequence[Video]) -> Iterator[Question]:
    """About one file, or windows of it."""
    earlier: dict[Memory, dict[Excerpt, Recalled]] = defaultdict(dict)
    path = str(Path(path).absolute())  # Decoders outlive a change of the working folder.
    for video in videos:
        excerpt = Excerpt(path, video.window, video.frame_rate)
        yield Question(video, [memory.recall(excerpt, earlier[memory]) for memory in memories])


@dataclass
class _Repair:
    """The encoding of the rows that an excerpt lacks."""

    recalled: Recalled
    questions: list[Question]
    parts: list[Patchwork] = field(default_factory=list)

    def job(self) -> tuple[Target, Job]:
        recalled, excerpt = self.recalled, self.recalled.excerpt
        gaps = recalled.known.gaps(question.lacking[recalled] for question in self.questions)
        video = replace(self.questions[0].video, window=excerpt.window)
        return recalled.memory.target, Job(video, excerpt.path, gaps)

    def finish(self, keeper: Keeper, cause: str | None = None) -> Iterator[tuple[Video, Answer]]:
        """Give the answers that waited for nothing else."""
        recalled = self.recalled
        if cause is None:
            recalled.known = Patchwork.join([recalled.known, *self.parts])
            self.parts.clear()
            keeper.keep(recalled)
        for question in self.questions:
            del question.lacking[recalled]
            question.cause = question.cause or cause
            if not question.lacking:
                yield question.video, question.answer()


def encode_and_answer(questions: list[Question], engine: Engine) -> Iterator[tuple[Video, Answer]]:
    """It empties `questions`, so that a video's rows are freed once the caller has done with them."""
    from ovpipe.pipeline.decoding.events import Broken

    repairs = _plan_repairs(questions)
    questions.clear()
    with engine.start([repair.job() for repair in repairs.values()]) as run, closing(Keeper()) as keeper:
        for result in run.results():
            if result is None or result.key not in repairs:  # Rows can still come of a job that has failed.
                continue
            if isinstance(result, Broken):
                yield from repairs.pop(result.key).finish(keeper, result.cause)
                continue
            repairs[result.key].parts.append(
                Patchwork.of(result.rows, first_row=result.first_row, last=result.last)
            )
            if result.finished:
                yield from repairs.pop(result.key).finish(keeper)


def _plan_repairs(questions: Sequence[Question]) -> dict[int, _Repair]:
    waiting: dict[Recalled, list[Question]] = defaultdict(list)
    for question in questions:
        for recalled in question.lacking:
            waiting[recalled].append(question)
    return {key: _Repair(*each) for key, each in enumerate(waiting.items())}
