"""Kinship as a square or triangle of text, with IDs in its margins, in another file, or nowhere."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.kinship.stored import StoredKinship, default_labels
from kinlocus.io.table_layout import BLANKS, split_line
from kinlocus.io.table_source import open_bytes, stored_form
from kinlocus.io.tables import MISSING
from kinlocus.kernels.symmetric import mirror_lower
from kinlocus.relatedness.memory import require_dense_memory

_MARGIN = 2
"""Up to two cells at the start of a row may be IDs, which is known only once the rows are counted."""


@dataclass
class _Rows:
    """The first row as text, and each later one as its margin and its numbers."""

    name: str
    first: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    margins: list[list[str]] = field(default_factory=list)
    numbers: list[np.ndarray] = field(default_factory=list)

    def parse(self, cells: list[str], line: int) -> np.ndarray:
        try:
            return np.array(cells, dtype=np.float64)
        except ValueError:
            text = pl.Series(cells).str.replace(",", ".", literal=True)
            values = text.cast(pl.Float64, strict=False)
        if len(wrong := (values.is_null() & ~text.str.to_lowercase().is_in(MISSING)).arg_true()):
            raise InputError(
                f"{self.name}, line {line}: {cells[wrong[0]][:40]!r} is not a number. A kinship matrix holds only "
                "numbers, beside IDs in its first row and column: remove any title, total or other text."
            )
        return values.to_numpy()

    def add(self, cells: list[str], line: int) -> None:
        self.lines.append(line)
        self.margins.append(cells[:_MARGIN])
        self.numbers.append(self.parse(cells[_MARGIN:], line))

    def values(self, row: int, id_columns: int, expected: int) -> np.ndarray:
        values = np.concatenate([self.parse(self.margins[row][id_columns:], self.lines[row]), self.numbers[row]])
        if len(values) != expected:
            raise InputError(
                f"{self.name}, line {self.lines[row]}: {len(values)} values where {expected} are expected. "
                "The matrix must be square or a lower triangle; check that the file is complete."
            )
        return values


def _has_text(cells: list[str]) -> bool:
    return (
        pl.Series(cells, dtype=pl.String).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).has_nulls()
    )


def _split_lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    separator = None
    with open_bytes(stored_form(path), str(path)) as stream, io.TextIOWrapper(stream, "utf-8-sig") as text:
        for number, line in enumerate(text, 1):
            if line.startswith("##") or not line.strip(" \t,;\n"):
                continue
            if separator is None and len(line.replace(",", " ").replace(";", " ").split()) > 1:
                separator = next((mark for mark in "\t;," if mark in line), BLANKS)
            yield number, split_line(line.rstrip(" \t,;\n"), separator or BLANKS)


def read_text_matrix(path: Path, ids: pl.DataFrame | None, scale: str | None) -> StoredKinship:
    lines = _split_lines(path)
    first_line, first = next(lines, (0, []))
    require_dense_memory(max(len(first), 0 if ids is None else ids.height), str(path), bytes_per_pair=24)
    rows = _Rows(str(path), first)
    for number, cells in lines:
        rows.add(cells, number)
    if not rows.lines:
        raise InputError(f"{path} has fewer than two lines. Give a kinship matrix or a list of pairs.")
    width = len(rows.margins[0]) + len(rows.numbers[0])
    if (len(first), width) == (1, 2):
        return StoredKinship(str(path), _triangle(rows, first_line, ids, scale), ids, scale)

    count = len(rows.lines) + 1
    corner_is_text = _has_text(first[:1])
    has_header = width < count or len(first) < width or (width == count and corner_is_text)
    if width == count + 1 and _has_text(first[_MARGIN:]):
        has_header = True
    has_header |= width > count and first[0].lstrip("#").upper() == "FID"
    size = count - has_header
    id_columns = width - size
    # A square that has lost its last rows looks like one with IDs beside it, but IDs are no fractions.
    cut_short = id_columns > 0 and all(re.fullmatch(r"-?\d(\.\d*)?([eE]-\d+)?", margin[0]) for margin in rows.margins)
    cut_short = cut_short and not all(margin[0].isdecimal() for margin in rows.margins)
    if cut_short or not 0 <= id_columns <= _MARGIN or (ids is not None and ids.height != size):
        expected = "as many of each" if ids is None else f"{ids.height:,} of each, as in its .id file"
        raise InputError(
            f"{path} has {count:,} rows of {width:,} fields, and a kinship matrix has {expected}. "
            "Check that the file is complete."
        )
    if not has_header:
        rows.lines.insert(0, first_line)
        rows.margins.insert(0, first[:_MARGIN])
        rows.numbers.insert(0, rows.parse(first[_MARGIN:], first_line))
    matrix = np.stack([rows.values(row, id_columns, size) for row in range(size)])
    if not np.triu(matrix, 1).any():  # plink's square0
        mirror_lower(matrix)
    if ids is not None:
        return StoredKinship(str(path), matrix, ids, scale)
    row_ids = [[margin[column] for margin in rows.margins] for column in range(id_columns)]
    return labelled_matrix(str(path), matrix, first[-size:] if has_header else None, row_ids, scale)


def _triangle(rows: _Rows, first_line: int, ids: pl.DataFrame | None, scale: str | None) -> np.ndarray:
    count = len(rows.lines) + 1
    size = count if ids is None else ids.height
    no_diagonal = scale == "kinship" and size == count + 1
    if size != count + no_diagonal:
        raise InputError(f"{rows.name} has {count:,} rows for the {size:,} people of its .id file. One is incomplete.")
    matrix = np.eye(size) / 2
    matrix[int(no_diagonal), 0] = rows.parse(rows.first, first_line)[0]
    for row in range(1, count):
        matrix[row + no_diagonal, : row + 1] = rows.values(row - 1, 0, row + 1)
    return mirror_lower(matrix)


def labelled_matrix(
    name: str, matrix: np.ndarray, header: list[str] | None, row_ids: list[list[str]], scale: str | None = None
) -> StoredKinship:
    """A matrix with IDs above it, beside it (IID, or FID and IID), both or neither."""
    if len(row_ids) == 1 and (default_labels(header or []), default_labels(row_ids[0])) == ("R's columns", "R's rows"):
        row_ids = []  # Its rows are numbered, and numbered people would match them by chance.
    if not row_ids:
        return StoredKinship(name, matrix, None if header is None else pl.DataFrame({"iid": header}), scale)
    iids = row_ids[-1]
    if header is not None and header != iids and sorted(header) == sorted(set(iids)):
        place = {iid: column for column, iid in enumerate(header)}
        matrix = matrix[:, [place[iid] for iid in iids]]
    ids = pl.DataFrame({"iid": iids} | ({"fid": row_ids[0]} if len(row_ids) > 1 else {}))
    return StoredKinship(name, matrix, ids, scale)
