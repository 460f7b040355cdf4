"""ActivityNet's JSON, which many other detection datasets borrow, and BSN's repackaging of it."""

import logging
from typing import Any

from ovpipe.pipeline.datasets.names import plain_id
from ovpipe.pipeline.datasets.readers.document import Document, as_number, as_text, first_record
from ovpipe.pipeline.datasets.readers.entry import Entry
from ovpipe.pipeline.datasets.records import Annotation
from ovpipe.pipeline.datasets.splits import ROLES_WITHOUT_TEST, split_named, split_of_row

logger = logging.getLogger(__name__)

THUMOS_PREFIXES = ("video_validation_", "video_test_")


def read(document: Document) -> list[Entry] | None:
    database = find_database(document)
    if not database or is_thumos(database):
        return None
    entries = read_database(document, database)
    if "duration_second" in first_record(database) and not any(entry.split for entry in entries):
        _take_splits_from_csv(document, entries)
    if not any(entry.annotations for entry in entries if entry.split == "test"):
        for entry in entries:
            entry.split = ROLES_WITHOUT_TEST.get(entry.split)
    return entries


def find_database(document: Document) -> dict[str, Any]:
    """The records by video, which BSN keeps at the top level. Empty for any other form."""
    if not isinstance(document.json, dict):
        return {}
    if isinstance(database := document.json.get("database"), dict):
        return database
    return document.json if isinstance(first_record(document.json).get("annotations"), list) else {}


def is_thumos(database: dict[str, Any]) -> bool:
    return all(name.startswith(THUMOS_PREFIXES) for name in database)


def read_database(document: Document, database: dict[str, Any]) -> list[Entry]:
    entries = []
    for name, record in database.items():
        with document.record(name):
            subset = split_named(record.get("subset"))
            labels = record.get("annotations", ()) if subset == "test" else record["annotations"]
            duration = _number(record, "duration", "duration_second")
            frames = _number(record, "frame", "duration_frame", "total_frames")
            rate = _number(record, "fps") or (frames / duration if frames and duration else None)
            entries.append(Entry(plain_id(name), list(map(_annotation, labels)), subset, duration, rate=rate))
    return entries


def _number(record: dict[str, Any], *keys: str) -> float | None:
    """Each repackaging has its own key."""
    return next((as_number(record[key]) for key in keys if record.get(key) is not None), None)


def _annotation(label: dict[str, Any]) -> Annotation:
    start, end = map(as_number, label["segment"])
    return Annotation(as_text(label["label"]), start, end)


def _take_splits_from_csv(document: Document, entries: list[Entry]) -> None:
    splits = {
        plain_id(row.text("video")): split_of_row(row)
        for table in document.tables_beside("video", "split")
        for row in table
    }
    if not splits:
        logger.warning("%s states no splits. Put video_info_new.csv beside it.", document.path)
    for entry in entries:
        entry.split = splits.get(entry.id)
