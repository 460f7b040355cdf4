"""Videos with counts, as training and scoring see them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.records import Annotation, Video
from ovpipe.pipeline.scoring.truth import videos_of_split
from ovpipe.pipeline.storage import Record, Store


@dataclass(frozen=True, eq=False)
class Clip:
    video: Video
    ratings: tuple[Annotation, ...]
    """Those with a count. Where a dataset has only class names, they serve as the descriptions."""
    record: Record | None
    fps: float

    @cached_property
    def rows(self) -> int:
        return self.record.rows if self.record else 0

    @cached_property
    def first_time(self) -> float:
        return float(self.record.times[0]) if self.record else 0.0

    @cached_property
    def own_fps(self) -> float:
        return self.record.fps if self.record else self.fps

    @property
    def duration(self) -> float:
        return self.rows / self.fps

    @property
    def version(self) -> str:
        """Changes with the video's content, and not with its name."""
        return self.record.version if self.record else ""

    @cached_property
    def descriptions(self) -> list[str]:
        return [rating.description for rating in self.ratings if rating.description]

    def read(self, first_row: int = 0, stop_row: int | None = None) -> np.ndarray:
        """(rows, tokens, channels)"""
        assert self.record is not None
        return as_tokens(self.record.read(first_row, stop_row))

    def on_row_clock(self, rating: Annotation) -> Annotation:
        """The rating as if row k were at k / fps. Imported rows can start later, and have their own rate."""

        def convert(seconds: float) -> float:
            return (seconds - self.first_time) * (self.own_fps / self.fps)

        return replace(
            rating,
            start=None if rating.start is None else convert(rating.start),
            end=None if rating.end is None else convert(rating.end),
            cycles=tuple((convert(start), convert(end)) for start, end in rating.cycles),
        )

    def with_other_bouts(self, rating: Annotation, *, same_description: bool) -> list[Annotation]:
        """A rating and the agreed ones at other times: further bouts, not further opinions of the same."""
        bouts = [rating]
        for other in self.ratings:
            wanted = other.description == rating.description or not same_description
            if other.agreed and wanted and all(_apart(other, bout) for bout in bouts):
                bouts.append(other)
        return [self.on_row_clock(bout) for bout in sorted(bouts, key=lambda bout: bout.start or 0)]


def counted_clips(store: Store, split: str) -> list[Clip]:
    clips = all_counted_clips(store)
    name = store.dataset.name
    if not clips:
        raise InputError(
            f"{name} has no counts. Give `ovpipe features` a CSV with the columns video and count."
        )
    chosen = {video.id for video in videos_of_split([clip.video for clip in clips], split)}
    return [clip for clip in clips if clip.video.id in chosen]


def all_counted_clips(store: Store) -> list[Clip]:
    clips = []
    for video in store.dataset.videos:
        ratings = tuple(
            replace(rating, description=rating.description or _words(rating.label))
            for rating in video.annotations
            if rating.count is not None
        )
        if ratings:
            clips.append(Clip(video, ratings, store.get(video.id), store.feature_set.fps))
    return clips


def as_tokens(rows: np.ndarray) -> np.ndarray:
    """(rows, tokens, channels), from one vector a row or from a grid."""
    return rows.reshape(len(rows), -1, rows.shape[-1])


def padded(tokens: Sequence[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A batch of equal length, and the mask of its real rows."""
    batch = np.zeros((len(tokens), rows, *tokens[0].shape[1:]), np.float16)
    for slot, part in zip(batch, tokens, strict=True):
        slot[: len(part)] = part
    return batch, np.arange(rows) < np.array([len(part) for part in tokens])[:, None]


def _apart(first: Annotation, second: Annotation) -> bool:
    if first.start is None or first.end is None or second.start is None or second.end is None:
        return False
    return first is not second and min(first.end, second.end) <= max(first.start, second.start)


def _words(label: str | None) -> str | None:
    return label and re.sub(r"[_\s]+", " ", label)
