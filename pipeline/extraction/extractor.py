"""The rows of any video: from a store, from the user's cache, or else from the encoder."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ovpipe.models.encoders import find_encoder
from ovpipe.pipeline.datasets.records import Video
from ovpipe.pipeline.extraction.jobs import Failure, Machine, Target
from ovpipe.pipeline.extraction.questions import Answer, Question, ask, encode_and_answer
from ovpipe.pipeline.extraction.remembering import Memory
from ovpipe.pipeline.extraction.video_like import VideoLike, as_video, video_at
from ovpipe.pipeline.storage.rows import Rows

if TYPE_CHECKING:
    from ovpipe.pipeline.extraction.engine import Engine

MISSING = "missing: there is no such file"


class Extractor:
    """An encoder at a rate. It loads at the first video that needs it, and then stays loaded.

    Rows are read from `store` when it has them. Others are kept in the user's cache, unless `cache` is False.
    """

    def __init__(
        self,
        encoder: str = "clip",
        *,
        fps: float | None = None,
        grid: int | None = None,
        store: Path | str | None = None,
        cache: bool = True,
        device: str | None = None,
    ) -> None:
        self.spec = find_encoder(encoder, grid=grid)
        self._memory = Memory(Target(self.spec, fps), store, cache)
        self.feature_set = self._memory.target.feature_set
        self._machine = Machine(device=device)

    def __call__(self, video: VideoLike, *, frame_rate: float | None = None) -> Rows:
        """`frame_rate` is for an array of frames, or a folder of them."""
        with as_video(video, frame_rate) as source:
            ((_, rows),) = self.each([source])
        if isinstance(rows, Failure):
            raise rows.as_error()
        return rows

    def each(self, videos: Iterable[Video | str | Path]) -> Iterator[tuple[Video, Rows | Failure]]:
        """One result for each video, as it finishes. This is faster than a call for each."""
        for video, result in extract_together([self], videos):
            yield video, result if isinstance(result, Failure) else result[0]

    def known(self, video: Video | str | Path) -> Rows | None:
        """The rows, if they can be had with no encoding."""
        video = video if isinstance(video, Video) else video_at(video)
        if not video.path:
            return None
        (question,) = ask([self._memory], video.path, [video])
        answer = None if question.lacking else question.answer()
        return answer[0] if isinstance(answer, tuple) else None

    @cached_property
    def _engine(self) -> Engine:
        from ovpipe.pipeline.extraction.engine import Engine  # Known rows need no FFmpeg.

        return Engine(self._machine)


def extract_together(
    extractors: Sequence[Extractor], videos: Iterable[Video | str | Path]
) -> Iterator[tuple[Video, Answer]]:
    """Each video with every extractor's rows for it, from one decode. They run on the first one's device."""
    files: dict[str, list[Video]] = defaultdict(list)
    for given in videos:
        video = given if isinstance(given, Video) else video_at(given)
        if video.path is None:
            yield video, Failure(video, MISSING)
        else:
            files[video.path].append(video)
    memories = [extractor._memory for extractor in extractors]
    unanswered: list[Question] = []
    for path, windows in files.items():
        for question in ask(memories, path, windows):
            if question.lacking:
                unanswered.append(question)
            else:
                yield question.announce()
    if unanswered:
        yield from encode_and_answer(unanswered, extractors[0]._engine)


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoded(Rows):
    """Rows that name their video."""

    video: Video


def encode_videos(
    videos: Iterable[Video],
    *,
    encoder: str = "clip",
    fps: float | None = None,
    grid: int | None = None,
    device: str | None = None,
) -> Iterator[Encoded | Failure]:
    """Yield one result for each video as it finishes. Nothing is read from a store or a cache, or kept."""
    for video, rows in Extractor(encoder, fps=fps, grid=grid, cache=False, device=device).each(videos):
        if isinstance(rows, Failure):
            yield rows
        else:
            yield Encoded(rows.features, rows.times, rows.damaged, video=video)
