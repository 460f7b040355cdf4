"""Finding a file by the path that a user wrote, which may be partial or from another machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.folders import Listing, file_size, is_frame_folder, without_video_suffix
from ovpipe.pipeline.datasets.names import endings, folded, folded_stem, is_absolute


class PathFinder:
    def __init__(self, listing: Listing, remembered: Collection[str], wanted: Collection[str]) -> None:
        """`wanted` are the paths that `find` will be given."""
        self.listing, self.prefix, self.remembered, self.wanted = listing, listing.prefix, remembered, wanted
        below = {path.removeprefix(self.prefix) for path in remembered if path.startswith(self.prefix)}
        self.gone = below.difference(listing.videos) if below else below
        self.files = [*listing.videos, *sorted(self.gone)]

    def find(self, written: str) -> str | None:
        """The file at that path or, failing that, the only one whose path ends the same way."""
        if written in self._listed:
            return self.prefix + written
        matches = self._by_path.get(folded(written))
        if not matches and (path := self._unlisted(written)):
            return path
        return self._only(written, matches or self._by_its_end(folded(written)))

    def find_upload(self, name: str) -> str | None:
        return self._only(name, self._by_uploaded_name.get(name, []))

    def _unlisted(self, written: str) -> str | None:
        """A file outside the folder, or with a suffix that listings leave out."""
        for spelling in dict.fromkeys((written, unicodedata.normalize("NFD", written))):
            path = os.path.normpath(spelling if spelling.startswith("/") else self.prefix + spelling)
            if file_size(path) is not None or (self.listing.with_frames and is_frame_folder(Path(path))):
                return str(Path(path).parent.resolve() / Path(path).name)  # It may be a link into the folder.
            if path in self.remembered:
                return path
        return None

    def _by_its_end(self, written: str) -> list[str]:
        if not is_absolute(written):
            below_folder = written.removeprefix(f"{folded(self.listing.root.name)}/")
            return self._by_ending.get(written) or self._by_path.get(below_folder, [])
        found = (self._by_path.get(ending) or self._by_ending.get(ending) for ending in endings(written))
        return next(filter(None, found), [])

    def _only(self, written: str, matches: list[str]) -> str | None:
        if len(matches) > 1 and self.gone:
            # The name still means a deleted file, unless that was only converted to another format.
            converted = len(set(map(without_video_suffix, matches))) == 1
            matches = [match for match in matches if (match in self.gone) != converted] or matches
        if len(matches) > 1:
            raise InputError(
                f"{written!r} could be {matches[0]} or {matches[1]} in {self.listing.root}. "
                "Give its folder and suffix in the labels."
            )
        return self.prefix + matches[0] if matches else None

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset(self.files)

    @cached_property
    def _by_path(self) -> dict[str, list[str]]:
        """Each file by its folded path, with and without the suffix."""
        files, candidates = defaultdict(list), self.files
        unlisted = [written for written in self.wanted if written not in self._listed]
        if 2 * len(unlisted) < len(candidates):  # A few missing videos must not cost an index of all.
            stems = {
                name for each in unlisted for name in (folded_stem(each), folded(each).rpartition("/")[2])
            }
            candidates = [relative for relative in candidates if folded_stem(relative) in stems]
        for relative in candidates:
            for spelling in {(whole := folded(relative)), without_video_suffix(whole)}:
                files[spelling].append(relative)
        return dict(files)

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = defaultdict(list)
        for spelling, relatives in self._by_path.items():
            for ending in endings(spelling):
                files[ending] += relatives
        return dict(files)

    @cached_property
    def _by_uploaded_name(self) -> dict[str, list[str]]:
        """Label Studio puts a random prefix before an upload's name, and drops its punctuation."""
        files = defaultdict(list)
        for relative in self.files:
            name = relative.rpartition("/")[2].replace(" ", "_")
            files[re.sub(r"^[0-9a-f]{8}-|[^-\w.]", "", name)].append(relative)
        return dict(files)
