"""CSV files as people save them: any common separator, a title above the header, other column names.

for row in read_table(path, required=("video", "start", "end", "score")):
    print(row.text("video"), row.seconds("start"), row.number("score"))
"""

import csv
import io
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets import numerals
from ovpipe.pipeline.datasets.texts import read_text

log = logging.getLogger(__name__)

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 30
HEADER_WITHIN_CHARACTERS = 100_000
OTHER_NAMES = {
    "video": ("video_id", "video_name", "video_path", "video_file", "file", "filename", "file_name", "path"),
    "label": ("class", "action", "category"),
    "start": ("t_start", "start_time", "time_start"),
    "end": ("t_end", "end_time", "time_end", "stop"),
    "count": ("reps", "repetitions"),
    "description": ("caption", "text"),
    "split": ("subset",),
    "score": ("confidence",),
}
TOTALS = frozenset({"total", "totals", "total:", "grand total"})
NO_VALUE = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})


@dataclass(frozen=True)
class Table:
    """Iterating gives the rows that hold data."""

    path: Path
    text: str
    separator: str
    header_line: int
    header: tuple[str, ...]
    columns: dict[str, int]
    """Each column's position, by its name in lower_case. Those in OTHER_NAMES go by their first name."""

    def __iter__(self) -> Iterator["Row"]:
        width = len(self.header)
        for line, cells in self._lines():
            if not any(cells) or (len(cells) == 1 and width > 1 and cells[0].startswith(("#", "```"))):
                continue
            if cells[0].lower() in TOTALS:
                log.warning("Skipping line %d of %s as a row of totals.", line, self.path)
                continue
            row = Row(self, line, cells)
            if any(cells[width:]):
                raise row.error(f"more cells than columns. Quote any cell that holds {self.separator!r}")
            if tuple(cells[:width]) != self.header:  # Files joined end to end repeat their header.
                yield row

    def _lines(self) -> Iterator[tuple[int, list[str]]]:
        lines = io.StringIO(self.text)
        for _ in range(self.header_line):
            next(lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        line = self.header_line + 1
        try:
            for cells in reader:
                yield line, [cell.strip() for cell in cells]
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.path}, line {line}: {error}. Check the quotes there.") from error

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Whether any cell, such as 2,5, can only be a number with a decimal comma."""
        return any(numerals.has_decimal_comma(cell) for _, cells in self._lines() for cell in cells)


@dataclass(slots=True)
class Row:
    """`text`, `number` and `seconds` refuse an empty cell. `get` and `has_number` tell whether it is."""

    table: Table
    line: int
    cells: list[str]

    def get(self, column: str) -> str | None:
        try:
            return self.cells[self.table.columns[column]] or None
        except LookupError:
            return None

    def has_number(self, column: str) -> bool:
        return (self.get(column) or "").lower() not in NO_VALUE

    def text(self, column: str) -> str:
        if (cell := self.get(column)) is None:
            raise self.error(f"{column} is empty. Fill it in or remove the row")
        return cell

    def number(self, column: str) -> float:
        cell = self.text(column)
        if not cell.isdigit() and self._is_ambiguous(cell):
            raise self.error(
                f"{column} {cell!r} may be thousands or a decimal. "
                "Write all numbers with a decimal point and no thousands separator"
            )
        if (value := numerals.parse_number(cell)) is None:
            raise self.error(f"{column} is {cell!r}. Write a plain number, such as 12 or 1234.5")
        return value

    def whole_number(self, column: str) -> int:
        value = self.number(column)
        if value < 0 or not value.is_integer():
            raise self.error(f"{column} is {self.text(column)!r}. Write a whole number, 0 or more")
        return int(value)

    def seconds(self, column: str) -> float:
        """A number of seconds, or a time as a player shows it: 1:05.5 or 0:01:05.5."""
        seconds = numerals.parse_clock(self.text(column))
        return self.number(column) if seconds is None else seconds

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.table.path}, line {self.line}: {problem}.")

    def _is_ambiguous(self, cell: str) -> bool:
        """1,234 and 1.234 are decimals only if the rest of the table writes its decimals that way."""
        if not numerals.may_be_thousands(cell):
            return False
        if "," in cell:
            return not self.table.has_decimal_commas
        return self.table.separator != "," and self.table.has_decimal_commas


def read_table(path: Path, *, required: Sequence[str]) -> Table:
    """The table in a file, which must have the required columns."""
    table = find_table(read_text(path), path, required=required)
    if table is None:
        raise InputError(f"{path} has no header row with these columns: {', '.join(required)}. Add one.")
    return table


def find_table(text: str, path: Path, *, required: Sequence[str]) -> Table | None:
    """The table in a file's text, or None if no row near the top names the required columns."""
    lines = text[:HEADER_WITHIN_CHARACTERS].split("\n")[:HEADER_WITHIN_LINES]
    candidates = []
    for number, line in enumerate(lines, start=1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            header = tuple(cell.strip() for cell in cells)
            columns = _name_columns(header)
            if all(name in columns for name in required):
                candidates.append(Table(path, text, separator, number, header, columns))
    # A title can hold a column's name too, but the header holds more of them.
    table = max(candidates, key=lambda table: len(table.columns.keys() & OTHER_NAMES), default=None)
    if table is not None:
        names = [_plain_name(cell) for cell in table.header]
        for name in (*required, *OTHER_NAMES):
            if names.count(name) > 1:
                raise InputError(f"{path} has two columns named {name}. Rename or remove one.")
    return table


def _name_columns(header: Sequence[str]) -> dict[str, int]:
    columns = {name: position for position, cell in enumerate(header) if (name := _plain_name(cell))}
    for name, others in OTHER_NAMES.items():
        if found := next((other for other in (name, *others) if other in columns), None):
            columns[name] = columns.pop(found)
    return columns


def _plain_name(cell: str) -> str:
    """'Start Time (s)' and 'startTime' are both start_time."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower())
    if len(words) > 1 and words[-1] in ("s", "sec", "secs", "seconds"):
        words.pop()
    return "_".join(words)
