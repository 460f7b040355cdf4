"""A counter that loads once and answers many questions."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ovpipe.arguments import as_list
from ovpipe.errors import InputError
from ovpipe.pipeline.counting import rhythm
from ovpipe.pipeline.counting.records import Count
from ovpipe.pipeline.datasets import Video, comparable, distinct
from ovpipe.pipeline.extraction import Extractor, Failure, VideoLike, as_video, extract_together
from ovpipe.pipeline.storage.layout import check_optional_store
from ovpipe.pipeline.storage.rows import Rows

if TYPE_CHECKING:
    from ovpipe.pipeline.counting.naming import BoutLabeller
    from ovpipe.pipeline.counting.trained import TrainedCounter

MAX_TEXTS = 100

logger = logging.getLogger(__name__)


class Counter:
    """Counts whatever repeats, or the actions that texts name. It needs no checkpoint.

    Rows are read from `store` when it has them. Others are kept in the user's cache, unless `cache` is False.
    """

    def __init__(
        self,
        checkpoint: str | Path | None = None,
        *,
        store: str | Path | None = None,
        cache: bool = True,
        device: str | None = None,
    ) -> None:
        check_optional_store(store)
        self._options: dict[str, Any] = {"store": store, "cache": cache, "device": device}
        self._trained: TrainedCounter | None = None
        if checkpoint is None:
            self._extractor = Extractor(rhythm.ENCODER, fps=rhythm.FPS, **self._options)
        else:
            from ovpipe.pipeline.counting.trained import encoder_options, open_counter  # Imports torch.

            self._trained = open_counter(checkpoint, device)
            self._extractor = Extractor(**encoder_options(self._trained.feature_set), **self._options)
            self._trained.checkpoint.require_features(self._extractor.feature_set.name)

    def __call__(
        self, video: VideoLike, texts: Sequence[str] = (), *, frame_rate: float | None = None
    ) -> Count:
        """`frame_rate` is for an array of frames, or a folder of them."""
        with as_video(video, frame_rate) as source:
            ((_, result),) = self.each([source], texts)
        if isinstance(result, Failure):
            raise result.as_error()
        return result

    def each(
        self, videos: Iterable[Video], texts: Sequence[str] = ()
    ) -> Iterator[tuple[Video, Count | Failure]]:
        """One result for each video, as it finishes. This is faster than a call for each."""
        texts = check_texts(texts)
        extractors = [self._extractor]
        if texts and not (self._trained and self._trained.knows_text):
            extractors.append(self._labeller.extractor)
        for video, rows in extract_together(extractors, videos):
            yield video, rows if isinstance(rows, Failure) else self._count(video, texts, *rows)

    @cached_property
    def _labeller(self) -> BoutLabeller:
        from ovpipe.pipeline.counting.naming import BoutLabeller  # Only texts need it.

        return BoutLabeller(**self._options)

    def _count(self, video: Video, texts: tuple[str, ...], rows: Rows, looks: Rows | None = None) -> Count:
        fps = self._extractor.feature_set.fps
        if self._trained is None:
            count = rhythm.count_rhythms(rows.features, fps)
        else:
            count = self._trained.count_texts(rows.features, texts if looks is None else ())
        if looks is not None:
            named = self._labeller.keep_named(count, looks, texts)
            if others := count.count - named.count:
                logger.info("%s: left out %d repetitions that no text fits.", video.id, others)
            count = named
        return replace(count, texts=texts, seconds=len(rows.features) / fps, damaged=rows.damaged)


def check_texts(texts: Sequence[str]) -> tuple[str, ...]:
    """A text that is given twice would compete with itself, so only its first spelling stays."""
    texts = as_list(texts)
    if not all(map(comparable, texts)):
        raise InputError("--text is empty. Name an action, or leave it out to count whatever repeats.")
    if len(texts) > MAX_TEXTS:
        raise InputError(f"{len(texts):,} texts are over the limit of {MAX_TEXTS}. Ask in several runs.")
    return tuple(distinct(texts))
