"""Open the features that a task can use, where a store holds others too."""

from pathlib import Path

from ovpipe.pipeline.storage.choosing import FeatureSource, choose_sources, goes_by
from ovpipe.pipeline.storage.reading import Store


def open_for_detection(
    store: Path | str, dataset: str | None, encoder: str | None, fps: float | None, besides: str | None = None
) -> Store:
    """`besides` names an encoder that is not meant."""
    wishes = (
        _has_segments,
        lambda source: not (besides and goes_by(source.feature_set, besides)),
        has_clip_rows,
    )
    return Store(*choose_sources(store, *wishes, dataset=dataset, encoder=encoder, fps=fps))


def open_for_counting(
    store: Path | str, dataset: str | None, encoder: str | None, fps: float | None
) -> Store:
    wishes = (
        _has_counts,
        lambda source: source.feature_set.family != "clip",  # Its rate and its rows miss quick movement.
        lambda source: source.feature_set.family == "flow",
    )
    return Store(*choose_sources(store, *wishes, dataset=dataset, encoder=encoder, fps=fps))


def has_clip_rows(source: FeatureSource) -> bool:
    return source.feature_set.may_be_clip


def _has_segments(source: FeatureSource) -> bool:
    videos = source.read_dataset().videos
    return any(note.label and note.end is not None for video in videos for note in video.annotations)


def _has_counts(source: FeatureSource) -> bool:
    return any(note.count is not None for video in source.read_dataset().videos for note in video.annotations)
