"""Telling which form annotations have, in one file or in all those under a folder."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from operator import attrgetter
from pathlib import Path

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.folders import Listing
from ovpipe.pipeline.datasets.names import YOUTUBE_ID_LENGTH
from ovpipe.pipeline.datasets.readers import OTHER_FORMS, READERS, own, thumos
from ovpipe.pipeline.datasets.readers.document import Document
from ovpipe.pipeline.datasets.readers.entry import Entry, give_ids, merge_entries, unify_spellings
from ovpipe.pipeline.datasets.records import OWN_PROTOCOL, PROTOCOLS, Protocol

logger = logging.getLogger(__name__)

# Files that would be slow to look into: a downloader's notes on each video, and Ego4D's other tasks.
NOT_ANNOTATIONS = (
    *("*.info.json", "ego4d.json", "*narration*.json", "all_*.json"),
    *("av_*.json", "fho_*.json", "goalstep_*.json", "nlq_*.json", "vq_*.json"),
)
OWN_FORM = "own"

_SPLIT_LIST = re.compile(r"(?:.+[_-])?(?:train|val|validate|validation|test)\.txt", re.IGNORECASE)


@dataclass(frozen=True)
class Reading:
    entries: list[Entry]
    form: str
    place: Path
    """The file, or the folder of several."""

    @property
    def protocol(self) -> Protocol:
        """Many datasets borrow ActivityNet's form, but few have YouTube's ids too."""
        if self.form == "activitynet" and any(len(entry.id) != YOUTUBE_ID_LENGTH for entry in self.entries):
            return OWN_PROTOCOL
        return PROTOCOLS.get(self.form, OWN_PROTOCOL)


def read_file(document: Document, reader: str | None) -> Reading:
    """In the form of one reader or, with none named, in whatever form the file has."""
    if not document.text.strip():
        raise InputError(f"{document.path} is empty.")
    reading = _read(document, reader)
    if reading is None and reader is None and (entries := own.read(document)) is not None:
        reading = Reading(entries, OWN_FORM, document.path)
    if reading is None:
        raise InputError(_unknown_form(document.path, reader))
    if not reading.entries:
        raise InputError(f"{document.path} names no videos. Add a row for each.")
    return _joined([reading], document.path)


def possible_files(listing: Listing, reader: str | None) -> list[Path]:
    """The files under a folder that are worth looking into."""
    paths = (listing.root / relative for relative in listing.documents)
    return [
        path
        for path in paths
        if not any(fnmatch(path.name, pattern) for pattern in NOT_ANNOTATIONS)
        and not (reader and path.suffix.lower() == ".txt" and not _SPLIT_LIST.fullmatch(path.name))
    ]


def read_files(documents: Iterable[Document], reader: str | None, folder: Path) -> Reading | None:
    """The annotations in every file of a known form. Other files are passed over."""
    parts: list[Reading] = []
    class_files: dict[str, Reading] = {}  # By name, since THUMOS's toolkit holds a second copy of each.
    for document in documents:
        if _is_text(document) and (reading := _read(document, reader)) and reading.entries:
            if thumos.class_of_file(document):
                class_files.setdefault(document.path.name, reading)
            else:
                parts.append(reading)
    if class_files:
        parts.insert(0, _joined(list(class_files.values()), folder))
    return _joined(list(_without_repackagings(parts)), folder) if parts else None


def _is_text(document: Document) -> bool:
    """A readme in an old encoding must not stop the search. A CSV in one may hold labels, so it does."""
    try:
        return bool(document.text)
    except InputError as error:
        if document.path.suffix.lower() != ".txt":
            raise
        logger.warning("Passing over a file. %s", error)
        return False


def _read(document: Document, reader: str | None) -> Reading | None:
    for form, read in ({reader: READERS[reader]} if reader else READERS | OTHER_FORMS).items():
        if (entries := read(document)) is not None:
            if document.time_unit not in (None, "seconds"):
                raise InputError(
                    f"{document.path} is in {form}'s form, which fixes its unit. Leave out --time-unit."
                )
            return Reading(entries, form, document.path)
    return None


def _joined(parts: list[Reading], place: Path) -> Reading:
    entries, form = [entry for part in parts for entry in part.entries], parts[0].form
    if any(part.form not in READERS for part in parts):
        unify_spellings(entries, place)
        give_ids(entries)
    entries = merge_entries(entries, attrgetter("id"))
    return Reading(entries, form, place)


def _without_repackagings(parts: list[Reading]) -> Iterable[Reading]:
    """Files of different videos add up. Of files that label mostly the same videos, the fullest counts."""
    if len(parts) == 1:
        yield from parts
        return
    taken: dict[str, Entry] = {}
    by_id = [(part, {entry.file or entry.id: entry for entry in part.entries}) for part in parts]
    for part, entries in sorted(by_id, key=lambda pair: (-len(pair[1]), not _has_labels(pair[0]))):
        shared = entries.keys() & taken.keys()
        if len(shared) <= len(entries) / 2:
            taken |= {id: entry for id, entry in entries.items() if id not in shared}
            yield part
            continue
        logger.info("Passing over %s: other files there label the same videos.", part.place)
        for id in shared:  # THUMOS's own files state neither lengths nor rates, and its repackagings do.
            taken[id].duration = taken[id].duration or entries[id].duration
            taken[id].rate = taken[id].rate or entries[id].rate


def _has_labels(part: Reading) -> bool:
    return any(entry.annotations or entry.in_frames for entry in part.entries)


def _unknown_form(path: Path, reader: str | None) -> str:
    if reader:
        return (
            f"{path} holds no {reader} annotations. Name that dataset's own files or, "
            "for a CSV of your own, give the CSV in place of the dataset's name."
        )
    return (
        f'{path} is in no known form. Give a list such as [{{"video": "a.mp4", "label": "jump", "start": 1, '
        f'"end": 2.5}}], a CSV with those columns, or the annotations of {", ".join(READERS | OTHER_FORMS)}.'
    )
