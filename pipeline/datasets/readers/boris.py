"""BORIS: its project file, and its exports of aggregated events and of single START and STOP events."""

import logging
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.parsing.numerals import parse_number
from ovpipe.pipeline.datasets.parsing.tables import Row, Table
from ovpipe.pipeline.datasets.readers.document import Document, as_number, as_text
from ovpipe.pipeline.datasets.readers.entry import EntriesByFile, Entry
from ovpipe.pipeline.datasets.records import Annotation
from ovpipe.pipeline.datasets.splits import split_of_row

logger = logging.getLogger(__name__)

MEDIA_COLUMNS = ("media_file_name", "media_file_path", "media_file")

_PLAYER = re.compile(r"player #\d+: *", re.IGNORECASE)
_OFFSET_ABOVE_TABLE = re.compile(r'^"?Time offset \(s\)"?[,;\t]"?(-?\d+(?:[.,]\d+)?)', re.MULTILINE)


@dataclass
class _Observation:
    """One sitting. Its clock starts at `offset` and runs on through all of its files."""

    lengths: dict[str, float] = field(default_factory=dict)
    """The seconds of each file, in the order of play. Infinite where they are not known."""
    offset: float = 0.0
    split: str | None = None
    spans: list[tuple[str, float, float]] = field(default_factory=list)
    running: dict[tuple[str, ...], float] = field(default_factory=dict)

    def toggle(self, behavior: str, time: float, *whose: str) -> bool:
        """A state's first event starts it, and its next one stops it. Returns whether it runs now."""
        if (start := self.running.pop((behavior, *whose), None)) is None:
            self.running[behavior, *whose] = time
        else:
            self.spans.append((behavior, start, time))
        return start is None


def read(document: Document) -> list[Entry] | None:
    if isinstance(document.json, dict) and {"observations", "behaviors_conf"} <= document.json.keys():
        observations = dict(_read_project(document))
    elif table := _find_table(document):
        observations = _read_export(table, document.text)
    else:
        return None
    entries = EntriesByFile(document.path)
    for name, observation in observations.items():
        _check(observation, f"{document.path}, observation {name!r}")
        _deal_out(observation, entries)
    points = Counter(
        behavior for each in observations.values() for behavior, start, end in each.spans if start == end
    )
    if points:
        logger.warning(
            "Leaving out %d point events of %s (%s): a segment needs a length.",
            *(points.total(), document.path, ", ".join(sorted(points))),
        )
    return list(entries)


def _check(observation: _Observation, place: str) -> None:
    for (behavior, *_), start in observation.running.items():
        raise InputError(f"{place}: {behavior!r} starts at {start:g} s and never stops. Fix it in BORIS.")
    if any(end < start for _, start, end in observation.spans):
        raise InputError(f"{place}: an event stops before it starts. Sort the events by time.")
    if math.inf in list(observation.lengths.values())[:-1]:
        raise InputError(
            f"{place} runs through several files, and does not say how long each is. "
            "Give the .boris project, or export again with BORIS 8 or later."
        )


def _deal_out(observation: _Observation, entries: EntriesByFile) -> None:
    """Give each file the part of each span that lies in it."""
    zero = observation.offset
    for number, (file, length) in enumerate(observation.lengths.items(), start=1):
        entry, limit = entries[file], math.inf if number == len(observation.lengths) else length
        entry.split = entry.split or observation.split
        for behavior, start, end in observation.spans:
            first, last = max(0.0, round(start - zero, 6)), min(limit, round(end - zero, 6))
            if first < last:
                entry.add(Annotation(behavior), first, last)
        zero += length


def _find_table(document: Document) -> Table | None:
    for times in (("start", "stop"), ("time",)):
        table = document.table("behavior", *times)
        if (
            table
            and {"observation_id", "status"} & table.columns.keys()
            and table.columns.keys() & MEDIA_COLUMNS
        ):
            return table
    return None


def _read_export(table: Table, text: str) -> dict[str, _Observation]:
    media = next(name for name in MEDIA_COLUMNS if name in table.columns)
    whose = ["subject", *(name for name in table.columns if name.startswith("modifier"))]
    stated = _OFFSET_ABOVE_TABLE.search(text)
    usual_offset = (stated and parse_number(stated[1])) or 0.0
    observations: dict[str, _Observation] = defaultdict(_Observation)
    for row in table:
        observation = observations[row.get("observation_id") or table.path.stem]
        observation.offset = row.number("time_offset") if row.has_number("time_offset") else usual_offset
        observation.split = split_of_row(row)
        observation.lengths |= _files_of(row, media)
        behavior = unicodedata.normalize("NFC", row.text("behavior"))
        status = (row.get("status") or row.get("behavior_type") or "").upper()
        if "stop" in table.columns:
            start = row.seconds("start")
            observation.spans.append((behavior, start, start if status == "POINT" else row.seconds("stop")))
        elif status in ("START", "STOP"):
            runs = observation.toggle(behavior, row.seconds("time"), *(row.get(name) or "" for name in whose))
            if runs != (status == "START"):
                raise row.error(f"{behavior!r} has a {status} out of turn. Give each START its STOP")
        else:
            observation.spans.append((behavior, row.seconds("time"), row.seconds("time")))
    return observations


def _files_of(row: Row, media: str) -> dict[str, float]:
    """BORIS 8 lists the files of each player, as in `player #1:a.mp4;b.mp4|player #2:c.mp4`."""
    source, lengths = ((row.get(name) or "").partition("|")[0] for name in ("source", "media_duration"))
    files, seconds = _PLAYER.sub("", source).split(";"), lengths.split(";")
    if _PLAYER.match(source) and len(files) == len(seconds):
        return {file: parse_number(each) or math.inf for file, each in zip(files, seconds, strict=True)}
    if not row.has_number(media):
        raise row.error("the event names no media file. Export only the observations of videos")
    return {_PLAYER.sub("", row.text(media)): math.inf}


def _read_project(document: Document) -> Iterator[tuple[str, _Observation]]:
    with document.record("its ethogram"):
        behaviors = document.json["behaviors_conf"].values()
        states = {each["code"] for each in behaviors if "state" in each["type"].lower()}
        records = document.json["observations"].items()
    for name, record in records:
        with document.record(f"observation {name!r}"):
            if record["type"] != "MEDIA":
                logger.warning("Leaving out the observation %r of %s: it has no video.", name, document.path)
            elif record["events"]:
                yield name, _from_record(record, states)


def _from_record(record: dict[str, Any], states: set[str]) -> _Observation:
    lengths = record.get("media_info", {}).get("length", {})
    files = {as_text(file): as_number(lengths.get(file, 0)) or math.inf for file in record["file"]["1"]}
    observation = _Observation(files, as_number(record.get("time offset", 0)))
    for time, subject, behavior, modifiers, *_ in sorted(record["events"], key=lambda event: event[0]):
        if behavior in states:
            observation.toggle(behavior, as_number(time), subject, modifiers)
        else:
            observation.spans.append((as_text(behavior), as_number(time), as_number(time)))
    return observation
