"""Know a file by its content."""

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets import frame_files
from ovpipe.pipeline.storage.stamps import is_unchanged, selection_of, size_of

FINGERPRINT_DIGITS = 32
SETTLED_NS = 2 * 10**9  # File times are coarse, so a younger file can change again and keep them.
READERS = 8
LARGE_FILE_BYTES = 32 << 20
SAMPLE_PREFIX = "sample-"
SAMPLED_BLOCKS, BLOCK_BYTES, END_BYTES = 32, 16 << 10, 1 << 20


def fingerprint(path: str | Path) -> str:
    """The start of the SHA-256 of the whole content, or of the fingerprints of a folder's frames.

    All of it is read, because an edit such as a rotation changes a few bytes anywhere.
    """
    path = Path(path)
    if path.is_dir():
        frames = "".join(map(fingerprint, frame_files(path)))
        return hashlib.sha256(frames.encode()).hexdigest()[:FINGERPRINT_DIGITS]
    status = path.stat()
    read = _read_file if is_settled(status) else _read_file.__wrapped__
    return read(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def is_settled(status: os.stat_result) -> bool:
    """Whether any further change to the file will show in its status."""
    return time.time_ns() - status.st_ctime_ns > SETTLED_NS


def fingerprint_files(files: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """For each (path, stamp). A file that cannot be read, or has another stamp by then, is left out.

    A window of a large file gets the fingerprint of a sample of that file.
    """
    stamps, found = defaultdict(list), {}
    for path, stamp in files:
        stamps[path, _is_sampled(stamp)].append(stamp)  # A file's windows share one reading.
    unread = iter(stamps.items())

    def read() -> None:
        for (path, sampled), its_stamps in unread:
            with suppress(OSError, InputError):
                if any(is_unchanged(path, stamp) for stamp in its_stamps):
                    value = _sample(path) if sampled else fingerprint(path)
                    found.update({(path, each): value for each in its_stamps if is_unchanged(path, each)})

    with ThreadPoolExecutor(READERS) as pool:
        try:
            for reader in [pool.submit(read) for _ in range(min(READERS, len(stamps)))]:
                reader.result()
        finally:
            list(unread)  # After Ctrl-C, the readers take no more.
    return found


def _is_sampled(stamp: str) -> bool:
    """Reading hours of video to know ten seconds of it would take far longer than encoding them."""
    window, frame_rate = selection_of(stamp)
    return window is not None and frame_rate is None and (size_of(stamp) or 0) > LARGE_FILE_BYTES


def _sample(path: str) -> str:
    """Both ends, where containers describe their streams and list their packets, and blocks in between."""
    with Path(path).open("rb") as file:
        size, digest = file.seek(0, os.SEEK_END), hashlib.sha256()
        blocks = [(size * step // SAMPLED_BLOCKS, BLOCK_BYTES) for step in range(1, SAMPLED_BLOCKS)]
        for start, length in [(0, END_BYTES), *blocks, (max(0, size - END_BYTES), END_BYTES)]:
            digest.update(os.pread(file.fileno(), length, start))
    return SAMPLE_PREFIX + digest.hexdigest()[:FINGERPRINT_DIGITS]


@lru_cache(maxsize=1024)
def _read_file(path: Path, *status: int) -> str:
    """`status` is only a part of the cache's key."""
    if not path.is_file():
        raise OSError(f"{path} is not a regular file")  # Opening a pipe would wait for ever.
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:FINGERPRINT_DIGITS]
