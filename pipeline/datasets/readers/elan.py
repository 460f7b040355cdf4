"""ELAN: its .eaf file, and its delimited text with a row for each annotation or a column for each tier."""

import logging
import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from urllib.parse import unquote
from xml.etree import ElementTree

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.folders import VIDEO_SUFFIXES, suffix_of
from ovpipe.pipeline.datasets.parsing.columns import plain_name
from ovpipe.pipeline.datasets.parsing.numerals import parse_clock, parse_number, parse_timecode
from ovpipe.pipeline.datasets.parsing.tables import Row, Table
from ovpipe.pipeline.datasets.readers.document import Document, as_number
from ovpipe.pipeline.datasets.readers.entry import EntriesByFile, Entry
from ovpipe.pipeline.datasets.readers.own import choose_times, read_span
from ovpipe.pipeline.datasets.records import Annotation
from ovpipe.pipeline.datasets.splits import split_of_row

logger = logging.getLogger(__name__)

FEWEST_CELLS = 4
NOT_TIERS = ("", "tier", "participant", "video", "file", "file_path", "split")

_TIME_COLUMN = re.compile(
    r"(?:begin_time|end_time|duration)_(?:hh_mm_ss_ms|ss_msec|msec|pal(?:_50\w*)?|ntsc\w*)"
)
_FILE_LINE = re.compile(r'"?#(.+?\.\w+)(?: -- offset: (\d+)|"?[,;\t]*$)')
_ANNOTATION_ID = re.compile(r"\s*\[a\d+\]$")


def read(document: Document) -> list[Entry] | None:
    if document.path.suffix.lower() == ".eaf":
        return _read_eaf(document)
    headed = filter(_has_elans_header, document.tables)
    table = max(headed, key=lambda table: len(table.header), default=None) or _headless_table(document)
    return _read_text(table, document) if table else None


def _has_elans_header(table: Table) -> bool:
    """One whose video has a column of another name than ELAN's is a user's own table."""
    names = table.columns.keys()
    is_own = "video" in names and "tier" not in names and names.isdisjoint(("file", "file_path"))
    return not is_own and any(name.startswith("begin") and _is_time(name) for name in names)


def _read_eaf(document: Document) -> list[Entry]:
    try:
        root = ElementTree.fromstring(document.text)
    except ElementTree.ParseError as error:
        raise InputError(f"{document.path} is not valid XML: {error}. Save it again from ELAN.") from error
    with document.record("its header"):
        media = [each for each in root.iter("MEDIA_DESCRIPTOR") if _is_video(each.attrib["MEDIA_URL"])]
        file = _path_in(media[0].attrib["MEDIA_URL"]) if media else document.path.stem
        origin = as_number(media[0].get("TIME_ORIGIN", 0)) if media else 0
        slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
    entries, untimed = EntriesByFile(document.path), len(root.findall(".//REF_ANNOTATION"))
    entry = entries[file]
    for tier in root.iter("TIER"):
        for note in tier.iter("ALIGNABLE_ANNOTATION"):
            with document.record(f"annotation {note.get('ANNOTATION_ID')}"):
                times = [slots[note.attrib[key]] for key in ("TIME_SLOT_REF1", "TIME_SLOT_REF2")]
                if None in times:
                    untimed += 1
                    continue
                label = (note.findtext("ANNOTATION_VALUE") or "").strip() or tier.attrib["TIER_ID"]
                entry.add(Annotation(label), *((as_number(time) + origin) / 1000 for time in times))
    if untimed:
        logger.warning(
            "Leaving out %d annotations of %s that have no times of their own.", untimed, document.path
        )
    return list(entries)


def _read_text(table: Table, document: Document) -> list[Entry]:
    # PAL and NTSC timecodes count at their own rates, whatever the video's. Other times are exact.
    if not (times := choose_times(replace(table, header=tuple(filter(_is_time, table.header))), None)):
        raise table.lacks("the start in seconds", "Export again, with the times as ss.msec")
    tiers = [name for name in map(plain_name, table.header) if name not in NOT_TIERS and not _is_time(name)]
    lines, files = _files_by_line(document)
    entries = EntriesByFile(document.path)
    for row in table:
        if row.cells[0].startswith("#"):
            continue
        file = row.get("file_path") or row.get("video") or files[bisect(lines, row.line)]
        entry = entries[_path_in(file)]
        entry.split = entry.split or split_of_row(row)
        for label in _labels(row, tiers):
            entry.add(Annotation(label), *read_span(row, *times))
    return list(entries)


def _labels(row: Row, tiers: list[str]) -> list[str]:
    """An annotation with no text goes by its tier's name."""
    if "annotation" in row.table.columns and "tier" in row.table.columns:
        return [_ANNOTATION_ID.sub("", row.get("annotation") or "") or row.text("tier")]
    labels = [label for tier in tiers if (label := _ANNOTATION_ID.sub("", row.get(tier) or ""))]
    if not labels and len(tiers) != 1:
        raise row.error("no tier has any text. Export again without a separate column for each tier")
    return labels or [row.table.header[row.table.columns[tiers[0]]]]


def _files_by_line(document: Document) -> tuple[list[int], list[str]]:
    """Comments name the files of the rows below them. With none, the export is named after its video."""
    lines, files, previous = [], [document.path.stem], -1
    for number, line in enumerate(document.text.split("\n"), start=1):
        if named := _FILE_LINE.match(line):
            starts_block = number > previous + 1
            previous = number
            if starts_block or (_is_video(named[1]) and not _is_video(files[-1])):
                lines.append(number)
                files.append(named[1] if _is_video(named[1]) else named[1].rpartition(".")[0])
                if int(named[2] or 0):
                    logger.warning(
                        "Ignoring the media offset in %s. Give the .eaf to apply it.", document.path
                    )
    return lines, files


def _headless_table(document: Document) -> Table | None:
    """ELAN's plainest export has no header: tier, participant, times in one or more forms, text, file."""
    first = next((table for table in document.tables if any(table.header[FEWEST_CELLS - 1 :])), None)
    if (
        first is None
        or _is_video(first.header[0])
        or _form_of(first.header[:1])
        or not _form_of(first.header[2:3])
    ):
        return None
    table = replace(first, header_line=first.header_line - 1)
    rows = [
        cells for _, cells in table.lines() if any(cells[FEWEST_CELLS - 1 :]) and not cells[0].startswith("#")
    ]
    forms = [_form_of(column) for column in zip_longest(*rows, fillvalue="")]
    place = 1 if forms[1] else 2
    if forms[place] not in forms[place + 1 :]:
        return None
    count = forms.index(forms[place], place + 1) - place
    edges = ["Begin Time", "End Time"]
    if any(_is_difference(*cells[place : place + 3 * count : count]) for cells in rows):
        edges.append("Duration")
    elif any(cells[1] for cells in rows):
        return None  # With neither a duration nor an empty participant, this is some other table.
    times = [f"{edge} - {form}" for edge in edges for form in forms[place : place + count]]
    return replace(
        table, header=(*("Tier", "Participant")[:place], *times, "Annotation", "File", "File Path")
    )


def _form_of(cells: Sequence[str]) -> str | None:
    """A spreadsheet saves 1.0 as 1, so whole numbers are milliseconds only if a column has no others."""
    if any(map(parse_timecode, cells)):
        return "PAL"
    times = [cell for cell in cells if _seconds(cell) is not None]
    if not times or 2 * len(times) < len(cells):
        return None
    return "hh:mm:ss.ms" if ":" in times[0] else "msec" if all(map(str.isdecimal, times)) else "ss.msec"


def _is_difference(*cells: str) -> bool:
    times = [time for cell in cells if (time := _seconds(cell)) is not None]
    return len(times) == 3 and abs(times[1] - times[0] - times[2]) < 0.002


def _seconds(cell: str) -> float | None:
    return parse_clock(cell) if ":" in cell else parse_number(cell)


def _is_time(cell: str) -> bool:
    return bool(_TIME_COLUMN.fullmatch(plain_name(cell)))


def _is_video(name: str) -> bool:
    return suffix_of(name) in VIDEO_SUFFIXES


def _path_in(url: str) -> str:
    """An .eaf stands for the video of the same name."""
    path = unquote(re.sub(r"^file:/*(?:/(?=[A-Za-z]:)|(?=/))", "", url)) if url.startswith("file:") else url
    return re.sub(r"\.eaf$", "", path, flags=re.IGNORECASE)
