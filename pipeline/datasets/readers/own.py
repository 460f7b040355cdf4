"""A user's own table or JSON list: a video and any of label, start, end, count, description and split."""

import json
import logging
import re
from functools import lru_cache
from typing import Any

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.parsing.columns import TimeColumn, name_columns, time_columns
from ovpipe.pipeline.datasets.parsing.numerals import Frame, may_be_thousands, parse_clock, parse_timecode
from ovpipe.pipeline.datasets.parsing.tables import Row, Table, require_table
from ovpipe.pipeline.datasets.readers.document import Document, first_record
from ovpipe.pipeline.datasets.readers.entry import EntriesByFile, Entry, Time
from ovpipe.pipeline.datasets.records import Annotation, TimeUnit
from ovpipe.pipeline.datasets.splits import ROLES_WITHOUT_TEST, split_of_file, split_of_row

logger = logging.getLogger(__name__)

CONTENT = ("label", "count", "description")
NO_ANNOTATION = Annotation()
SPAN_KEYS = ("segment", "timestamp", "timestamps")

_LIKE_A_START = re.compile(r"(?:^|_)(?:start|begin|onset|from)(?:_|$)")


def read(document: Document) -> list[Entry] | None:
    """Raises for a table that lacks a column. None is for JSON that is no list of records."""
    tables = document.tables if document.json is None else _as_tables(document)
    if document.json is not None and not tables:
        return None
    table = require_table(tables, document.path, ("video",))
    times = choose_times(table, document.time_unit)
    used = {table.columns.get(name) for name in ("video", "split", "fps", *CONTENT, *(t.name for t in times))}
    unused = {name: table.header[place] for name, place in table.columns.items() if place not in used}
    if not times and any(map(_LIKE_A_START.search, unused)):
        raise table.lacks("the start", "Name the columns start and end, start_ms and end_ms, or the like")
    if times and unused and table.columns.keys().isdisjoint(CONTENT):
        raise table.lacks("the label", "Name that column label, count or description")
    if unused:
        logger.info("Ignoring these columns of %s: %s.", table.path, ", ".join(unused.values()))
    return _read_rows(table, times, document)


def read_epic_kitchens(document: Document) -> list[Entry] | None:
    """Its narrations are the labels, and its files' names say the split."""
    if (table := document.table("video", "narration", "verb", "start_timestamp")) is None:
        return None
    entries = _read_rows(table, choose_times(table, None), document)
    for entry in entries:
        entry.split = entry.split or ROLES_WITHOUT_TEST.get(split_of_file(document.path))
    return entries


def choose_times(table: Table, unit: TimeUnit | None) -> tuple[TimeColumn, ...]:
    """The columns of the start and of the end or duration, each with its unit. Empty if there are none."""
    order = [unit, None, "seconds", "milliseconds", "frames"]
    best: dict[str, TimeColumn] = {}
    for column in sorted(time_columns(table.header), key=lambda column: order.index(column.unit)):
        best.setdefault(column.edge, column)
    if "start" not in best:
        if "end" in table.columns:
            raise table.lacks("the start", "Name that column start")
        return ()
    start, end = best["start"], best.get("end") or best.get("duration")
    if end is None:
        raise table.lacks("the end", "Name that column end")
    if unit and start.unit not in (None, unit):
        raise InputError(f"{table.path} says that {start.name} is in {start.unit}. Leave out --time-unit.")
    unit = unit or start.unit or "seconds"
    return start._replace(unit=unit), end._replace(unit=end.unit or unit)


def read_span(row: Row, start: TimeColumn, end: TimeColumn) -> tuple[Time, Time]:
    first, second = _read_time(row, start), _read_time(row, end)
    if end.edge == "end":
        return first, second
    if isinstance(first, float) and isinstance(second, float):
        return first, round(first + second, 9)
    if isinstance(first, Frame) and isinstance(second, Frame) and not second.timecode_seconds:
        return first, first._replace(number=first.number + second.number)
    raise row.error(f"{end.name} cannot be added to {start.name}. Give the end in a column named end")


def _read_time(row: Row, column: TimeColumn) -> Time:
    cell = row.text(column.name)
    if (":" in cell or ";" in cell) and (time := parse_timecode(cell) or parse_clock(cell)) is not None:
        return time
    if column.unit != "seconds" and row.table.separator != "," and may_be_thousands(cell):
        raise row.error(
            f"{column.name} {cell!r} may be thousands or a decimal. Write whole {column.unit} in full"
        )
    number = row.number(column.name)
    if column.unit == "frames":
        return Frame(number)
    return number / 1000 if column.unit == "milliseconds" else number


def _read_rows(table: Table, times: tuple[TimeColumn, ...], document: Document) -> list[Entry]:
    entries, unnamed = EntriesByFile(document.path), 0
    has_count, has_split, has_rate = (name in table.columns for name in ("count", "split", "fps"))
    for row in table:
        entry = entries[row.text("video")]
        if has_split and (split := split_of_row(row)):
            if entry.split not in (None, split):
                raise row.error(f"{entry.id} is in both {entry.split} and {split}. Keep it in one split")
            entry.split = split
        count = row.whole_number("count") if has_count and row.has_number("count") else None
        note = _untimed(row.get("label"), count, row.get("description"))
        if times and (row.has_number(times[0].name) or row.has_number(times[1].name)):
            start, end = read_span(row, *times)
            if document.check_times and not _is_forward(start, end):
                first, second = (row.get(column.name) for column in times)
                raise row.error(f"the segment runs from {first} to {second}. Give 0 <= start <= end")
            entry.add(note, start, end)
            unnamed += note is NO_ANNOTATION
            if has_rate and entry.in_frames and row.has_number("fps") and row.number("fps") > 0:
                entry.rate = row.number("fps")
        elif note is not NO_ANNOTATION:
            entry.annotations.append(note)
    if unnamed:
        logger.warning("%d segments in %s have no label, count or description.", unnamed, table.path)
    return list(entries)


@lru_cache(maxsize=4096)  # Long tables repeat a few labels.
def _untimed(label: str | None, count: int | None, description: str | None) -> Annotation:
    note = Annotation(label, count=count, description=description)
    return NO_ANNOTATION if note == NO_ANNOTATION else note


def _is_forward(start: Time, end: Time) -> bool:
    if isinstance(start, Frame) and isinstance(end, Frame):
        return (0, 0) <= (start.timecode_seconds, start.number) <= (end.timecode_seconds, end.number)
    return isinstance(start, Frame) or isinstance(end, Frame) or 0 <= start <= end


def _as_tables(document: Document) -> list[Table]:
    """A list of records as a table. A record may hold a list of labels, and an object may hold the list."""
    records = document.json if isinstance(document.json, list) else [document.json]
    if not first_record(records) or (records is not document.json and not _lists_in(document.json)):
        return []
    rows = []
    for number, record in enumerate(records, start=1):
        with document.record(f"record {number}"):
            rows += _flatten(record)
    header = tuple(dict.fromkeys(key for row in rows for key in row))
    return [Table(document.path, header, [[_as_cell(row.get(key)) for key in header] for row in rows])]


def _flatten(record: dict[str, Any]) -> list[dict[str, Any]]:
    if len(lists := _lists_in(record)) == 1:
        outer = {key: value for key, value in record.items() if key != lists[0]}
        return [outer | row for inner in record[lists[0]] for row in _flatten(inner)]
    record = {key: value for key, value in record.items() if value != []}
    if key := next((key for key in SPAN_KEYS if isinstance(record.get(key), list)), None):
        record["start"], record["end"] = record.pop(key)
    keys = list(record)
    if (place := name_columns(keys).get("label")) is not None and isinstance(record[keys[place]], list):
        return [record | {keys[place]: label} for label in record[keys[place]]]
    return [record]


def _lists_in(record: dict[str, Any]) -> list[str]:
    return [key for key, value in record.items() if isinstance(value, list) and first_record(value)]


def _as_cell(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:  # Some tools wrap each value in a list.
        (value,) = value
    return "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value)
