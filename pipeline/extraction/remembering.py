"""The rows that need no encoding: those in a store, and those in the user's cache."""

import math
import stat
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ovpipe.errors import InputError
from ovpipe.pipeline.extraction.jobs import Target
from ovpipe.pipeline.extraction.patchwork import Patchwork, RowRange
from ovpipe.pipeline.storage.cache import LimitedCache, cache_limit, user_cache
from ovpipe.pipeline.storage.fingerprints import LARGE_FILE_BYTES, fingerprint, is_settled
from ovpipe.pipeline.storage.lookup import RowFinder
from ovpipe.pipeline.storage.stamps import outline_of, stamp

ROUNDING = 1e-6  # Of a row.
MOST_WAITING = 64  # Videos whose rows are held until they are cached.


class Excerpt(NamedTuple):
    """What is decoded to make a video's rows."""

    path: str
    window: tuple[float, float] | None
    frame_rate: float | None


@dataclass(eq=False)
class Recalled:
    """What is known of an excerpt's rows."""

    memory: "Memory"
    excerpt: Excerpt
    known: Patchwork
    stamp: str | None = None
    """That of its file, from before the rows were looked for. None if they are not for the cache."""
    in_part: bool = False
    """Whether only windows of the file are asked for."""


class Memory:
    """One target's rows in a store and in the cache. A copied file is a hit, and an edited one a miss."""

    def __init__(self, target: Target, store: Path | str | None, cache: bool) -> None:
        self.target = target
        self._finder = None if store is None else RowFinder(store, target.feature_set)
        limit = cache_limit() if cache else 0
        self._cache = LimitedCache(user_cache() / "rows", limit) if limit else None

    def recall(self, excerpt: Excerpt, earlier: dict[Excerpt, Recalled]) -> tuple[Recalled, RowRange]:
        """Where the rows are or will be. `earlier` gathers the answers, for a file's windows to share."""
        in_part = excerpt.window is not None
        if part := self._part_of_whole(excerpt.window):
            if stored := self._from_store(excerpt):
                return stored, (0, None)
            excerpt = excerpt._replace(window=None)
        if excerpt not in earlier:
            earlier[excerpt] = self._from_store(excerpt) or self._from_cache(excerpt, in_part)
        earlier[excerpt].in_part &= in_part
        return earlier[excerpt], part or (0, None)

    def keep(self, recalled: Recalled, content: bytes) -> None:
        """Not if the file changed while it was decoded, since the rows may then be of either content."""
        if not self._cache or not recalled.stamp:
            return
        key = self._key(recalled.excerpt, recalled.in_part, self._cache)
        if key and recalled.stamp == stamp(*recalled.excerpt):
            self._cache.write(key, content)
            self._cache.write(self._size_key(recalled.stamp), b"")

    def _part_of_whole(self, window: tuple[float, float] | None) -> RowRange | None:
        """A window that starts on a row has the whole video's rows, if each row sees only its own frame."""
        if window is None or self.target.spec.window > 1:
            return None
        first, stop = (seconds * self.target.feature_set.fps for seconds in window)
        if first < 0 or abs(first - round(first)) > ROUNDING:
            return None
        return round(first), max(round(first) + 1, math.ceil(stop - ROUNDING))

    def _from_store(self, excerpt: Excerpt) -> Recalled | None:
        rows = self._finder.find(*excerpt) if self._finder else None
        return Recalled(self, excerpt, Patchwork.of(rows)) if rows else None

    def _from_cache(self, excerpt: Excerpt, in_part: bool) -> Recalled:
        """Only a file with the size of a cached one is read, so new files go straight to the decoders."""
        before, known = stamp(*excerpt) if self._cache else None, None
        if self._cache and before and self._cache.read(self._size_key(before)) is not None:
            key = self._key(excerpt, in_part, self._cache)
            if key and (content := self._cache.read(key)):
                known = Patchwork.from_bytes(content)
        return Recalled(self, excerpt, known or Patchwork.empty(self.target.feature_set), before, in_part)

    def _size_key(self, stamp: str) -> object:
        """An empty entry under it says that a file of this size has been cached."""
        return self.target.feature_set.name, outline_of(stamp)

    def _key(self, excerpt: Excerpt, in_part: bool, cache: LimitedCache) -> object:
        """None if the file cannot be read. The decoder then names the cause."""
        try:
            content = _name_content(excerpt.path, in_part, cache)
        except (OSError, InputError):
            return None
        numbers = [float(number) for number in (*(excerpt.window or ()), excerpt.frame_rate or 0)]
        return self.target.feature_set.name, content, numbers


class CacheWriter:
    """Caches rows in the background, since reading a file to name it would hold up the encoder."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "ovpipe-cache")
        self._waiting: deque[Future[None]] = deque()

    def keep(self, recalled: Recalled) -> None:
        if recalled.stamp:
            content = recalled.known.to_bytes()  # Now, since the caller may change the rows that it is given.
            self._waiting.append(self._thread.submit(recalled.memory.keep, recalled, content))
        while self._waiting and (self._waiting[0].done() or len(self._waiting) > MOST_WAITING):
            self._waiting.popleft().result()

    def close(self) -> None:
        with self._thread:
            while self._waiting:
                self._waiting.popleft().result()


def _name_content(path: str, in_part: bool, cache: LimitedCache) -> object:
    """A large file is read once at most, and not for the sake of a window: its status then names it."""
    status = Path(path).stat()
    if not (stat.S_ISREG(status.st_mode) and status.st_size > LARGE_FILE_BYTES and is_settled(status)):
        return fingerprint(path)
    key = path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if not (content := cache.read(key)):
        if in_part:
            return key
        cache.write(key, content := fingerprint(path).encode())
    return content.decode("latin-1")
