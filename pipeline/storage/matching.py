"""Which stored rows belong to a file. Only a file with the size of a stored one is read to find out."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ovpipe.pipeline.storage.entries import Entry
from ovpipe.pipeline.storage.fingerprints import SAMPLE_PREFIX, fingerprint_files
from ovpipe.pipeline.storage.pieces import Origin
from ovpipe.pipeline.storage.stamps import outline_of, same_stamp, size_of, without_change_time

ANNOUNCED_FILES = 1000

logger = logging.getLogger(__name__)


class Match(NamedTuple):
    entry: Entry
    fingerprint: str


def match_files(files: Sequence[Origin], stored: Iterable[Entry]) -> dict[Origin, Match]:
    """Of several entries with the same content, the first is taken."""
    outlines = {file: outline_of(file.version) for file in files}
    candidates: dict[str, list[Entry]] = {outline: [] for outline in outlines.values()}
    by_path: dict[tuple[str, str], Entry] = {}
    sizes = set(map(size_of, candidates))  # A quicker test, which most entries fail.
    for entry in stored:
        if size_of(entry.version) in sizes and (outline := outline_of(entry.version)) in candidates:
            candidates[outline].append(entry)
            by_path.setdefault((entry.path, outline), entry)
    matches, unsure = {}, []
    for file, outline in outlines.items():
        if (known := by_path.get((file.path, outline))) and same_stamp(known.version, file.version):
            matches[file] = Match(known, known.fingerprint)
        elif candidates[outline]:
            unsure.append(file)
    entries = [entry for outline in {outlines[file] for file in unsure} for entry in candidates[outline]]
    return matches | _match_by_content(unsure, entries)


def _by_fingerprint(entries: Sequence[Entry]) -> dict[tuple[str, str], Entry]:
    """By outline and fingerprint. Format 1 kept none, so its files are read if they are unchanged."""
    taken = fingerprint_files((entry.path, entry.version) for entry in entries if not entry.fingerprint)
    return {
        (outline_of(entry.version), value): entry
        for entry in reversed(entries)
        if (value := entry.fingerprint or taken.get((entry.path, entry.version)))
    }


def _match_by_content(files: Sequence[Origin], entries: Sequence[Entry]) -> dict[Origin, Match]:
    if len(files) >= ANNOUNCED_FILES:
        logger.info("Reading %s files, to see whether their videos are stored already.", f"{len(files):,}")
    known, moved = _by_fingerprint(entries), _moved_from_format_1(entries)
    taken = fingerprint_files((file.path, file.version) for file in files)
    matches = {}
    for file in files:
        if (value := taken.get((file.path, file.version))) is None:
            continue
        entry = known.get((outline_of(file.version), value)) or moved.get(without_change_time(file.version))
        if entry and not (value.startswith(SAMPLE_PREFIX) and _was_written_to(file, entry)):
            matches[file] = Match(entry, value)
    return matches


def _was_written_to(file: Origin, entry: Entry) -> bool:
    """An edit in place can lie between the blocks of a sample."""
    return file.path == entry.path and without_change_time(file.version) != without_change_time(entry.version)


def _moved_from_format_1(entries: Sequence[Entry]) -> dict[str, Entry]:
    """By size and modification time, which is all that is known of a file that has left its path."""
    by_stamp = defaultdict(list)
    for entry in entries:
        by_stamp[entry.version].append(entry)
    return {
        stamp: same[0]
        for stamp, same in by_stamp.items()
        if not same[0].fingerprint
        and len({each.path for each in same}) == 1
        and not os.path.lexists(same[0].path)
    }
