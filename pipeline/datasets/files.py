"""Finding the files under a folder, and the ids that its videos take."""

import logging
import os
import stat
from collections import Counter, deque
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = frozenset({
    "264", "265", "3g2", "3gp", "asf", "avi", "dv", "f4v", "flv", "gif", "h264", "h265", "hevc", "ivf",
    "m2ts", "m2v", "m4v", "mjpeg", "mkv", "mov", "mp4", "mpeg", "mpg", "mts", "mxf", "ogv", "qt", "rm",
    "rmvb", "ts", "vob", "webm", "wmv", "y4m",
})  # fmt: skip
ANNOTATION_SUFFIXES = frozenset({"csv", "tsv", "txt", "json"})
LITTER_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


@dataclass(frozen=True)
class Listing:
    """Sorted paths, relative to `root`. They are strings, since a million Path objects cost seconds."""

    root: Path
    videos: list[str]
    documents: list[str]

    def absolute(self, relative: str) -> str:
        return f"{str(self.root).rstrip('/')}/{relative}"


def list_folder(root: Path, *, recurse: bool = True) -> Listing:
    """One walk that opens no file. Empty files and broken links are listed: decoding names their fault."""
    listing = Listing(root.resolve(), [], [])
    if not root.is_dir():
        return listing
    visited = {_identity(parent) for parent in listing.root.parents}  # A link upwards would take in all.
    pending = deque([""])
    while pending:
        prefix = pending.pop()
        folder = listing.root / prefix
        try:
            if (identity := _identity(folder)) in visited:
                continue
            visited.add(identity)
            subfolders = _list_one_level(folder, prefix, listing)
        except OSError as error:
            log.warning("Skipping %s: %s.", folder, error.strerror)
            continue
        for entry in sorted(subfolders, key=lambda entry: entry.name) if recurse else ():
            # Links wait until last, so that a folder reached in two ways goes by its real name.
            (pending.appendleft if entry.is_symlink() else pending.append)(f"{prefix}{entry.name}/")
    listing.videos.sort()
    listing.documents.sort()
    return listing


def _list_one_level(folder: Path, prefix: str, listing: Listing) -> list[os.DirEntry[str]]:
    """Add a folder's files to the listing, and return its subfolders."""
    subfolders = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name in LITTER_FOLDERS:
                continue
            suffix = suffix_of(entry.name)
            if suffix in VIDEO_SUFFIXES and not entry.is_dir(follow_symlinks=False):
                listing.videos.append(prefix + entry.name)
            elif entry.is_symlink() and not Path(entry).exists():
                continue
            elif entry.is_dir():
                subfolders.append(entry)
            elif suffix in ANNOTATION_SUFFIXES and entry.is_file():
                listing.documents.append(prefix + entry.name)
    return subfolders


def _identity(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino


def size_of(path: str) -> int | None:
    """None for anything but a regular file."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def suffix_of(name: str) -> str:
    _, dot, suffix = name.rpartition(".")
    return suffix.lower() if dot else ""


def without_video_suffix(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return stem if stem and suffix.lower() in VIDEO_SUFFIXES else name


def ids_for(paths: Collection[str]) -> dict[str, str]:
    """Each path without its suffix. Paths that would then share an id keep their suffixes."""
    ids = {path: without_video_suffix(path) for path in paths}
    uses = Counter(ids.values())
    clashing = [path for path, id in ids.items() if uses[id] > 1]
    path_of = {id: path for path, id in ids.items()} if clashing else {}
    while clashing:
        path = clashing.pop()
        ids[path] = path
        if path in path_of:  # a.mp4 has just taken the id of a.mp4.mkv.
            clashing.append(path_of.pop(path))
    return ids
