"""Finding a file by the path that a user wrote, which may be partial or from another machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.files import Listing, size_of, without_video_suffix

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


@dataclass(frozen=True)
class PathFinder:
    listing: Listing

    def find(self, written: str) -> str | None:
        """The file at that path or, failing that, the only one whose path ends the same way."""
        if written in self._listed:
            return self.listing.absolute(written)
        if size_of(path := os.path.normpath(self.listing.root / written)) is not None:
            return path  # Outside the folder, or with a suffix that listings leave out.
        matches = self._matches(_folded(written))
        if len(matches) > 1:
            raise InputError(
                f"{written!r} could be {matches[0]} or {matches[1]} in {self.listing.root}. "
                "Give its folder and suffix in the labels."
            )
        return self.listing.absolute(matches[0]) if matches else None

    def _matches(self, written: str) -> list[str]:
        if matches := self._by_path.get(written) or self._by_ending.get(written):
            return matches
        # The path may start above the folder: at its name, or at the root of another machine.
        below_folder = written.removeprefix(f"{_folded(self.listing.root.name)}/")
        endings = _endings(written) if _ABSOLUTE.match(written) else [below_folder]
        return next((self._by_path[ending] for ending in endings if ending in self._by_path), [])

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset(self.listing.videos)

    @cached_property
    def _by_path(self) -> dict[str, list[str]]:
        """Each file by its folded path, with and without the suffix."""
        files = defaultdict(list)
        for relative in self.listing.videos:
            for spelling in {_folded(relative), without_video_suffix(_folded(relative))}:
                files[spelling].append(relative)
        return dict(files)

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = defaultdict(list)
        for spelling, relatives in self._by_path.items():
            for ending in _endings(spelling):
                files[ending] += relatives
        return dict(files)


def _endings(path: str) -> Iterator[str]:
    """b/c, then c, for a/b/c."""
    while path := path.partition("/")[2]:
        yield path


def _folded(path: str) -> str:
    """Without the differences that Windows and macOS hide: letter case, and how accents are stored."""
    return unicodedata.normalize("NFC", path).casefold()
