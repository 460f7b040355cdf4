"""CSV files as people save them: any common separator, a title above the header, other column names.

for row in read_table(path, required=("video", "start", "end", "score")):
    print(row.text("video"), row.seconds("start"), row.number("score"))
"""

import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ovpipe.errors import InputError
from ovpipe.pipeline.datasets.parsing import numerals
from ovpipe.pipeline.datasets.parsing.columns import OTHER_NAMES, name_columns, plain_name
from ovpipe.pipeline.datasets.parsing.text import read_text

logger = logging.getLogger(__name__)

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 60
HEADER_WITHIN_CHARACTERS = 100_000
TOTALS = frozenset({"total", "totals", "total:", "grand total"})
NO_VALUE = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})

_GUARDED_FORMULA = re.compile(r"'['\s]*[-=+@]")  # A leading quote makes a spreadsheet show it as text.


@dataclass(frozen=True)
class Table:
    """Iterating gives the rows that hold data."""

    path: Path
    header: tuple[str, ...]
    body: str | Sequence[list[str]]
    """The whole text of a CSV, or the cells of each record of another kind of file."""
    separator: str = ","
    header_line: int = 0

    @cached_property
    def columns(self) -> dict[str, int]:
        """Each column's position, by its name in lower_case, and by the usual name for such a column."""
        return name_columns(self.header)

    def __iter__(self) -> Iterator["Row"]:
        header, width = list(self.header), len(self.header)
        for line, cells in self.lines():
            if not any(cells) or (cells[0].startswith(("#", "```")) and _is_comment(cells, width)):
                continue
            row = Row(self, line, cells)
            if cells[0].lower() in TOTALS and row.get("label") in (None, cells[0]):
                logger.warning("Skipping line %d of %s as a row of totals.", line, self.path)
            elif len(cells) > width and any(cells[width:]):
                raise row.error(f"more cells than columns. Quote any cell that holds {self.separator!r}")
            elif cells[:width] != header:  # Files joined end to end repeat their header.
                yield row

    def lines(self) -> Iterator[tuple[int, list[str]]]:
        """The number and the cells of every line below the header."""
        if not isinstance(self.body, str):
            yield from enumerate(self.body, start=1)
            return
        lines = io.StringIO(self.body)
        for _ in range(self.header_line):
            next(lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        line = self.header_line + 1
        try:
            for cells in reader:
                yield line, list(map(str.strip, cells))
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.path}, line {line}: {error}. Check the quotes there.") from error

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Whether any cell, such as 2,5, can only be a number with a decimal comma."""
        return any(numerals.has_decimal_comma(cell) for _, cells in self.lines() for cell in cells)

    def lacks(self, what: str, advice: str) -> InputError:
        columns = ", ".join(repr(cell[:40]) for cell in self.header[:40] if cell)
        return InputError(f"{self.path} has the columns {columns}, and none for {what}. {advice}.")


@dataclass(slots=True)
class Row:
    """`text`, `number` and `seconds` refuse an empty cell. `get` and `has_number` tell whether it is."""

    table: Table
    line: int
    cells: list[str]

    def get(self, column: str) -> str | None:
        try:
            cell = self.cells[self.table.columns[column]]
        except LookupError:
            return None
        return cell[1:] if "'" in cell and _GUARDED_FORMULA.match(cell) else cell or None

    def has_number(self, column: str) -> bool:
        return (self.get(column) or "").lower() not in NO_VALUE

    def text(self, column: str) -> str:
        if (cell := self.get(column)) is None:
            raise self.error(f"{column} is empty. Fill it in or remove the row")
        return cell

    def number(self, column: str) -> float:
        cell = self.text(column)
        if cell.isdecimal() and len(cell) < 20:
            return float(cell)
        if self._is_ambiguous(cell):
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
        kind = "line" if isinstance(self.table.body, str) else "record"
        return InputError(f"{self.table.path}, {kind} {self.line}: {problem}.")

    def _is_ambiguous(self, cell: str) -> bool:
        """1,234 and 1.234 are decimals only if the rest of the table writes its decimals that way."""
        if not numerals.may_be_thousands(cell):
            return False
        if "," in cell:
            return not self.table.has_decimal_commas
        return self.table.separator != "," and self.table.has_decimal_commas


def read_table(path: Path, *, required: Sequence[str]) -> Table:
    """The table in a file, which must have the required columns."""
    return require_table(possible_tables(read_text(path), path), path, required)


def possible_tables(text: str, path: Path) -> list[Table]:
    """A table for each line near the top, and each separator, that could make its header."""
    lines = text[:HEADER_WITHIN_CHARACTERS].split("\n")[:HEADER_WITHIN_LINES]
    return [
        Table(path, tuple(map(str.strip, cells)), text, separator, number)
        for number, line in enumerate(lines, start=1)
        for separator in SEPARATORS
        if separator in line or separator == SEPARATORS[0]
        for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
    ]


def choose_table(tables: Iterable[Table], required: Sequence[str]) -> Table | None:
    """None if no header names the required columns."""
    # A title can hold a column's name too, but the header holds more of them.
    fitting = (table for table in tables if all(name in table.columns for name in required))
    if (table := max(fitting, key=_known_columns, default=None)) is not None:
        names = list(map(plain_name, table.header))
        for name in (*required, *OTHER_NAMES):
            if names.count(name) > 1:
                raise InputError(f"{table.path} has two columns named {name}. Rename or remove one.")
    return table


def require_table(tables: Sequence[Table], path: Path, required: Sequence[str]) -> Table:
    if table := choose_table(tables, required):
        return table
    likeliest = max(tables, key=lambda table: (_known_columns(table), len(table.header)), default=None)
    if likeliest is None or not any(likeliest.header):
        raise InputError(f"{path} is empty.")
    lacking = ", ".join(name for name in required if name not in likeliest.columns)
    raise likeliest.lacks(lacking, f"Add or rename columns, so that the header has {', '.join(required)}")


def _is_comment(cells: Sequence[str], width: int) -> bool:
    """A name can start with # too. A comment may hold separators, and a spreadsheet pads it with them."""
    unlike_a_row = len(cells) != width or not any(cells[1:])
    return width > 1 and (len(cells) == 1 or (cells[0].startswith("# ") and unlike_a_row))


def _known_columns(table: Table) -> int:
    return len(table.columns.keys() & OTHER_NAMES)
