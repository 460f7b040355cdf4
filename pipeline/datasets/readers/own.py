"""A user's own table: `video` and any of `label`, `start`, `end`, `count`, `description` and `split`."""

import logging
import posixpath
import re
from collections import Counter

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.documents import Document
from ovpipe.pipeline.datasets.entries import Entry
from ovpipe.pipeline.datasets.files import ids_for, without_video_suffix
from ovpipe.pipeline.datasets.names import comparable
from ovpipe.pipeline.datasets.records import Annotation
from ovpipe.pipeline.datasets.splits import split_of_row
from ovpipe.pipeline.datasets.tables import Row, Table

log = logging.getLogger(__name__)

COLUMNS = ("video", "label", "start", "end", "count", "description", "split")
NO_ANNOTATION = Annotation()


def read(document: Document, *, check_times: bool = False) -> list[Entry] | None:
    """`check_times` refuses impossible segments, which a published truth file must be able to keep."""
    table = document.table("video")
    if table is None:
        return None
    _check_columns(table)
    rows = [(row, _file(row)) for row in table]
    files = {file for _, file in rows}
    ids = ids_for([file for file in files if without_video_suffix(file) != file])
    labels = _usual_spellings([label for row, _ in rows if (label := row.get("label"))], table)
    entries: dict[str, Entry] = {}
    for row, file in rows:
        id = ids.get(file, file)
        entry = entries.setdefault(id, Entry(id, [], file=file))
        _set_split(entry, row)
        annotation = _annotation(row, labels.get(row.get("label") or ""), check_times=check_times)
        if annotation != NO_ANNOTATION:
            entry.annotations.append(annotation)
    return list(entries.values())


def _check_columns(table: Table) -> None:
    unused = {name: table.header[place] for name, place in table.columns.items() if name not in COLUMNS}
    if "start" not in table.columns:
        for name, written in unused.items():
            if re.search(r"(?:^|_)(?:start|begin|onset|from)(?:_|$)", name):
                raise InputError(
                    f"{table.path} has a column {written!r} and none named start. "
                    "Give the times in seconds, in columns named start and end."
                )
    if unused:
        log.info("Ignoring these columns of %s: %s.", table.path, ", ".join(unused.values()))


def _usual_spellings(labels: list[str], table: Table) -> dict[str, str]:
    """A slip such as `Squat` or `squat.` for `squat` must not make a class of its own."""
    usual: dict[str, str] = {}
    spellings = {}
    for label, _ in Counter(labels).most_common():
        spellings[label] = usual.setdefault(comparable(label.removesuffix(".")) or label, label)
        if spellings[label] != label:
            log.info("Reading the label %r in %s as %r.", label, table.path, spellings[label])
    return spellings


def _file(row: Row) -> str:
    """The video's path, with forward slashes, and relative to the table if it is in the same folder."""
    file = posixpath.normpath(row.text("video").replace("\\", "/"))
    return file.removeprefix(f"{row.table.path.absolute().parent}/") if file.startswith("/") else file


def _set_split(entry: Entry, row: Row) -> None:
    if (split := split_of_row(row)) is None:
        return
    if entry.split not in (None, split):
        raise row.error(f"{entry.id} is in both {entry.split} and {split}. Keep each video in one split")
    entry.split = split


def _annotation(row: Row, label: str | None, *, check_times: bool) -> Annotation:
    start = end = None
    if row.has_number("start") or row.has_number("end"):
        start, end = row.seconds("start"), row.seconds("end")
        if check_times and not 0 <= start <= end:
            raise row.error(f"the segment runs from {start:g} to {end:g} s. Give 0 <= start <= end")
    count = row.whole_number("count") if row.has_number("count") else None
    return Annotation(label, start, end, count, row.get("description"))
