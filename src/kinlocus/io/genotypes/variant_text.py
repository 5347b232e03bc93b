"""The variant lines of .bim and .pvar files, cut into chunks by one thread and parsed by any."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.genotypes.genome import VARIANT_SCHEMA

_READ_BYTES = 1 << 20
_NEWLINE, _SPACE = ord("\n"), ord(" ")
_UNCLEAR_POSITION = re.compile(r"[1-9]\d{0,2}\.000|\d\.\d{5}[eE]\+0[6-9]")
"""Perhaps thousands, as a spreadsheet groups them, or rounded to six digits, as awk prints them."""


@dataclass(frozen=True)
class Lines:
    """Whole lines of a file. `rows` counts those that are not blank."""

    text: bytes
    first_line: int
    rows: int
    is_unterminated: bool = False
    """Whether the file ended here without a line end."""


def read_header(stream: IO[bytes]) -> tuple[str, int]:
    """Passes the leading `#` lines. Returns the #CHROM line, if there is one, and the number of lines passed."""
    count = 0
    while stream.peek(4).removeprefix(BOM_UTF8)[:1] in (b"#", b"\r", b"\n"):  # type: ignore[attr-defined]
        line, count = stream.readline().removeprefix(BOM_UTF8), count + 1
        if line.upper().startswith(b"#CHROM"):
            return line.decode(), count
    return "", count


def line_chunks(stream: IO[bytes], size: int, first_line: int = 1) -> Iterator[Lines]:
    """The rest of a stream, `size` lines at a time."""
    text, at_end, line_bytes = b"", False, 32
    while not at_end:
        more = stream.read(max(min(size * line_bytes * 9 // 8, 64 * _READ_BYTES) - len(text), len(text) // 4, 1 << 16))
        at_end = not more
        text += more.removeprefix(BOM_UTF8) if first_line == 1 and not text else more
        if is_unterminated := at_end and bool(text) and not text.endswith(b"\n"):
            text += b"\n"
        characters = np.frombuffer(text, dtype=np.uint8)
        starts = np.concatenate([[0], np.flatnonzero(characters == _NEWLINE) + 1])
        usable = len(starts) - 1 if at_end else (len(starts) - 1) // size * size
        for first in range(0, usable, size):
            stop = min(first + size, usable)
            chunk, rows = text[starts[first] : starts[stop]], stop - first
            if characters[starts[first:stop]].min() <= _SPACE:
                rows = sum(1 for line in chunk.split(b"\n") if line.strip())
            if rows:
                yield Lines(chunk, first_line + first, rows, is_unterminated and stop == usable)
        line_bytes = int(starts[-1] // (len(starts) - 1)) + 1 if len(starts) > 1 else line_bytes
        text, first_line = text[starts[usable] :], first_line + usable


def count_newlines(stream: IO[bytes]) -> int:
    """Line ends in the rest of a stream, at about the speed of reading it."""
    chunks = iter(lambda: stream.read(_READ_BYTES // 4), b"")
    return sum(int(np.count_nonzero(np.frombuffer(chunk, dtype=np.uint8) == _NEWLINE)) for chunk in chunks)


@dataclass(frozen=True)
class Layout:
    """Where a file keeps the columns of `VARIANT_SCHEMA`, in that order."""

    path: Path
    columns: tuple[int, ...]
    width: int
    allows_more: bool = False
    """Whether other columns may follow. In a .bim they would mean that an ID holds a space."""

    @classmethod
    def of_bim(cls, path: Path, first: Lines) -> Layout:
        """A .bim may leave out the genetic distance."""
        rows = [line.split() for line in first.text.split(b"\n") if line.strip()]
        # A position in the fourth column would mean that an allele is left out instead.
        is_short = all(len(row) == 5 and not (row[3].isdigit() and len(row[3]) > 1) for row in rows)
        is_short &= b"\t\t" not in first.text  # There a column is empty, and not left out.
        return cls(path, (0, 2, 1, 3, 4), 5) if is_short else cls(path, (0, 3, 1, 4, 5), 6)

    @classmethod
    def of_pvar(cls, path: Path, header: str) -> Layout:
        names, needed = header.upper().split(), ["#CHROM", "POS", "ID", "ALT", "REF"]
        if absent := [name for name in needed if name not in names]:
            raise InputError(f"{path} has no {absent[0]} column. Its header must have #CHROM, POS, ID, REF and ALT.")
        return cls(path, tuple(map(names.index, needed)), len(names), allows_more=True)

    def parse(self, lines: Lines) -> pl.DataFrame:
        """Any run of spaces and tabs separates columns, as in plink. Quotes, which R adds, are dropped."""
        text = lines.text.replace(b'"', b"")
        fields = {f"column_{index}": pl.String() for index in range(max(self.columns) + 1)}
        names = [f"column_{index}" for index in self.columns]
        try:
            table = pl.read_csv(
                text.replace(b" ", b"\t"),
                has_header=False,
                separator="\t",
                quote_char=None,
                schema=fields | {names[1]: pl.Int64()},
                truncate_ragged_lines=self.allows_more,
                extra_columns="ignore" if self.allows_more else "raise",
            )
        except pl.exceptions.PolarsError:
            return self._parse_by_line(lines)
        if table.height != lines.rows or any(column.has_nulls() for column in table):
            return self._parse_by_line(lines)
        return pl.DataFrame([table[field].alias(name) for field, name in zip(names, VARIANT_SCHEMA, strict=True)])

    def _parse_by_line(self, lines: Lines) -> pl.DataFrame:
        """Reads aligned columns and blank lines too, and names the line at fault."""
        width, rows = self.width, []
        for number, line in enumerate(lines.text.split(b"\n"), start=lines.first_line):
            if not line.strip():
                continue
            fields = line.replace(b'"', b"").split()
            if len(fields) < width or (len(fields) > width and not self.allows_more):
                raise InputError(
                    f"{self.path}, line {number}: {len(fields)} columns where {width} are expected, in "
                    f"{line[:80].decode(errors='replace').strip()!r}. Separate columns with tabs or spaces, and "
                    "leave none empty."
                )
            try:
                chromosome, position, *rest = (fields[index].decode() for index in self.columns)
            except UnicodeDecodeError:
                raise InputError(f"{self.path}, line {number}: this is not UTF-8 text. Save it as UTF-8.") from None
            rows.append((chromosome, self._position(position, number), *rest))
        return pl.DataFrame(rows, schema=VARIANT_SCHEMA, orient="row")

    def _position(self, text: str, line: int) -> int:
        try:
            value = float(text)  # R writes 100000 as 1e+05
            if value.is_integer() and abs(value) < 2**53 and not _UNCLEAR_POSITION.fullmatch(text):
                return int(value)
        except ValueError:
            pass
        raise InputError(
            f"{self.path}, line {line}: the position is {text!r}. Give a whole number with all its digits and no "
            "thousands separator, or 0 if unknown."
        )
