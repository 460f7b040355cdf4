"""Cut each finding out of its video, as an MP4 file that any player or editor opens.

Copying packets could only start at a key frame, so the frames are encoded again.
"""

import heapq
import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import chain, count, groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import av

from ovpipe.pipeline.datasets import Video
from ovpipe.pipeline.datasets.pyav import OPEN_OPTIONS
from ovpipe.pipeline.decoding.clock import Clock, exact
from ovpipe.pipeline.decoding.container import DecodeError, VideoFile, naming_the_cause
from ovpipe.pipeline.decoding.frames import Shown
from ovpipe.pipeline.decoding.sampling import Sampler, Source, open_video
from ovpipe.pipeline.extraction import Failure
from ovpipe.pipeline.reports.findings import Finding, safe_name
from ovpipe.pipeline.reports.h264 import H264Track, usual_frame_rate
from ovpipe.pipeline.reports.sound import add_sound
from ovpipe.pipeline.storage.files import PARTIAL_SUFFIX

logger = logging.getLogger(__name__)

SIGNATURE = "Cut by ovpipe"
QUALITY = {"preset": "veryfast", "crf": "18"}
LOOKS_A_SECOND = 1000  # So often that no frame is missed.


class Cut(NamedTuple):
    """Seconds in a file, and where their clip goes."""

    start: float
    end: float
    path: Path


def cut_clips(findings: Sequence[Finding], folder: Path) -> list[Failure]:
    """Returns the videos that could not be read. An earlier clip is replaced, and no other file is."""
    by_video, taken = defaultdict(list), set[str]()
    for found in findings:
        by_video[found.video.id].append(Cut(*found.times_in_file(), _free_path(found, folder, taken)))
    logger.info("Cutting the clips into %s: %d in all.", folder, len(findings))
    failures = []
    for video in {found.video.id: found.video for found in findings}.values():
        try:
            for run in _in_runs(by_video[video.id]):
                _cut_run(video, run)
        except DecodeError as error:
            logger.warning("Cannot cut clips from %s. %s", video.path or video.id, error)
            failures.append(Failure(video, f"no clips: {error}"))
    return failures


def _free_path(found: Finding, folder: Path, taken: set[str]) -> Path:
    """Names sort by video and then by time. `taken` are this run's, as a disk that ignores case sees them."""
    stem = f"{safe_name(found.video.id)}_{found.start:07.2f}-{found.end:07.2f}_{safe_name(found.label)}"
    paths = (folder / f"{stem}{f'_{number}' * (number > 1)}.mp4" for number in count(1))
    path = next(each for each in paths if each.name.casefold() not in taken and _is_replaceable(each))
    taken.add(path.name.casefold())
    return path


def _is_replaceable(path: Path) -> bool:
    if path.is_file() and not path.is_symlink():
        with suppress(av.FFmpegError), av.open(path.absolute(), **OPEN_OPTIONS) as clip:
            return clip.metadata.get("comment") == SIGNATURE
    return not os.path.lexists(path)


def _in_runs(cuts: Sequence[Cut]) -> list[list[Cut]]:
    """The fewest runs of clips that do not overlap. A file that cannot seek is then decoded once a run."""
    runs: list[list[Cut]] = []
    for cut in sorted(cuts):
        if run := next((run for run in runs if run[-1].end <= cut.start), None):
            run.append(cut)
        else:
            runs.append([cut])
    return runs


def _cut_run(video: Video, run: Sequence[Cut]) -> None:
    if not video.path:
        raise DecodeError("no file: only its features are known")
    with naming_the_cause():
        source = open_video(video.path, video.frame_rate)
    with source:
        clock, looks, position = Clock(source, LOOKS_A_SECOND), None, 0
        for cut in run:
            first = math.ceil(exact(cut.start) * LOOKS_A_SECOND)
            stop = max(round(cut.end * LOOKS_A_SECOND), first + 1)
            if looks is None or source.seekable or first < position:
                looks, position = _look(source, clock, first), first
            _write_clip(cut, source, _distinct(islice(looks, first - position, stop - position)))
            position = stop


def _look(source: Source, clock: Clock, first: int) -> Iterator[Shown]:
    """Only errors in reading are the video's fault. A full disk is not."""
    with naming_the_cause():
        yield from Sampler().frames(source, clock, first)


def _distinct(looks: Iterator[Shown]) -> Iterator[tuple[Shown, Fraction]]:
    """Each frame once, with the seconds for which it was seen."""
    for _, group in groupby(looks, key=lambda shown: shown.start):
        same = list(group)
        yield same[0], Fraction(len(same), LOOKS_A_SECOND)


def _write_clip(cut: Cut, source: Source, frames: Iterator[tuple[Shown, Fraction]]) -> None:
    if (head := next(frames, None)) is None:
        raise DecodeError(f"no video: it has no frame at {cut.start:.2f} s")
    fps, first = usual_frame_rate(source), head[0]
    start, end = source.zero + exact(cut.start), source.zero + exact(cut.end)
    if abs(start - first.start * source.time_base) <= 1 / fps:
        start = first.start * source.time_base  # A whole first frame keeps the rate even.
    partial = cut.path.absolute().with_name(f".{cut.path.name}{PARTIAL_SUFFIX}")
    try:
        with av.open(partial, "w", format="mp4", options={"movflags": "faststart"}) as clip:
            clip.metadata["comment"] = SIGNATURE
            track = H264Track(clip, first, fps, source.time_base, QUALITY)
            pictures = track.encode(_timed(chain([head], frames), start, fps, source.time_base))
            sound = add_sound(clip, source.path, start, end) if isinstance(source, VideoFile) else ()
            for _, packet in heapq.merge(pictures, sound, key=itemgetter(0)):
                clip.mux(packet)
        partial.replace(cut.path)
    finally:
        partial.unlink(missing_ok=True)


def _timed(
    frames: Iterator[tuple[Shown, Fraction]], start: Fraction, fps: Fraction, time_base: Fraction
) -> Iterator[tuple[int, Shown]]:
    """Each frame with its tick in the clip. A last frame that stays on screen is repeated at the end."""
    tick = -1
    for shown, seconds in frames:
        tick = max(tick + 1, round(shown.start - start / time_base))
        overstay = seconds - 1 / fps
        yield tick, shown
    if overstay > 1 / fps:
        yield tick + round(overstay / time_base), shown
