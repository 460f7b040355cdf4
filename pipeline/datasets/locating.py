"""Matching each annotated video with its file, by look-ups in one listing."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ovpipe.pipeline.datasets.entries import Entry
from ovpipe.pipeline.datasets.files import Listing, size_of, without_video_suffix
from ovpipe.pipeline.datasets.paths import PathFinder
from ovpipe.pipeline.datasets.readers.activitynet import YOUTUBE_ID_LENGTH, plain_id
from ovpipe.pipeline.datasets.readers.kinetics import clip_name
from ovpipe.pipeline.datasets.records import Video

log = logging.getLogger(__name__)

SMALLER_COPIES = "video_540ss/"  # Ego4D's downscaled videos, which decode faster than full_scale.

_CLIP_NAME = re.compile(r"(.+)_\d{6}_\d{6}")


def locate(entries: Sequence[Entry], listing: Listing, *, uncut: bool = False) -> list[Video]:
    """A Video for each entry. `uncut` says that ID.mp4 is a whole YouTube video, not the clip from it."""
    finder = _Finder(entries, listing, uncut)
    videos = [finder.locate(entry) for entry in entries]
    for problem, ids in finder.problems.items():
        log.warning("%d videos, such as %s, count as missing: %s.", len(ids), ids[0], problem)
    return videos


class _Finder:
    """Each index is built when first needed: a complete dataset needs only one."""

    def __init__(self, entries: Sequence[Entry], listing: Listing, uncut: bool) -> None:
        self.entries, self.listing, self.uncut = entries, listing, uncut
        self.written_paths = PathFinder(listing)
        self.problems: dict[str, list[str]] = defaultdict(list)

    def locate(self, entry: Entry) -> Video:
        if entry.file is not None:
            return entry.to_video(self.written_paths.find(entry.file))
        if entry.id != entry.source and (path := self.by_name.get(entry.id)):
            return entry.to_video(path, cut=True)
        if entry.already_cut:
            return self._locate_youtube_clip(entry)
        if entry.source:
            return entry.to_video(self.by_name.get(entry.source))
        is_path = "/" in entry.id or entry.id != without_video_suffix(entry.id)
        return entry.to_video(self.written_paths.find(entry.id) if is_path else None)

    def _locate_youtube_clip(self, entry: Entry) -> Video:
        source = entry.source or ""
        lost_a_dash = len(source) == YOUTUBE_ID_LENGTH - 1
        for youtube_id in (source, f"-{source}") if lost_a_dash else (source,):
            if entry.window and (path := self.by_name.get(clip_name(youtube_id, entry.window))):
                return entry.to_video(path)
            if not entry.window and (clips := self.clips_by_youtube_id.get(youtube_id)):
                if len(clips) == 1:
                    return entry.to_video(clips[0])
                return self._left_out(entry, "several clips on disk. Put Kinetics' CSVs beside the JSON")
            if path := self.by_name.get(youtube_id):
                return self._from_bare_id(entry, path)
        return entry.to_video()

    def _from_bare_id(self, entry: Entry, path: str) -> Video:
        if self.uncut and entry.window:
            return replace(entry.to_video(path), window=entry.window)
        if self.uncut:
            return self._left_out(entry, "no window in the uncut video. Put Kinetics' CSVs beside the JSON")
        if self.windows_by_source[entry.source] > 1:
            return self._left_out(entry, "one ID.mp4 for several windows. Name each ID_000010_000020.mp4")
        return entry.to_video(path)

    def _left_out(self, entry: Entry, cause: str) -> Video:
        self.problems[cause].append(entry.id)
        return entry.to_video()

    @cached_property
    def by_name(self) -> dict[str, str]:
        """Absolute paths by file name alone, with no `v_` and no suffix (downloaders leave ID.mp4.mkv)."""
        paths: dict[str, str] = {}
        for relative in self.listing.videos:
            name = plain_id(without_video_suffix(without_video_suffix(relative.rpartition("/")[2])))
            path = self.listing.absolute(relative)
            paths[name] = min(paths[name], path, key=_rank_of_copy) if name in paths else path
        return paths

    @cached_property
    def clips_by_youtube_id(self) -> dict[str, list[str]]:
        clips = defaultdict(list)
        for name, path in self.by_name.items():
            if clip := _CLIP_NAME.fullmatch(name):
                clips[clip[1]].append(path)
        return clips

    @cached_property
    def windows_by_source(self) -> Counter[str | None]:
        return Counter(entry.source for entry in self.entries)


def _rank_of_copy(path: str) -> tuple[bool, bool]:
    """A failed download often lies, empty, beside the one that worked."""
    return not size_of(path), SMALLER_COPIES not in path
