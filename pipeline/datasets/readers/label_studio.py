"""Label Studio's JSON, JSON-MIN and CSV exports, with labels on a video's timeline or on its audio track."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from ovpipe.pipeline.datasets.folders import VIDEO_SUFFIXES, suffix_of
from ovpipe.pipeline.datasets.parsing.columns import time_columns
from ovpipe.pipeline.datasets.parsing.numerals import Frame
from ovpipe.pipeline.datasets.parsing.tables import Row
from ovpipe.pipeline.datasets.readers.document import Document, as_number, as_text, first_record
from ovpipe.pipeline.datasets.readers.entry import EntriesByFile, Entry
from ovpipe.pipeline.datasets.records import Annotation
from ovpipe.pipeline.datasets.splits import split_named

logger = logging.getLogger(__name__)

RATE_KEYS = ("fps", "frameRate", "framerate", "frame_rate")

Json = dict[str, Any]
_UPLOAD = re.compile(r"(?:^|/)upload/\d+/(?:[0-9a-f]{8}-)?([^/]+)$")


def read(document: Document) -> list[Entry] | None:
    if (tasks := _tasks(document)) is None:
        return None
    chosen: dict[str, tuple[Json, list[Json]]] = {}
    annotated = 0
    for number, task in enumerate(tasks, start=1):
        with document.record(f"task {number}"):
            for data, values in _annotations(task):
                chosen[_video_url(data)] = data, values
                annotated += 1
    if annotated > len(chosen):
        logger.warning(
            "%s has several annotations of some videos. The ground truth counts, or else the last.",
            document.path,
        )
    entries, unused = EntriesByFile(document.path), 0
    for url, (data, values) in chosen.items():
        with document.record(url):
            path = _path_in(url)
            upload = _UPLOAD.search(path)
            entry = entries[upload[1] if upload else path]
            entry.uploaded, entry.split = bool(upload), split_named(data.get("split"))
            entry.rate = document.frame_rate
            rate = document.frame_rate or next(
                (as_number(data[key]) for key in RATE_KEYS if data.get(key)), None
            )
            unused += _add_labels(entry, values, rate)
    if unused:
        logger.warning(
            "Leaving out %d results of %s that are not labelled stretches of time.", unused, document.path
        )
    if any(entry.in_frames for entry in entries):
        logger.warning(
            "%s counts frames at the frameRate of its project, and does not say what that was. Taking each "
            "video's own rate. If the project had another (24 if it set none), give it as --frame-rate.",
            document.path,
        )
    return list(entries)


def _tasks(document: Document) -> list[Json] | None:
    if table := document.table("annotation_id", "annotator"):
        if _is_own(table.header):
            return None
        return [
            {name: _from_cell(cell, row) for name, cell in zip(table.header, row.cells, strict=False)}
            for row in table
        ]
    if not isinstance(document.json, list):
        return None
    first = first_record(document.json)
    is_full = isinstance(first.get("data"), dict) and "annotations" in first
    is_flat = any(
        "annotation_id" in task or _regions(task, "timelinelabels")
        for task in document.json[:100]
        if isinstance(task, dict)
    )
    return document.json if is_full or (is_flat and not _is_own(list(first))) else None


def _is_own(columns: Sequence[str]) -> bool:
    """A user's table may name its annotators too, but Label Studio gives times no columns of their own."""
    return any(column.edge == "start" for column in time_columns(columns))


def _from_cell(cell: str, row: Row) -> Any:
    try:
        return json.loads(cell) if re.match(r"\[\s*\{", cell) else cell
    except ValueError as error:
        raise row.error(f"the labels are not valid JSON ({error}). Export them again") from error


def _annotations(task: Json) -> Iterator[tuple[Json, list[Json]]]:
    """A task's data with the values of each finished annotation, the one to prefer last."""
    if isinstance(task.get("data"), dict):
        finished = [each for each in task["annotations"] if not each.get("was_cancelled")]
        for annotation in sorted(finished, key=lambda each: bool(each.get("ground_truth"))):
            yield task["data"], [result["value"] for result in annotation["result"] if "value" in result]
    elif (values := _regions(task, "timelinelabels", "labels", "sequence")) or task.get("annotation_id"):
        yield task, values


def _regions(task: Json, *keys: str) -> list[Json]:
    """In the flat exports, each control's results lie under whatever name the project gave it."""
    lists = (value for value in task.values() if isinstance(value, list))
    return [each for value in lists for each in value if isinstance(each, dict) and each.keys() & keys]


def _add_labels(entry: Entry, values: list[Json], rate: float | None) -> int:
    """Returns how many values were of no use."""
    segments = [value for value in values if "ranges" in value or {"start", "end", "labels"} <= value.keys()]
    for value in segments:
        for label in value.get("timelinelabels") or value.get("labels") or ():
            note = Annotation(as_text(label))
            if "ranges" not in value:
                entry.add(note, as_number(value["start"]), as_number(value["end"]))
            for frames in value.get("ranges", ()):  # They count from 1, and include the last.
                start, end = Frame(as_number(frames["start"]) - 1), Frame(as_number(frames["end"]))
                entry.add(note, *((start.seconds(rate), end.seconds(rate)) if rate else (start, end)))
    choices = [] if segments else [value for value in values if "choices" in value]
    entry.annotations += [Annotation(as_text(label)) for value in choices for label in value["choices"]]
    return len(values) - len(segments) - len(choices)


def _video_url(data: Json) -> str:
    for key, value in data.items():
        if isinstance(value, str) and (key == "video" or suffix_of(_path_in(value)) in VIDEO_SUFFIXES):
            return value
    raise ValueError(f"none of {', '.join(data)} names a video")


def _path_in(url: str) -> str:
    if not re.match(r"/data/|\w+://", url):
        return url
    parts = urlsplit(url)
    local = parse_qs(parts.query).get("d") if "local-files" in parts.path else None
    return f"/{local[0].lstrip('/')}" if local else unquote(parts.path)
