"""Labels against the clock of their video: frames into seconds, and labels that lie past its end."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.folders import file_size, ids_for, list_folder
from ovpipe.pipeline.datasets.names import match_videos
from ovpipe.pipeline.datasets.parsing.numerals import Frame
from ovpipe.pipeline.datasets.readers.entry import Entry, Time
from ovpipe.pipeline.datasets.records import Annotation, Dataset, Video

logger = logging.getLogger(__name__)

# Published labels often run a little over, and rows give a video's length only to within a step.
SLACK_SECONDS = 1.0
SLACK_SHARE = 0.02
HEADER_THREADS = 8


def _read_frame_rates(paths: Collection[str]) -> dict[str, float]:
    """From the files' headers. Those that cannot be read are left out: decoding names their fault."""
    with ThreadPoolExecutor(HEADER_THREADS) as threads:
        return {path: rate for path, rate in zip(paths, threads.map(_frame_rate, paths), strict=True) if rate}


def find_frame_rates(ids: Collection[str], dataset: Dataset, folder: Path | None) -> dict[str, float]:
    """Each video's own rate: as the labels state it or, for `ids`, as its file in the folder does."""
    rates = {video.id: video.native_rate for video in dataset.videos if video.native_rate}
    if folder is not None and not folder.is_dir():
        raise InputError(f"--videos {folder} is not a folder.")
    folder = folder or (Path(dataset.labels.videos) if dataset.labels else None)
    paths = {video.id: video.path for video in dataset.videos if video.path}
    if folder and (lacking := [id for id in ids if id not in rates and id not in paths]):
        listing = list_folder(folder)
        files = {id: listing.prefix + relative for relative, id in ids_for(listing.videos).items()}
        matches = match_videos(lacking, list(map(Video, files)), any_folder=True)
        paths |= {id: files[match] for id, match in matches.items()}
    read = _read_frame_rates({paths[id] for id in ids if id in paths and id not in rates})
    return rates | {id: read[path] for id, path in paths.items() if path in read}


def _frame_rate(path: str) -> float | None:
    if not file_size(path):
        return None
    import av

    from ovpipe.pipeline.datasets.pyav import OPEN_OPTIONS

    try:
        with av.open(path, **OPEN_OPTIONS) as container:
            stream: Any = container.streams.best("video")
            # A file that counts its frames has a true average, which suits a varying rate too.
            rate = stream and ((stream.frames and stream.average_rate) or stream.guessed_rate)
            return float(rate) if rate else None
    except (av.FFmpegError, OSError):
        return None


def needs_rate(entry: Entry) -> bool:
    return bool(entry.in_frames) or (len(entry.annotations) == 1 and bool(entry.annotations[0].cycle_frames))


def put_in_seconds(entries: Sequence[Entry], *, must_all: bool) -> None:
    """Time the annotations that count frames, at each entry's own rate or else its file's."""
    rates = _read_frame_rates({entry.path for entry in entries if entry.path and not entry.rate})
    for entry in entries:
        if rate := (entry.rate or rates.get(entry.path or "")):
            entry.rate = rate
            entry.annotations = [_with_cycles(note, rate) for note in entry.annotations]
            for note, start, end in entry.in_frames or ():
                entry.add(note, _seconds(start, rate, entry), _seconds(end, rate, entry))
    if not (untimed := [entry.id for entry in entries if entry.in_frames and not entry.rate]):
        return
    problem = f"The labels of {untimed[0]} count frames, and no video was found to give their rate."
    if must_all or len(untimed) == len(entries):
        raise InputError(f"{problem} Say where the videos are with --videos, or give --frame-rate.")
    logger.warning(
        "%s Unless the store has it, they are left out. Videos like it: %d.", problem, len(untimed)
    )


def _seconds(time: Time, rate: float, entry: Entry) -> float:
    if not isinstance(time, Frame):
        return time
    if time.timecode_seconds and time.number >= round(rate):
        raise InputError(
            f"A timecode of {entry.id} ends in frame {time.number:g}, and the video has {rate:g} a second. "
            "Give the timecodes' own rate as --frame-rate, or write fractions of a second after a point."
        )
    return time.seconds(rate)


def in_seconds(video: Video, frame_rate: float) -> Video:
    """The video with `cycles`, `start` and `end` filled in from `cycle_frames`, at its file's own rate."""
    return replace(video, annotations=tuple(_with_cycles(note, frame_rate) for note in video.annotations))


def _with_cycles(note: Annotation, rate: float) -> Annotation:
    if not (cycles := tuple((first / rate, last / rate) for first, last in note.cycle_frames)):
        return note
    starts, ends = zip(*cycles, strict=True)
    return replace(note, start=min(starts), end=max(ends), cycles=cycles)


def same_length(first: float, second: float, more_slack: float = 0.0) -> bool:
    return abs(first - second) <= more_slack + SLACK_SECONDS + SLACK_SHARE * min(first, second)


def warn_of_labels_past_end(
    videos: Iterable[Video], lengths: Mapping[str, float], *, otherwise: str | None = None
) -> None:
    """`lengths` are in seconds, by id, for the videos to check. `otherwise` advises on another cause."""
    late = [
        (note.end - length, video.id, note.start, note.end, length)
        for video in videos
        if (length := lengths.get(video.id)) is not None
        for note in video.annotations
        if note.end is not None and note.end > length and not same_length(note.end, length)
    ]
    if not late:
        return
    _, id, start, end, length = max(late)
    others = len({each[1] for each in late}) - 1
    logger.warning(
        "A label of %s, from %g to %g s, lies past the end of the video, which lasts %.1f s.%s "
        "If the times are frame numbers or milliseconds, give `ovpipe features` or `ovpipe import` "
        "--time-unit frames or --time-unit milliseconds.%s",
        *(id, start, end, length, f" So do labels of {others:,} more." if others else ""),
        f" {otherwise}" if otherwise else "",
    )
