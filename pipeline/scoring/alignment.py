"""Bringing predictions from anywhere into line with the truth: its names, its split and its classes."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets import Video, comparable, match_spellings, match_videos
from ovpipe.pipeline.scoring.segments import Segments
from ovpipe.pipeline.scoring.truth import videos_of_split

logger = logging.getLogger(__name__)


def align(
    found: Segments,
    truth: Sequence[Video],
    *,
    split: str | None = None,
    classes: Collection[str] | None = None,
    exclude: Collection[str] = (),
) -> tuple[Segments, Segments]:
    """The predictions under the truth's names, and the true segments that count."""
    labels = set(Segments.from_videos(truth).labels)
    found = replace(
        found,
        videos=_renamed(found.videos, match_videos(set(found.videos), truth), truth[0].id, "videos"),
        labels=_renamed(
            found.labels, match_spellings(set(found.labels), labels, comparable), min(labels), "labels"
        ),
    )
    left_out = ids_named(exclude, truth)
    videos = [video for video in videos_of_split(truth, split) if video.id not in left_out]
    actual = Segments.from_videos(videos)
    if classes is not None:
        actual = actual.with_labels(
            _all_known(classes, match_spellings(classes, labels, comparable), min(labels), "class")
        )
    if left_out:
        found = found.take(np.array([video not in left_out for video in found.videos], dtype=bool))
    _warn_of_gaps(found, actual, videos, truth)
    return found, actual


def ids_named(names: Collection[str], truth: Sequence[Video]) -> set[str]:
    """A name that stands for no video is refused."""
    return _all_known(names, match_videos(names, truth), truth[0].id, "video")


def _renamed(names: np.ndarray, matches: Mapping[str, str], example: str, kind: str) -> np.ndarray:
    if unknown := set(names) - matches.keys():
        if not matches:
            raise InputError(
                f"The predictions and the truth share no {kind}: one has {min(unknown)!r}, "
                f"the other {example!r}. Name them alike."
            )
        logger.warning("%d predicted %s are not in the truth, such as %r.", len(unknown), kind, min(unknown))
    return np.fromiter(map(matches.get, names, names), object, len(names))


def _all_known(names: Collection[str], matches: Mapping[str, str], example: str, kind: str) -> set[str]:
    if unknown := set(names) - matches.keys():
        raise InputError(f"The truth has no {kind} {min(unknown)!r}. Its names look like {example!r}.")
    return set(matches.values())


def _warn_of_gaps(found: Segments, actual: Segments, scored: Sequence[Video], truth: Sequence[Video]) -> None:
    predicted = set(found.videos)
    if missed := set(actual.videos) - predicted:
        several = len({video.split for video in scored}) > 1
        advice = " The truth holds several splits: --split scores one." if several else ""
        logger.warning("%d labelled videos have no predictions and count as missed.%s", len(missed), advice)
    if outside := predicted.intersection(video.id for video in truth).difference(
        video.id for video in scored
    ):
        logger.warning(
            "%d predicted videos are in another split, so their detections count as false.", len(outside)
        )
    if backwards := int((found.bounds[:, 1] < found.bounds[:, 0]).sum()):
        logger.warning("%d predictions end before they start and count as false.", backwards)
