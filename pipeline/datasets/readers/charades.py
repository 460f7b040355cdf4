"""Charades: a row for each video, with its actions in one cell. Charades-STA: a line for each sentence."""

import logging
import re

from ovpipe.pipeline.datasets.parsing.text import read_text
from ovpipe.pipeline.datasets.readers.document import Document, as_number
from ovpipe.pipeline.datasets.readers.entry import Entry
from ovpipe.pipeline.datasets.records import Annotation
from ovpipe.pipeline.datasets.splits import split_of_file, split_of_row

logger = logging.getLogger(__name__)

_CLASS = re.compile(r"^[ \t]*(c\d{3})[ \t]+(.*\S)", re.MULTILINE)
_SENTENCE = re.compile(r"\s*(\S+) +([\d.]+) +([\d.]+)##(.*)")


def read(document: Document) -> list[Entry] | None:
    split = split_of_file(document.path)
    if _SENTENCE.match(document.text):
        return _read_sentences(document, split)
    if (table := document.table("id", "actions")) is None or "video" in table.columns:
        return None
    classes, entries = _class_names(document), []
    for row in table:
        entry = Entry(row.text("id"), [], split_of_row(row) or split)
        entry.duration = row.number("length") if row.has_number("length") else None
        for action in filter(str.strip, (row.get("actions") or "").split(";")):
            try:
                code, start, end = action.split()
                entry.add(Annotation(classes.get(code, code)), as_number(start), as_number(end))
            except ValueError:
                raise row.error(f"the action {action!r} is not a class, a start and an end") from None
        entries.append(entry)
    return entries


def _class_names(document: Document) -> dict[str, str]:
    for path in sorted(document.path.parent.glob("*classes.txt")):
        if not path.name.startswith(".") and (names := dict(_CLASS.findall(read_text(path)))):
            return names
    logger.warning("%s names its classes by codes. Put Charades_v1_classes.txt beside it.", document.path)
    return {}


def _read_sentences(document: Document, split: str | None) -> list[Entry]:
    entries = []
    for number, line in enumerate(document.text.split("\n"), start=1):
        if line.strip():
            with document.record(f"line {number}"):
                if (parts := _SENTENCE.match(line)) is None:
                    raise ValueError(f"expected VIDEO START END##SENTENCE, found {line[:80]!r}")
                note = Annotation(None, as_number(parts[2]), as_number(parts[3]), None, parts[4].strip())
                entries.append(Entry(parts[1], [note], split))
    return entries
