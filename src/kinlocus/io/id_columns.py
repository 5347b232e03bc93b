"""Which columns of a table name its people."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.table_layout import EmptyFileError, column_key
from kinlocus.io.tables import TableFile, open_table

IID_NAMES = (
    *("IID", "ID_2", "sample_id", "sampleid", "sample.id", "sample", "individual_id", "ind_id", "person_id"),
    *("participant_id", "subject_id", "subject", "eid", "f.eid", "ID"),
)
FID_NAMES = ("FID", "ID_1", "family_id", "famid")
_COLUMNS_SEARCHED = 20


def open_with_ids(
    source: Any, people: pl.DataFrame, name: str, expected: Collection[str], id_column: str | None, stem: str
) -> TableFile:
    """The table, with names for its columns if it has none: FID, IID, and `stem` with a number."""
    id_names = [*filter(None, [id_column]), *IID_NAMES]
    source = _with_ids(source, people, name, id_names, stem) if stem else source
    file = open_table(source, header=None, expected=[*id_names, *FID_NAMES, *expected], name=name)
    if file.has_header:
        return file
    known = people["iid"].implode()
    for line in file.preamble:
        words = line.split()
        if len(words) < len(file.columns) and pl.Series(words[:2], dtype=pl.String).is_in(known).any():
            raise InputError(f"{file.name}: the line {line!r} has fewer fields than the others. Complete it.")
    start = next(file.batches(file.columns[:3])).frame
    if start.is_empty():
        raise EmptyFileError(f"{file.name} has no rows.")
    first_row = pl.Series(start.row(0), dtype=pl.String)
    if stem and not first_row[:2].is_in(known).any() and not first_row.cast(pl.Float64, strict=False).count():
        return open_table(file.stored, name=file.name)  # It has a header, of names that were not expected.
    ids = ["FID", "IID"] if _starts_with_family(start, people, is_list=not stem) else ["IID"]
    return replace(file, columns=[*ids, *(f"{stem}{number + 1}" for number in range(len(file.columns) - len(ids)))])


def find_id_columns(
    file: TableFile, people: pl.DataFrame, id_column: str | None, *, is_list: bool
) -> tuple[str, str | None]:
    """The columns of IID and FID."""
    stated = [*filter(None, [id_column])]
    iid, fid = file.find(*stated, *IID_NAMES), file.find(*FID_NAMES)
    if iid is None:
        if id_column or not _starts_with_ids(file, people):
            fix = "Rename it" if is_list else "Name it with --id-column"
            raise InputError(
                f"{file.name} has no column of person IDs named {id_column or 'IID'}. {fix}. {file.listed_columns()}"
            )
        iid = file.columns[0]
    if not is_list and iid != file.find(*stated, "IID", "ID_2"):
        _refuse_rival_ids(file, iid, fid, people)
    return iid, None if fid == iid else fid


def is_bare_array(source: Any) -> bool:
    """Whether it has neither IDs nor names for its columns."""
    return isinstance(source, np.ndarray) and not source.dtype.names


def _with_ids(source: Any, people: pl.DataFrame, name: str, id_names: list[str], stem: str) -> Any:
    """An array's rows are the genotyped people in their order. A pandas index of text is IDs, unless a column is."""
    if hasattr(source, "rename_axis") and source.index.names == [None] and source.index.inferred_type == "string":
        columns = {column_key(str(column)) for column in getattr(source, "columns", ())}
        return source if columns & set(map(column_key, id_names)) else source.rename_axis("IID")
    if not is_bare_array(source):
        return source
    if source.ndim not in (1, 2) or len(source) != people.height:
        raise InputError(
            f"{name} is an array of shape {source.shape}, and there are {people.height:,} genotyped people. Give a row "
            "for each of them in their order, or a table with an IID column."
        )
    ids = {"FID": people["fid"]} if people["fid"].count() else {}
    columns = source.reshape(len(source), -1).T
    return ids | {"IID": people["iid"]} | {f"{stem}{at + 1}": values for at, values in enumerate(columns)}


def _starts_with_family(start: pl.DataFrame, people: pl.DataFrame, *, is_list: bool) -> bool:
    if start.width < 2:
        return False
    first, second = (_count_among(start[column], people["iid"]) for column in start.columns[:2])
    pairs = start.join(people, left_on=start.columns[:2], right_on=["fid", "iid"], how="semi").height
    # A family may be named after one member, who must not stand in for a listed relative without genotypes.
    families = people.filter(pl.col("fid") != pl.col("iid"))["fid"]
    return max(pairs, second) >= first or (is_list and _count_among(start.to_series(), families) >= first)


def _starts_with_ids(file: TableFile, people: pl.DataFrame) -> bool:
    """Whether the first column holds them, and not row numbers that match by chance."""
    first = next(file.batches(file.columns[:1])).frame.to_series()
    if not people.height or (first.name.startswith("unnamed") and first.to_list()[:2] in (["0", "1"], ["1", "2"])):
        return False
    return 2 * first.is_in(people["iid"].implode()).sum() >= min(len(first), people.height)


def _refuse_rival_ids(file: TableFile, iid: str, fid: str | None, people: pl.DataFrame) -> None:
    """Where people are numbered, a count of rows or another study's IDs would match them too, and wrongly."""
    named = [column for column in map(file.find, IID_NAMES) if column]
    rivals = [column for column in named or file.columns[:_COLUMNS_SEARCHED] if column not in (iid, fid)]
    if not rivals:
        return
    start = next(file.batches([iid, *rivals])).frame
    chosen = _count_among(start[iid], people["iid"])
    for column in rivals:
        if 0 < 0.9 * chosen <= _count_among(start[column], people["iid"]) and (start[column] != start[iid]).any():
            raise InputError(
                f"{file.name}: the columns {iid} and {column} both hold IDs of genotyped people, and differ. Name the "
                "right one with --id-column."
            )


def _count_among(cells: pl.Series, ids: pl.Series) -> int:
    return int(cells.unique().is_in(ids.implode()).sum())
