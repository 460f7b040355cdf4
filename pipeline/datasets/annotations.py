"""Reading annotations in any known form, from one file or from all those under a folder."""

import logging
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.documents import Document
from ovpipe.pipeline.datasets.entries import Entry, merge_entries
from ovpipe.pipeline.datasets.files import Listing, list_folder
from ovpipe.pipeline.datasets.readers import READERS, own, thumos
from ovpipe.pipeline.datasets.records import Video

log = logging.getLogger(__name__)

# Files that would be slow to look into: a downloader's notes on each video, and Ego4D's other tasks.
NOT_ANNOTATIONS = (
    *("*.info.json", "ego4d.json", "*narration*.json", "all_*.json"),
    *("av_*.json", "fho_*.json", "goalstep_*.json", "nlq_*.json", "vq_*.json"),
)


def read_annotations(path: Path) -> tuple[Video, ...]:
    """The videos that a file or folder of annotations names, with labels and times as written there."""
    return tuple(entry.to_video() for entry in read_entries(Path(path)))


def read_entries(path: Path, reader: str | None = None, *, check_times: bool = False) -> list[Entry]:
    """Annotations in the form of one reader or, with none named, in whatever form they have."""
    if path.is_dir():
        if entries := search_listing(list_folder(path), reader):
            return entries
        form = f"{reader} annotations" if reader else "annotations of a known dataset"
        raise InputError(f"Found no {form} under {path}. For a CSV of your own, name the file itself.")
    document = Document(path)
    found = _read(document, reader)
    if found is None and reader is None:
        found = own.read(document, check_times=check_times)
    if found is None:
        raise InputError(_unknown_form(document, reader))
    if not found:
        raise InputError(f"{path} names no videos. Add a row for each.")
    return merge_entries(found)


def search_listing(listing: Listing, reader: str | None) -> list[Entry]:
    """The annotations in every file of a known form. Other files are passed over."""
    parts: dict[Path, list[Entry]] = {}
    class_files: dict[str, list[Entry]] = {}  # By name, since THUMOS's toolkit holds a second copy of each.
    for path in (listing.root / relative for relative in listing.documents):
        if any(fnmatch(path.name, pattern) for pattern in NOT_ANNOTATIONS):
            continue
        document = Document(path)
        if path.suffix.lower() == ".txt" and not thumos.may_be_class_file(path):
            continue
        if entries := _read(document, reader):
            if thumos.class_of_file(document):
                class_files.setdefault(path.name, entries)
            else:
                parts[path] = entries
    if class_files:
        parts = {listing.root: [entry for part in class_files.values() for entry in part], **parts}
    return merge_entries(_without_repackagings(parts))


def _read(document: Document, reader: str | None) -> list[Entry] | None:
    for read in [READERS[reader]] if reader else READERS.values():
        if (entries := read(document)) is not None:
            return entries
    return None


def _without_repackagings(parts: dict[Path, list[Entry]]) -> Iterable[Entry]:
    """Files of different videos add up. Of files that label mostly the same videos, the fullest counts."""
    ids = {path: {entry.id for entry in entries} for path, entries in parts.items()}
    taken: set[str] = set()
    for path in sorted(parts, key=lambda path: (-len(ids[path]), not _has_labels(parts[path]))):
        if len(ids[path] & taken) > len(ids[path]) / 2:
            log.info("Passing over %s: other files there label the same videos.", path)
        else:
            taken |= ids[path]
            yield from parts[path]


def _has_labels(entries: list[Entry]) -> bool:
    return any(entry.annotations for entry in entries)


def _unknown_form(document: Document, reader: str | None) -> str:
    if not document.text.strip():
        return f"{document.path} is empty."
    if reader:
        return (
            f"{document.path} holds no {reader} annotations. Name that dataset's own files or, "
            "for a CSV of your own, give the CSV in place of the dataset's name."
        )
    return (
        f"{document.path} is in no known form. Give a CSV whose header row has the column video, and any of "
        f"{', '.join(own.COLUMNS[1:])}; or the annotations of one of: {', '.join(READERS)}."
    )
