"""The one place where a name in the labels becomes a file, by look-ups in one listing."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.folders import Listing, file_size, without_video_suffix
from ovpipe.pipeline.datasets.names import YOUTUBE_ID_LENGTH, folded, is_absolute, plain_id
from ovpipe.pipeline.datasets.path_lookup import PathFinder
from ovpipe.pipeline.datasets.readers.entry import Entry, merge_entries
from ovpipe.pipeline.datasets.readers.kinetics import clip_name

logger = logging.getLogger(__name__)

SMALLER_COPIES = "_540ss/"  # Ego4D's downscaled videos and clips, which decode faster.

_CLIP_NAME = re.compile(r"(.+)_\d{6}_\d{6}")


def find_files(
    entries: list[Entry], listing: Listing, remembered: Collection[str], *, uncut: bool
) -> list[Entry]:
    """Fill in each entry's path, and its window in that file. Entries that name one file become one.

    `remembered` are paths that count even if their files are gone, so that no other file takes their labels.
    `uncut` says that ID.mp4 is a whole YouTube video, not the clip from it.
    """
    by_path = PathFinder(listing, remembered, [entry.file or entry.id for entry in entries])
    by_id = _IdFinder(entries, by_path, uncut)
    for entry in entries:
        if entry.file is None:
            by_id.locate(entry)
        else:
            entry.path = by_path.find(entry.file) or (
                by_path.find_upload(entry.file) if entry.uploaded else None
            )
    for problem, ids in by_id.problems.items():
        logger.warning("%d videos, such as %s, count as missing: %s.", len(ids), ids[0], problem)
    sharing = defaultdict(list)
    for entry in entries:
        if entry.file and entry.path:
            sharing[entry.path].append(entry)
    if not (shared := {path: group for path, group in sharing.items() if len(group) > 1}):
        return entries
    for path, group in shared.items():
        _drop_namesakes(group, path)
    return merge_entries(entries, lambda entry: entry.path if entry.file and entry.path else id(entry))


def _drop_namesakes(entries: Sequence[Entry], path: str) -> None:
    """/old/cam1/a.mp4 and /old/cam2/a.mp4 are two videos, though only one a.mp4 is here."""
    parts = without_video_suffix(folded(path)).split("/")[::-1]

    def parts_agreeing(entry: Entry) -> int:
        written = without_video_suffix(folded(entry.file or "")).split("/")[::-1]
        return next(
            (at for at, pair in enumerate(zip(written, parts, strict=False)) if pair[0] != pair[1]),
            len(written),
        )

    foreign = [
        entry for entry in entries if is_absolute(entry.file or "") and not os.path.lexists(entry.file or "")
    ]
    most = max(map(parts_agreeing, entries))
    for entry in foreign:
        if parts_agreeing(entry) < most:
            entry.path = None
    if len(rivals := [entry for entry in foreign if entry.path]) > 1:
        raise InputError(
            f"{rivals[0].file} and {rivals[1].file} could each be {path}. If they are, write them alike. "
            "If not, put each video in a folder of the name that it has there."
        )


class _IdFinder:
    """Finds a published dataset's videos. Each index is built when first needed: most need only one."""

    def __init__(self, entries: Sequence[Entry], by_path: PathFinder, uncut: bool) -> None:
        self.entries, self.by_path, self.uncut = entries, by_path, uncut
        self.problems: dict[str, list[str]] = defaultdict(list)

    def locate(self, entry: Entry) -> None:
        if entry.id != entry.source and (path := self.by_name.get(entry.id)):
            entry.path, entry.window = path, None
        elif entry.already_cut:
            entry.path = self._youtube_clip(entry)
        elif entry.source:
            entry.path = self.by_name.get(entry.source)
        elif "/" in entry.id or entry.id != without_video_suffix(entry.id):
            entry.path = self.by_path.find(entry.id)

    def _youtube_clip(self, entry: Entry) -> str | None:
        source = entry.source or ""
        lost_a_dash = len(source) == YOUTUBE_ID_LENGTH - 1
        for youtube_id in (source, f"-{source}") if lost_a_dash else (source,):
            if entry.window and (path := self.by_name.get(clip_name(youtube_id, entry.window))):
                return path
            if not entry.window and (clips := self.clips_by_youtube_id.get(youtube_id)):
                if len(clips) == 1:
                    return clips[0]
                self.problems["several clips on disk. Put Kinetics' CSVs beside the JSON"].append(entry.id)
                return None
            if path := self.by_name.get(youtube_id):
                if problem := self._problem_with_bare_id(entry):
                    self.problems[problem].append(entry.id)
                    return None
                entry.already_cut = not self.uncut
                return path
        return None

    def _problem_with_bare_id(self, entry: Entry) -> str | None:
        if self.uncut and not entry.window:
            return "no window in the uncut video. Put Kinetics' CSVs beside the JSON"
        if not self.uncut and self.windows_by_source[entry.source] > 1:
            return "one ID.mp4 for several windows. Name each ID_000010_000020.mp4"
        return None

    @cached_property
    def by_name(self) -> dict[str, str]:
        """Absolute paths by file name alone, with no `v_` and no suffix (downloaders leave ID.mp4.mkv)."""
        paths: dict[str, str] = {}
        for relative in self.by_path.files:
            name = without_video_suffix(relative.rpartition("/")[2])
            name = plain_id(without_video_suffix(name) if "." in name else name)
            if (first := paths.setdefault(name, path := self.by_path.prefix + relative)) is not path:
                paths[name] = min(first, path, key=_rank_of_copy)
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
    return not file_size(path), SMALLER_COPIES not in path
