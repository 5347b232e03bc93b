"""The one table reader. Every column is text until the caller casts it, and a failed cast names its line."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.table_layout import Layout, column_key, find_layout
from kinlocus.io.table_numbers import UnclearNumber, to_numbers, ungrouped
from kinlocus.io.table_rows import LINE, RowParser, pieces
from kinlocus.io.table_source import as_text, is_path, memory_columns, open_bytes, stored_form
from kinlocus.parallel import ordered_map

MISSING = ["na", "#na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "."]
"""What stands for a missing value, in lower case, beside an empty cell."""


@dataclass(frozen=True, kw_only=True)
class Header:
    name: str
    """The file's path, for messages."""
    columns: list[str]
    """As the file spells them, less a leading `#`. Without a header they are "1", "2" and so on."""
    has_header: bool = True
    preamble: list[str] = field(default_factory=list)
    """The lines above the table."""

    def find(self, *names: str) -> str | None:
        """The column with the first of these names that the table has, in any letter case.

        Failing that, a space may stand for an underscore, as in `Effect Allele`.
        """
        keys = [column_key(column) for column in self.columns]
        spellings = [keys, [key.replace(" ", "_") for key in keys]] if any(" " in key for key in keys) else [keys]
        for spelled, name in product(spellings, names):
            wanted = column_key(name)
            matches = [column for column, key in zip(self.columns, spelled, strict=True) if key == wanted]
            if len(matches) > 1:
                matches = [column for column in matches if column == name] or matches
            if len(matches) > 1:
                raise InputError(f"{self.name} has {len(matches)} columns named {name!r}. Rename all but one.")
            if matches:
                return matches[0]
        return None

    def require(self, *names: str) -> str:
        """Like `find`, with an error that lists the table's columns."""
        found = self.find(*names)
        if found is not None:
            return found
        close = difflib.get_close_matches(names[0], self.columns, 1, cutoff=0.7)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(f"{self.name} has no column {' or '.join(map(repr, names))}.{hint} {self.listed_columns()}")

    def listed_columns(self) -> str:
        return f"Its columns: {', '.join(self.columns[:30])}{', ...' * (len(self.columns) > 30)}."


@dataclass(frozen=True, kw_only=True)
class Table(Header):
    frame: pl.DataFrame
    """Trimmed text, null where a cell is empty."""
    lines: pl.Series
    """Each row's line in the file, or its row from 1 in a table from memory."""
    skipped_lines: list[int] = field(default_factory=list)
    """Lines with the wrong number of fields, under `skip_ragged`."""
    separator: str | None = None
    decimal_marks: str = ""

    def __len__(self) -> int:
        return self.frame.height

    def filter(self, rows: Any) -> Table:
        """The rows where a mask is true."""
        return replace(self, frame=self.frame.filter(rows), lines=self.lines.filter(rows))

    def where(self, row: int) -> str:
        return f"{self.name}, {'line' if self.separator else 'row'} {self.lines[int(row)]}"

    def error(self, column: str, row: int, problem: str) -> InputError:
        """An error about one cell, such as `error("age", 3, "is negative. Correct it.")`."""
        column = self.require(column)
        return InputError(f"{self.where(row)}, column {column}: {self.frame[column][int(row)] or ''!r} {problem}")

    def raw(self, column: str) -> pl.Series:
        """The cells as written. For IDs, where NA may be somebody's name."""
        return self.frame[self.require(column)]

    def text(self, column: str) -> pl.Series:
        """The cells, null where they stand for a missing value."""
        cells = self.raw(column)
        short = (cells.str.len_bytes() <= max(map(len, MISSING))).fill_null(False)
        marks = [cell for cell in cells.filter(short).unique() if cell.lower() in MISSING]
        return cells.set(cells.is_in(marks), None) if marks else cells

    def numbers(self, column: str, *, strict: bool = True) -> pl.Series:
        """Float64, null where missing. A cell that is no finite number is an error; if not `strict`, text is null.

        A number that can be read in two ways is always an error.
        """
        return self._numbers(column, self.raw(column), strict)

    def _numbers(self, column: str, cells: pl.Series, strict: bool) -> pl.Series:
        try:
            values = to_numbers(cells, self.separator, self.decimal_marks)
        except UnclearNumber as doubt:
            raise self.error(column, *doubt.args) from None
        if strict and values.null_count() > cells.null_count():
            wrong = (values.is_null() & self.text(column).is_not_null()).arg_true()
            if len(wrong):
                fix = "Use a decimal point and no thousands separator" if "," in cells[wrong[0]] else "Correct it"
                raise self.error(column, wrong[0], f"is not a number. {fix}, or write NA if it is missing.")
        if strict and values.is_infinite().any():
            raise self.error(column, values.is_infinite().arg_true()[0], "is not finite. Correct it, or write NA.")
        return values.fill_nan(None)

    def integers(self, column: str, *, strict: bool = True) -> pl.Series:
        """Int64, null where missing. `12.0`, `1e+05` and `100,000` are whole numbers too."""
        cells = self.raw(column)
        values = cells.cast(pl.Int64, strict=False)
        if values.null_count() == cells.null_count():
            return values
        numbers = replace(self, separator=self.separator and "\t", decimal_marks="")._numbers(
            column, ungrouped(cells, self.separator, self.decimal_marks), strict
        )
        wrong = (numbers != numbers.floor()) | (numbers.abs() > 2.0**53)
        if strict and wrong.any():
            raise self.error(column, wrong.arg_true()[0], "is not a whole number. Correct it.")
        return numbers.set(wrong, None).cast(pl.Int64)


@dataclass(frozen=True, kw_only=True)
class TableFile(Header):
    """A table whose header has been read."""

    stored: Path | bytes | dict[str, Any]
    layout: Layout | None = None
    has_prose: bool = False

    def read(self, columns: Sequence[str] | None = None, *, skip_ragged: bool = False) -> Table:
        """These columns, or all. A row with the wrong number of fields is an error unless `skip_ragged`."""
        parts = list(self.batches(columns, skip_ragged=skip_ragged))
        return replace(
            parts[0],
            frame=pl.concat([part.frame for part in parts]),
            lines=pl.concat([part.lines for part in parts]),
            skipped_lines=[line for part in parts for line in part.skipped_lines],
        )

    def batches(self, columns: Sequence[str] | None = None, *, skip_ragged: bool = False) -> Iterator[Table]:
        """Like `read`, a few megabytes at a time, for callers that keep little of a large file. At least one."""
        if columns is None:
            names = list(dict.fromkeys(self.columns))
        else:
            names = list(dict.fromkeys(self.require(column) for column in columns))
        if patterns := [name for name in names if name == "*" or (name[0], name[-1]) == ("^", "$")]:
            # polars would take it for a pattern, and select other columns.
            raise InputError(f"{self.name} has a column named {patterns[0]!r}, which cannot be used. Rename it.")
        for frame, skipped in self._frames(names, skip_ragged):
            yield Table(
                name=self.name,
                columns=names if columns is not None else self.columns,
                has_header=self.has_header,
                preamble=self.preamble,
                frame=frame.drop(LINE),
                lines=frame[LINE].alias("line"),
                skipped_lines=skipped,
                separator=self.layout.separator if self.layout else None,
                decimal_marks=self.layout.decimal_marks if self.layout else "",
            )

    def as_given(self, column: str) -> Any:
        """A column of a table in memory, with its type. None for a file."""
        return list(self.stored.values())[self.columns.index(column)] if isinstance(self.stored, dict) else None

    def _frames(self, names: list[str], skip_ragged: bool) -> Iterator[tuple[pl.DataFrame, list[int]]]:
        positions = {name: position for position, name in enumerate(self.columns)}
        if isinstance(self.stored, dict):
            values = list(self.stored.values())
            yield pl.DataFrame({name: as_text(values[positions[name]]) for name in names}).with_row_index(LINE, 1), []
            return
        assert self.layout is not None
        wanted = {positions[name]: name for name in names}
        parse = RowParser(self.name, self.layout, len(self.columns), wanted, skip_ragged, self.has_prose)
        with open_bytes(self.stored, self.name) as stream:
            empty = True
            for parsed in ordered_map(parse, pieces(stream, self.layout), min(2, pl.thread_pool_size())):
                empty = False
                yield parsed
            if empty:
                yield parse((b"", self.layout.first_line, 0))


def open_table(
    source: Any,
    *,
    header: bool | None = True,
    expected: Collection[str] = (),
    name: str = "The table",
    has_prose: bool = False,
) -> TableFile:
    """Read the header of a file, a polars or pandas table, or a mapping of columns.

    `expected` are names that the header may hold, which tell it from lines above it. With `header` None, a file has a
    header only if one of them is found. `name` stands for a table in memory in messages. A table that
    `has_prose`, as the GWAS Catalog does, is published with stray quotation marks and bytes that are not UTF-8.
    """
    if not is_path(source) and not isinstance(source, bytes):
        columns = memory_columns(source, name)
        return TableFile(name=name, columns=_column_names(list(columns)), stored=columns)
    stored = source
    if is_path(source):
        name, stored = str(source), stored_form(Path(source).expanduser())
    with open_bytes(stored, name) as stream:
        layout = find_layout(stream, name, header, expected, "replace" if has_prose else "strict")
    return TableFile(
        name=name,
        columns=_column_names(layout.names) if layout.names else [str(at + 1) for at in range(layout.filled_width)],
        has_header=layout.names is not None,
        preamble=layout.preamble,
        stored=stored,
        layout=layout,
        has_prose=has_prose,
    )


def _column_names(cells: list[str]) -> list[str]:
    names = [cell.strip().lstrip("#").strip() for cell in cells]
    while len(names) > 1 and not names[-1]:
        names.pop()
    return [name or f"unnamed_{at + 1}" for at, name in enumerate(names)]


def read_table(
    source: Any,
    columns: Sequence[str] | None = None,
    *,
    header: bool | None = True,
    expected: Collection[str] = (),
    name: str = "The table",
    skip_ragged: bool = False,
) -> Table:
    """`open_table` and `read` in one step."""
    opened = open_table(
        source, header=header, expected=[*expected, *(columns or ())] if header else expected, name=name
    )
    return opened.read(columns, skip_ragged=skip_ragged)


def read_list(source: Any) -> pl.Series:
    """The distinct words of a file, as plink reads a list of variants; or the values of a sequence or table.

    Commas and semicolons occur within variant IDs, so they separate only in a file named .csv.
    """
    if is_path(source):
        path = Path(source).expanduser()
        with open_bytes(stored_form(path), str(source)) as stream:
            text = stream.read().decode("utf-8-sig")
        if "\0" in text:
            raise InputError(f"{source} is not UTF-8 text. Save it as UTF-8.")
        word = r'[^\s",;]+' if ".csv" in path.name.lower() else r'[^\s",;](?:[^\s"]*[^\s",;])?'
        words = pl.Series([text]).str.extract_all(word).explode()
    elif hasattr(source, "columns"):
        words = pl.concat([as_text(values) for values in memory_columns(source, "The list").values()])
    else:
        words = as_text(source)
    return words.drop_nulls().unique(maintain_order=True).alias("id")
