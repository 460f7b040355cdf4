"""From a source of labels to labelled videos: read them, find the files, draw the splits, time the frames."""

import logging
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ovpipe.pipeline.datasets.file_lookup import find_files
from ovpipe.pipeline.datasets.folders import Listing, ids_for, without_video_suffix
from ovpipe.pipeline.datasets.names import folded_stem, is_absolute
from ovpipe.pipeline.datasets.parsing.text import MAX_FILE_BYTES
from ovpipe.pipeline.datasets.readers.document import Document
from ovpipe.pipeline.datasets.readers.entry import Entry
from ovpipe.pipeline.datasets.readers.forms import Reading, possible_files, read_file, read_files
from ovpipe.pipeline.datasets.readers.ovr import is_consistent
from ovpipe.pipeline.datasets.records import LabelSource, Video
from ovpipe.pipeline.datasets.splits import draw_splits
from ovpipe.pipeline.datasets.timing import needs_rate, put_in_seconds

logger = logging.getLogger(__name__)

Lister = Callable[[Path], Listing]


def read_source(
    source: LabelSource, list_folder: Lister, *, check_times: bool = True
) -> tuple[Reading, LabelSource] | None:
    """The labels, and the source with the checksums of their files. None if there are no labels."""
    document = partial(
        Document, time_unit=source.time_unit, frame_rate=source.frame_rate, check_times=check_times
    )
    place = Path(source.path)
    if not place.is_dir() and (place.exists() or source.reader is None):
        source = replace(source, checksums=_checksums([place]))
        return read_file(document(place), source.reader), source
    for folder in dict.fromkeys((place, Path(source.videos)) if source.reader else (place,)):
        files = possible_files(list_folder(folder), source.reader)
        source = replace(source, path=str(folder), checksums=_checksums(files))
        if reading := read_files(map(document, files), source.reader, folder):
            return reading, source
    return None


def has_changed(source: LabelSource, list_folder: Lister) -> bool:
    """A built-in dataset's folder is not searched for new files, since it may hold a million videos too."""
    files = [Path(path) for path, _ in source.checksums]
    if source.reader is None and Path(source.path).is_dir():
        files = possible_files(list_folder(Path(source.path)), None)
    return _checksums(files) != source.checksums


def _checksums(files: Sequence[Path]) -> tuple[tuple[str, int], ...]:
    """Files that cannot be read have none. Reading them names the cause."""
    found = []
    for path in files:
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
                found.append((str(path), zlib.crc32(path.read_bytes())))
    return tuple(found)


def needs_files(entries: Sequence[Entry], source: LabelSource) -> bool:
    """Whether only the files can tell a frame rate, or that two names are one video."""
    if not source.frame_rate and any(entry.in_frames and not entry.rate for entry in entries):
        return True
    names = [folded_stem(entry.file) for entry in entries if entry.file]
    return len(set(names)) < len(names)


def label_videos(
    entries: list[Entry],
    source: LabelSource,
    listing: Listing | None,
    known: Sequence[Video] = (),
    *,
    draw: bool = True,
    must_time_all: bool = False,
) -> list[Video]:
    """Without a listing no file is looked for. `known` videos count even if their files are gone."""
    by_path = {video.path: video for video in known if video.path}
    if listing is not None:
        entries = find_files(entries, listing, by_path, uncut=source.uncut)
    if draw and source.reader is None:
        _fill_splits(entries)
    frame_rates = {path: video.frame_rate for path, video in by_path.items() if video.frame_rate}
    if source.frame_rate:
        frame_rates |= {e.path: source.frame_rate for e in entries if e.path and Path(e.path).is_dir()}
    if waiting := list(filter(needs_rate, entries)):
        given = None if frame_rates else source.frame_rate  # With folders of frames about, it is theirs.
        remembered = {video.path or video.id: video.native_rate for video in known}
        for entry in waiting:
            own = frame_rates.get(entry.path or "") or remembered.get(entry.path or entry.id)
            entry.rate = given or entry.rate or own
        put_in_seconds(waiting, must_all=must_time_all)
    videos = [
        Video(
            entry.id,
            entry.path,
            window=None if entry.already_cut else entry.window,
            split=entry.split,
            duration=entry.duration,
            annotations=tuple(entry.annotations),
            frame_rate=frame_rates.get(entry.path or ""),
            native_rate=entry.rate,
        )
        for entry in entries
    ]
    if source.consistent:
        videos = list(filter(is_consistent, videos))
    if source.whole_folder and listing is not None:
        return _under_folders_ids(videos, listing, source.frame_rate)
    return videos


def videos_in(listing: Listing, frame_rate: float | None) -> list[Video]:
    frames = set(listing.frame_folders)
    return [
        Video(id, listing.prefix + relative, frame_rate=frame_rate if relative in frames else None)
        for relative, id in ids_for(listing.videos).items()
    ]


def _under_folders_ids(labelled: Sequence[Video], listing: Listing, frame_rate: float | None) -> list[Video]:
    """All of a folder's videos. Whole files keep the folder's ids, so labels do not redo their features."""
    below = {
        v.path.removeprefix(listing.prefix) for v in labelled if v.path and v.path.startswith(listing.prefix)
    }
    files = videos_in(replace(listing, videos=sorted(below.union(listing.videos))), frame_rate)
    id_of_path = {file.path: file.id for file in files}
    windowed = {video.path for video in labelled if video.window}
    videos = {file.id: file for file in files if file.path not in windowed}
    for video in labelled:
        id = video.id if video.window else id_of_path.get(video.path, video.id)
        if (earlier := videos.get(id)) is None:
            videos[id] = video
        elif earlier.path == video.path:
            videos[id] = replace(video, id=id, annotations=earlier.annotations + video.annotations)
        else:
            logger.warning("Ignoring the labels of a missing %s: its id belongs to %s.", id, earlier.path)
    return list(videos.values())


def _fill_splits(entries: Sequence[Entry]) -> None:
    """It goes by the labels' own names, so that every command that reads them draws the same split."""
    names = [
        (entry, without_video_suffix(entry.file) if entry.file and is_absolute(entry.file) else entry.id)
        for entry in entries
        if entry.split is None and (entry.file or entry.annotations)
    ]
    chosen = any(entry.split == "test" for entry in entries)  # Then the others are for training.
    splits = {} if chosen else draw_splits(name for _, name in names)
    for entry, name in names:
        entry.split = splits.get(name, "train")
