"""Find a text table's separator and header from its first lines."""

import csv
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from statistics import median_low, mode
from typing import IO

from kinlocus.errors import InputError
from kinlocus.io.table_numbers import decimal_marks

BLANKS = " "
"""The separator that stands for any run of spaces and tabs."""

_SAMPLE_LINES, _SAMPLE_BYTES, _SAMPLE_COLUMNS = 60, 1 << 20, 50
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|([^ \t\r\n]+)')


class EmptyFileError(InputError):
    """A file with no rows, which is no fault in a list of things to leave out."""


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str] | None
    """None where the table has no header."""
    width: int
    """Fields in a usual row."""
    preamble: list[str]
    """The lines above the table."""
    first_line: int
    """Line number of the first row of data."""
    offset: int
    """Bytes before that row."""
    filled_width: int
    """`width`, less any empty fields with which the first rows all end."""
    decimal_marks: str


def column_key(name: str) -> str:
    """The form in which column names are compared."""
    return name.strip().lstrip("#").strip().casefold()


def split_line(line: str, separator: str) -> list[str]:
    if separator == BLANKS:
        if '"' not in line and line.isascii():
            return line.split()
        return [(quoted.replace('""', '"') or bare).strip() for quoted, bare in _WORD.findall(line)]
    cells = None
    if '"' in line and line.count('"') % 2 == 0:
        with suppress(csv.Error):  # The parser of rows names the line.
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells or line.split(separator)]


def find_layout(
    stream: IO[bytes], name: str, header: bool | None, expected: Collection[str], errors: str = "strict"
) -> Layout:
    """With `header` None, the table has one only if a line holds one of the `expected` names."""
    raw = _first_lines(stream)
    lines = [line.decode("utf-8-sig", errors).rstrip("\r\n") for line in raw]
    if any("\0" in line for line in lines):
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    used = [index for index, line in enumerate(lines) if line.strip(' \t,;"') and not line.startswith("##")]
    if not used:
        raise EmptyFileError(f"{name} is empty.")
    keys = {column_key(key) for key in expected}
    readings = [_Reading(lines, used, separator, keys, header) for separator in ("\t", ";", ",", BLANKS)]
    best = max(readings, key=_Reading.merit)
    start = best.top + (best.names is not None)
    rows = [cells for index, cells in best.rows.items() if index >= start]
    filled = max((at + 1 for cells in rows for at, cell in enumerate(cells[: best.width]) if cell), default=best.width)
    # In a file of commas, a cell such as "1,2" is more likely a list than a number.
    marks = decimal_marks(cell for cells in rows for cell in cells[:_SAMPLE_COLUMNS] if best.separator != ",")
    offset = sum(map(len, raw[:start]))
    return Layout(best.separator, best.names, best.width, lines[: best.top], start + 1, offset, filled, marks)


def _first_lines(stream: IO[bytes]) -> list[bytes]:
    lines: list[bytes] = []
    rows = size = 0
    while rows < _SAMPLE_LINES and (size < _SAMPLE_BYTES or rows < 3) and (line := stream.readline(1 << 26)):
        pieces = line.splitlines(keepends=True)[:_SAMPLE_LINES]
        lines += pieces
        if not line.startswith(b"#") or len(pieces) > 1:
            rows += len(pieces)
            size += len(line)
    return lines


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _has_number(cells: list[str]) -> bool:
    return any(_NUMBER.fullmatch(cell) for cell in cells)


class _Reading:
    """The first lines as they look under one separator."""

    def __init__(self, lines: list[str], used: list[int], separator: str, keys: set[str], header: bool | None) -> None:
        self.separator = separator
        self._lines = lines
        self.rows = {index: split_line(lines[index], separator) for index in used}
        body = [index for index in used if not lines[index].startswith("#")] or used[-1:]
        self._body_start = body[0]
        # Titles are at the top, so the lower half shows what a row is like.
        lower = [self.rows[index] for index in body[len(body) // 2 :]]
        self.width = mode(map(len, lower))
        self._usually_filled = median_low(map(_filled, lower))

        named = None if header is False else self._line_with_names(keys)
        self._recognised = named is not None
        self.names: list[str] | None = None
        if named is None and not header:
            self.top = next((index for index in body if len(self.rows[index]) >= self.width), body[0])
            if any(_has_number(self.rows[index]) for index in body if index < self.top):
                self.top = body[0]
        else:
            self.top = self._first_full_line(used) if named is None else named
            self.names = self.rows[self.top]
            if len(self.names) == self.width - 1 and all(row[-1] for row in lower) and self._r_row_names(body):
                self.names = ["", *self.names]

    def _line_with_names(self, keys: set[str]) -> int | None:
        found = {
            index: count
            for index, cells in self.rows.items()
            if (count := len(keys.intersection(map(column_key, cells))))
            and (self._fits(index) or (_filled(cells) >= self._usually_filled - 1 and index >= self._body_start))
        }
        # A row may hold one name by chance, as the N of plink2's FIRTH? does, below a header with a blank cell.
        return max(found, key=lambda index: (found[index] > 2, self._fits(index), found[index]), default=None)

    def _fits(self, index: int) -> bool:
        cells = self.rows[index]
        return _filled(cells) >= self._usually_filled and len("\0".join(cells).rstrip("\0").split("\0")) <= self.width

    def _first_full_line(self, used: list[int]) -> int:
        for index, following in zip(used, [*used[1:], None], strict=True):
            cells = self.rows[index]
            above_data = following is None or _has_number(self.rows[following])
            if index < self._body_start:
                like_a_comment = re.match(r"#\s|.*[=:]", self._lines[index])
                if following == self._body_start and self._fits(index) and (above_data or not like_a_comment):
                    return index
            elif self._fits(index) or (above_data and 1 < _filled(cells) >= self._usually_filled - 1):
                return index
        return self._body_start

    def _r_row_names(self, body: list[int]) -> bool:
        """R writes no name above its row names, which it quotes or which count upward."""
        firsts = [self.rows[index][0] for index in body if index > self.top]
        counting = all(cell.isdecimal() for cell in firsts) and firsts[:2] == ["1", "2"]
        return counting or self._lines[self.top].startswith('"')

    def merit(self) -> tuple[bool, ...]:
        """Among equals the first wins: tab, then semicolon, comma and blanks."""
        rows = [cells for index, cells in self.rows.items() if index >= max(self.top, self._body_start)]
        if self.width == 1:
            return (False, self._recognised, len(self.rows[self.top]) == 1)
        names = self.names or []
        return (
            True,
            self._recognised,
            not _has_number(names),
            not names or len(names) >= self.width - 1,
            # Blanks also split what a tab splits, so they win only where the file mixes the two.
            self.separator != "\t" or all(len(cells) > 1 for cells in rows[:-1]),
        )
