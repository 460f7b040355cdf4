"""Finding the files under a folder, and the ids that its videos take."""

import logging
import os
import stat
import unicodedata
from collections import Counter, deque
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ovpipe.pipeline.datasets.numbered_frames import is_numbered_frame

logger = logging.getLogger(__name__)

VIDEO_SUFFIXES = frozenset({
    "264", "265", "3g2", "3gp", "asf", "avi", "dv", "f4v", "flv", "gif", "h264", "h265", "hevc", "ivf",
    "m2ts", "m2v", "m4v", "mjpeg", "mkv", "mov", "mp4", "mpeg", "mpg", "mts", "mxf", "ogv", "qt", "rm",
    "rmvb", "ts", "vob", "webm", "wmv", "y4m",
})  # fmt: skip
ANNOTATION_SUFFIXES = frozenset({"csv", "tsv", "txt", "json", "jsonl", "eaf", "boris"})
FEWEST_FRAMES = 2
LITTER_FOLDERS = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"})


@dataclass(frozen=True)
class Listing:
    """Sorted paths, relative to `root`. They are strings, since a million Path objects cost seconds."""

    root: Path
    with_frames: bool = False
    """Whether folders of numbered frames are among `videos`."""
    videos: list[str] = field(default_factory=list)
    documents: list[str] = field(default_factory=list)
    frame_folders: list[str] = field(default_factory=list)

    @cached_property
    def prefix(self) -> str:
        return f"{str(self.root).rstrip('/')}/"


def list_folder(root: Path, *, recurse: bool = True, with_frames: bool = False) -> Listing:
    """One walk that opens no file. Empty files and broken links are listed: decoding names their fault."""
    listing = Listing(root.resolve(), with_frames)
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
            logger.warning("Skipping %s: %s.", folder, error.strerror)
            continue
        for entry in sorted(subfolders, key=lambda entry: entry.name) if recurse else ():
            # Links wait until last, so that a folder reached in two ways goes by its real name.
            (pending.appendleft if entry.is_symlink() else pending.append)(f"{prefix}{entry.name}/")
    if with_frames:
        listing.videos.extend(listing.frame_folders)
    listing.videos.sort()
    listing.documents.sort()
    return listing


def _list_one_level(folder: Path, prefix: str, listing: Listing) -> list[os.DirEntry[str]]:
    """Add a folder's files to the listing, and return its subfolders."""
    subfolders, frames, videos_before = [], 0, len(listing.videos)
    with os.scandir(folder) as entries:
        for entry in entries:
            if (name := entry.name).startswith(".") or name in LITTER_FOLDERS:
                continue
            suffix = suffix_of(name)
            if suffix in VIDEO_SUFFIXES and not entry.is_dir(follow_symlinks=False):
                listing.videos.append(prefix + name)
            elif entry.is_symlink() and not Path(entry).exists():
                continue
            elif entry.is_dir():
                subfolders.append(entry)
            elif suffix in ANNOTATION_SUFFIXES and entry.is_file():
                listing.documents.append(prefix + name)
            elif frames < FEWEST_FRAMES:
                frames += is_numbered_frame(name)
    if prefix and frames == FEWEST_FRAMES and len(listing.videos) == videos_before:
        listing.frame_folders.append(prefix.removesuffix("/"))
    return subfolders


def is_frame_folder(folder: Path) -> bool:
    """Pictures that lie beside videos are photos or thumbnails."""
    listing = Listing(folder)
    try:
        subfolders = _list_one_level(folder, f"{folder.name}/", listing)
    except OSError:
        return False
    return bool(listing.frame_folders) and not subfolders


def _identity(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino


def file_size(path: str) -> int | None:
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
    """Each path without its suffix, and with its accents composed. Paths that would share an id are kept."""
    ids = {path: unicodedata.normalize("NFC", without_video_suffix(path)) for path in paths}
    uses = Counter(ids.values())
    clashing = [path for path, id in ids.items() if uses[id] > 1]
    path_of = {id: path for path, id in ids.items()} if clashing else {}
    while clashing:
        path = clashing.pop()
        ids[path] = path
        if path in path_of:  # a.mp4 has just taken the id of a.mp4.mkv.
            clashing.append(path_of.pop(path))
    return ids
