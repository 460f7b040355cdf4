"""`ovpipe score`: anyone's detections against any annotations that ovpipe reads."""

import logging
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ovpipe.errors import InputError
from ovpipe.pipeline.concepts.bank import read_names
from ovpipe.pipeline.datasets import Video, plain_id, read_annotations
from ovpipe.pipeline.datasets.files import without_video_suffix
from ovpipe.pipeline.datasets.names import comparable
from ovpipe.pipeline.datasets.splits import split_named
from ovpipe.pipeline.scoring.precision import Precision, mean_average_precision
from ovpipe.pipeline.scoring.predictions import read_predictions
from ovpipe.pipeline.scoring.protocols import DEFAULT_TIOU
from ovpipe.pipeline.scoring.segments import Segments, actions_of

logger = logging.getLogger(__name__)


def score_detections(
    predictions: str | Path,
    *,
    truth: str | Path,
    tiou: Sequence[float] = DEFAULT_TIOU,
    split: str | None = None,
    classes: str | Path | None = None,
    exclude: Collection[str] = (),
) -> Precision:
    """All of the truth counts, unless `split`, a file of `classes` or `exclude` leaves some out."""
    found = read_predictions(Path(predictions))
    videos = _read_truth(Path(truth))
    ids, labels = {video.id for video in videos}, set(Segments.from_videos(videos).labels)
    found = replace(
        found,
        videos=_respell(found.videos, ids, _plain_video, "videos"),
        labels=_respell(found.labels, labels, comparable, "labels"),
    )
    left_out = set(_require_known(exclude, ids, _plain_video, "video"))
    videos = tuple(video for video in videos_of_split(videos, split) if video.id not in left_out)
    actual = Segments.from_videos(videos)
    if classes is not None:
        actual = actual.with_labels(_require_known(read_names(classes), labels, comparable, "class"))
    if left_out:
        found = found.take(np.array([video not in left_out for video in found.videos], dtype=bool))
    _note_gaps(found, actual, videos)
    return mean_average_precision(found, actual, tiou)


def videos_of_split(videos: Sequence[Video], split: str | None) -> list[Video]:
    if split is None:
        return list(videos)
    name = split_named(split) or split
    if chosen := [video for video in videos if video.split == name]:
        return chosen
    present = ", ".join(sorted({video.split for video in videos if video.split})) or "none"
    raise InputError(f"No video is in the split {split!r}. The splits here are: {present}.")


def with_truth(videos: Sequence[Video], truth: Path) -> list[Video]:
    """The videos with the annotations that `truth` has for their ids, or else for their paths from it."""
    notes = {video.id: video.annotations for video in _read_truth(truth)}
    folder = truth.absolute().parent.resolve()
    paths = {video.id: os.path.relpath(video.path, folder) for video in videos if video.path}
    spellings = match_spellings([*(video.id for video in videos), *paths.values()], set(notes), _plain_video)
    if not spellings:
        raise InputError(
            f"{truth} names none of these videos: it has {min(notes)!r}, "
            f"and they have ids such as {videos[0].id!r}. Name them alike."
        )
    matches = [spellings.get(video.id) or spellings.get(paths.get(video.id, "")) for video in videos]
    if None in matches:
        logger.warning("%d of these videos are not in %s.", matches.count(None), truth)
    return [
        replace(video, annotations=notes[match] if match else ())
        for video, match in zip(videos, matches, strict=True)
    ]


def match_spellings(names: Collection[str], known: set[str], plain: Callable[[str], str]) -> dict[str, str]:
    """The known name for each of `names` that equals one, or that reads the same as exactly one."""
    alike: dict[str, list[str]] = {}
    for name in known:
        alike.setdefault(plain(name), []).append(name)
    matches = {name: [name] if name in known else alike.get(plain(name), []) for name in names}
    return {name: match[0] for name, match in matches.items() if len(match) == 1}


def _read_truth(path: Path) -> tuple[Video, ...]:
    videos = read_annotations(path)
    if not any(map(actions_of, videos)):
        raise InputError(f"{path} has no segment with a label, a start and an end.")
    return videos


def _plain_video(name: str) -> str:
    return plain_id(without_video_suffix(name.replace("\\", "/")))


def _respell(names: np.ndarray, known: set[str], plain: Callable[[str], str], kind: str) -> np.ndarray:
    distinct = set(names)
    spellings = match_spellings(distinct, known, plain)
    if unknown := distinct - spellings.keys():
        if not spellings:
            raise InputError(
                f"The predictions and the truth share no {kind}: one has {min(unknown)!r}, "
                f"the other {min(known)!r}. Name them alike."
            )
        logger.warning("%d predicted %s are not in the truth, such as %r.", len(unknown), kind, min(unknown))
    return np.fromiter(map(spellings.get, names, names), object, len(names))


def _require_known(
    names: Collection[str], known: set[str], plain: Callable[[str], str], kind: str
) -> list[str]:
    spellings = match_spellings(names, known, plain)
    if unknown := set(names) - spellings.keys():
        raise InputError(f"The truth has no {kind} {min(unknown)!r}. Its names look like {min(known)!r}.")
    return list(spellings.values())


def _note_gaps(found: Segments, actual: Segments, videos: Sequence[Video]) -> None:
    if missed := set(actual.videos) - set(found.videos):
        several = len({video.split for video in videos}) > 1
        advice = " The truth holds several splits: --split scores one." if several else ""
        logger.warning("%d labelled videos have no predictions and count as missed.%s", len(missed), advice)
    if backwards := int((found.bounds[:, 1] < found.bounds[:, 0]).sum()):
        logger.warning("%d predictions end before they start and count as false.", backwards)
