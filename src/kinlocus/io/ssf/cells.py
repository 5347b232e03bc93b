"""A frame's cells as plain arrays, which compiled code can check and format without the GIL.

A polars operation on a few thousand rows costs about as much as formatting a column, so there is one per frame.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from kinlocus.kernels.text import INTEGER, SPARE_BYTES, TEXT, format_rows
from kinlocus.kernels.text_checks import number_distinct

_FIRST_PRINTABLE = 0x20


class TextColumn(NamedTuple):
    starts: np.ndarray
    lengths: np.ndarray
    """0 for a missing cell."""


class NumberColumn(NamedTuple):
    values: np.ndarray
    """NaN for a missing cell."""
    kind: int


def extract_text(
    frame: pl.DataFrame, names: tuple[str, ...], phrases: Sequence[str]
) -> tuple[np.ndarray, dict[str, TextColumn], TextColumn]:
    """One buffer with the named columns and some fixed phrases, and where each column and the phrases lie in it."""
    ending = "".join(f"{phrase}\n" for phrase in phrases).encode() + b" " * SPARE_BYTES
    for is_cleaned in (False, True):
        joined = frame.select_seq(_joined(names, is_cleaned)).row(0) if frame.height else ()
        text = np.frombuffer(bytearray(b"\n").join([*joined, ending]), np.uint8)
        ends = np.flatnonzero(text < _FIRST_PRINTABLE)
        if len(ends) == len(names) * frame.height + len(phrases):
            break
    starts = np.append(0, ends[:-1] + 1)
    cuts = frame.height * np.arange(1, len(names) + 1)
    *columns, fixed = map(TextColumn, np.split(starts, cuts), np.split(ends - starts, cuts), strict=True)
    return text, dict(zip(names, columns, strict=True)), fixed


@cache
def _joined(names: tuple[str, ...], is_cleaned: bool) -> list[pl.Expr]:
    """A tab or a line break inside a cell would shift the columns, so cleaning makes each a space."""
    columns = [pl.col(name).cast(pl.String).fill_null("") for name in names]
    if is_cleaned:
        columns = [column.str.replace_all(r"[\x00-\x1f]", " ") for column in columns]
    return [column.str.join("\n").cast(pl.Binary) for column in columns]


def mark(check: Callable[..., None], text: np.ndarray, *columns: TextColumn) -> np.ndarray:
    """Runs one of `kernels.text_checks`."""
    marks = np.empty(len(columns[0].starts), bool)
    check(text, *(array for column in columns for array in column), marks)
    return marks


def factorise(text: np.ndarray, column: TextColumn) -> tuple[list[str], np.ndarray]:
    """The distinct cells, and each row's index among them. Quick where there are few."""
    codes, first_rows = np.empty((2, len(column.starts)), np.int64)
    first_rows = first_rows[: number_distinct(text, *column, codes, first_rows)]
    spans = zip(column.starts[first_rows], column.lengths[first_rows], strict=True)
    return [text[start : start + length].tobytes().decode() for start, length in spans], codes


@dataclass(frozen=True)
class Cells:
    """Columns, and the rows of them that make a table, in its order."""

    text: np.ndarray
    columns: dict[str, TextColumn | NumberColumn]
    rows: np.ndarray
    keys: np.ndarray
    """The sort key of each of those rows."""

    @property
    def schema(self) -> dict[str, type[pl.DataType]]:
        return {
            name: pl.String if isinstance(column, TextColumn) else pl.Int64 if column.kind == INTEGER else pl.Float64
            for name, column in self.columns.items()
        }

    def to_lines(self) -> tuple[np.ndarray, np.ndarray]:
        """The lines as bytes, and the offset of each line and of the end."""
        return self._format(list(self.columns.values()))

    def to_frame(self) -> pl.DataFrame:
        schema = self.schema
        if not len(self.rows):
            return pl.DataFrame(schema=schema)
        texts = {name: column for name, column in self.columns.items() if isinstance(column, TextColumn)}
        lines, _ = self._format(list(texts.values()))
        numbers = (
            pl.Series(name, column.values[self.rows], nan_to_null=True).cast(schema[name])
            for name, column in self.columns.items()
            if isinstance(column, NumberColumn)
        )
        table = parse_lines(lines.tobytes(), dict.fromkeys(texts, pl.String)).hstack(list(numbers))
        return table[list(schema)]

    def _format(self, columns: list[TextColumn | NumberColumn]) -> tuple[np.ndarray, np.ndarray]:
        kinds = np.array([TEXT if isinstance(column, TextColumn) else column.kind for column in columns])
        texts = [column for column in columns if isinstance(column, TextColumn)]
        numbers = np.array([column.values for column in columns if isinstance(column, NumberColumn)], float, ndmin=2)
        starts, lengths = (np.array(arrays) for arrays in zip(*texts, strict=True))
        return format_rows(kinds, numbers, self.text, starts, lengths, self.rows)


def parse_lines(lines: bytes, schema: dict[str, type[pl.DataType]]) -> pl.DataFrame:
    return pl.read_csv(lines, has_header=False, separator="\t", quote_char=None, null_values="#NA", schema=schema)
