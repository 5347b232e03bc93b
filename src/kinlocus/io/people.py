"""Join the rows of a file to the genotyped people, on IDs as text."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.table_layout import EmptyFileError, column_key
from kinlocus.io.table_source import as_text, is_path
from kinlocus.io.tables import MISSING, Table, TableFile, open_table

logger = logging.getLogger(__name__)

IID_NAMES = (
    *("IID", "ID_2", "sample_id", "sampleid", "sample.id", "sample", "individual_id", "ind_id", "person_id"),
    *("participant_id", "subject_id", "subject", "eid", "f.eid", "ID"),
)
FID_NAMES = ("FID", "ID_1", "family_id", "famid")
_COLUMNS_SEARCHED = 20


def examples(ids: Any, most: int = 3) -> str:
    return ", ".join(map(str, list(ids[:most]))) + (", ..." if len(ids) > most else "")


def match_people(people: pl.DataFrame, iid: pl.Series, fid: pl.Series | None, name: str) -> np.ndarray:
    """For each listed ID the index of that person, or -1. FID counts only where IID alone is not unique."""
    theirs = pl.DataFrame({"iid": iid, "fid": fid if fid is not None else pl.repeat(None, len(iid), eager=True)})
    theirs = theirs.cast(pl.String).with_columns(pl.col("fid").fill_null("0"))
    ours = people.select("iid", pl.col("fid").fill_null("0")).with_row_index("person")
    both_have_families = fid is not None and people["fid"].count() > 0

    def look_up(keys: pl.DataFrame, among: pl.DataFrame) -> np.ndarray:
        found = keys.join(among, on=keys.columns, how="left", maintain_order="left")
        return found["person"].cast(pl.Int64).fill_null(-1).to_numpy().copy()

    repeated = pl.concat(
        [side.filter(pl.col("iid").is_duplicated())["iid"] for side in (ours, theirs.unique(maintain_order=True))]
    ).implode()
    if not both_have_families:
        unclear = ours.filter(pl.col("iid").is_duplicated() & pl.col("iid").is_in(iid.implode()))
        if unclear.height:
            raise InputError(
                f"{name} has no FID column, but IID {unclear['iid'][0]!r} belongs to people of several families in "
                "the genotypes. Add an FID column."
            )
    by_iid = look_up(theirs.select("iid"), ours.unique("iid").drop("fid"))
    if both_have_families:
        by_both = look_up(theirs, ours)
        # Where some IIDs are only numbers within a family, all are.
        if np.any(by_both >= 0) and ours["iid"].is_in(repeated).any():
            return by_both
        by_iid[theirs["iid"].is_in(repeated).fill_null(False).to_numpy()] = -1
        moved = (by_iid >= 0) & (by_both < 0)
        if moved.any() and np.any(by_both >= 0):
            logger.warning(
                "%s: %d people have another FID than in the genotypes, and are matched on IID (%s).",
                *(name, moved.sum(), examples(iid.filter(moved))),
            )
    if fid is not None and np.all(by_iid < 0):  # plink joins the two IDs when it writes a VCF
        return look_up(theirs.select(iid=pl.col("fid") + "_" + pl.col("iid")), ours.unique("iid").drop("fid"))
    return by_iid


def plain_ids(ids: pl.Series) -> pl.Series:
    """The same for IDs that differ only as a spreadsheet or a float makes them."""
    return ids.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".0").str.strip_chars_start("0")


def check_matches(people: pl.DataFrame, iid: pl.Series, matches: np.ndarray, name: str) -> None:
    """Refuse a file that holds none of the people, and point out IDs that a spreadsheet has changed."""
    strangers = iid.filter(matches < 0).drop_nulls()
    absent = people["iid"].filter(~np.isin(np.arange(people.height), matches))
    near = strangers.filter(
        plain_ids(strangers).is_in(plain_ids(absent).implode()) & ~strangers.is_in(absent.implode())
    )
    hint = (
        f"{len(near):,} IDs differ from genotyped ones only in leading zeros, letter case, encoding or a final .0 "
        f"({examples(near)}). IDs are compared as text: write them as the genotype file does."
    )
    if np.all(matches < 0):
        raise InputError(
            f"{name} holds none of the genotyped people: it has {examples(iid) or 'no rows'}, and the genotypes have "
            f"{examples(people['iid'])}. {hint if len(near) else 'Check the ID columns, FID included.'}"
        )
    if len(near):
        logger.warning("%s: %s", name, hint)


@dataclass(frozen=True)
class PeopleTable:
    """A table with a row for each person."""

    table: Table
    iid: pl.Series
    fid: pl.Series | None
    matches: np.ndarray
    """For each row the index of the genotyped person, or -1."""
    people_in_file: int

    def by_person(self, values: np.ndarray) -> np.ndarray:
        """From a value for each row to one for each genotyped person, NaN for those without a row."""
        spread = np.full(self.people_in_file, np.nan)
        spread[self.matches[self.matches >= 0]] = values[self.matches >= 0]
        return spread

    def check(self, people: pl.DataFrame, *, repeats_are_visits: bool = False, way_out: str = "") -> None:
        """Refuse a table that lists somebody twice, or nobody who is genotyped."""
        keys = pl.DataFrame({"iid": self.iid, "fid": self.fid, "person": self.matches}).with_row_index("row")
        keys = keys.cast({"iid": pl.String, "fid": pl.String})
        keys = keys.filter((pl.col("person") >= 0) | ~pl.col("iid").str.to_lowercase().is_in(MISSING))
        keys = keys.with_columns(fid=pl.when(pl.col("person") < 0).then("fid"))
        twice = keys.filter(pl.struct("iid", "fid", "person").is_duplicated()).sort("iid", "person", "fid", "row")
        if twice.height and not repeats_are_visits:
            first, second = twice["row"][:2]
            raise InputError(
                f"{self.table.where(second)}: {twice['iid'][0]!r} is listed again, after line "
                f"{self.table.lines[first]}. Keep one row for each person{way_out}."
            )
        check_matches(people, self.iid, self.matches, self.table.name)


@dataclass(frozen=True)
class PeopleFile:
    """A table whose header has been read, and whose ID columns are known."""

    file: TableFile
    iid: str
    fid: str | None

    @property
    def data_columns(self) -> list[str]:
        return [column for column in self.file.columns if column not in (self.iid, self.fid)]

    def read(self, columns: Collection[str], people: pl.DataFrame) -> PeopleTable:
        table = self.file.read([*filter(None, [self.fid]), self.iid, *columns])
        iid, fid = table.raw(self.iid), table.raw(self.fid) if self.fid else None
        return PeopleTable(table, iid, fid, match_people(people, iid, fid, table.name), people.height)


def open_people_file(
    source: Any,
    people: pl.DataFrame,
    *,
    name: str,
    expected: Collection[str] = (),
    id_column: str | None = None,
    stem: str = "",
) -> PeopleFile:
    """Find the ID columns. A file with no header is plink's, and its other columns are `stem` and a number."""
    id_names = [*filter(None, [id_column]), *IID_NAMES]
    source = _with_ids(source, people, name, id_names, stem) if stem else source
    file = open_table(source, header=None, expected=[*id_names, *FID_NAMES, *expected], name=name)
    known = people["iid"].implode()
    if not file.has_header:
        for line in file.preamble:
            if pl.Series(line.split()[:2], dtype=pl.String).is_in(known).any() and len(line.split()) < len(
                file.columns
            ):
                raise InputError(f"{file.name}: the line {line!r} has fewer fields than the others. Complete it.")
        start = next(file.batches(file.columns[:3])).frame
        if start.is_empty():
            raise EmptyFileError(f"{file.name} has no rows.")
        first_row = pl.Series(start.row(0), dtype=pl.String)
        if not stem or first_row[:2].is_in(known).any() or first_row.cast(pl.Float64, strict=False).count():
            ids = ["FID", "IID"] if _starts_with_family(start, people, is_list=not stem) else ["IID"]
            others = [f"{stem}{number + 1}" for number in range(len(file.columns) - len(ids))]
            file = replace(file, columns=[*ids, *others])
        else:
            file = open_table(file.stored, name=file.name)
    iid = file.find(*id_names)
    if iid is None:
        # The first column will do if it holds the IDs, unless they are row numbers that match by chance.
        first = next(file.batches(file.columns[:1])).frame.to_series()
        row_numbers = first.to_list()[:2] in (["0", "1"], ["1", "2"]) and first.name.startswith("unnamed")
        if (
            id_column
            or row_numbers
            or not people.height
            or 2 * first.is_in(known).sum() < min(len(first), people.height)
        ):
            raise InputError(
                f"{file.name} has no column of person IDs named {id_column or 'IID'}. Name it with --id-column. "
                f"Its columns: {examples(file.columns, 20)}."
            )
        iid = first.name
    fid = file.find(*FID_NAMES)
    if stem and iid != file.find(*filter(None, [id_column]), "IID", "ID_2"):
        _refuse_rival_ids(file, iid, fid, people)
    return PeopleFile(file, iid, None if fid == iid else fid)


def _refuse_rival_ids(file: TableFile, iid: str, fid: str | None, people: pl.DataFrame) -> None:
    """Where people are numbered, a count of rows or another study's IDs would match them too, and wrongly."""
    named = [column for column in map(file.find, IID_NAMES) if column]
    rivals = [column for column in named or file.columns[:_COLUMNS_SEARCHED] if column not in (iid, fid)]
    if not rivals:
        return
    start, known = next(file.batches([iid, *rivals])).frame, people["iid"].implode()
    chosen = start[iid].unique().is_in(known).sum()
    for column in rivals:
        if 0 < 0.9 * chosen <= start[column].unique().is_in(known).sum() and (start[column] != start[iid]).any():
            raise InputError(
                f"{file.name}: the columns {iid} and {column} both hold IDs of genotyped people, and differ. Name the "
                "right one with --id-column."
            )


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


def people_of_table(file: PeopleFile) -> pl.DataFrame:
    """The distinct people of a table, in the form of a genotype file's people."""
    table = file.file.read([*filter(None, [file.fid]), file.iid])
    ids = pl.DataFrame({"iid": table.raw(file.iid), "fid": table.raw(file.fid) if file.fid else None})
    ids = ids.cast(pl.String).filter(~pl.col("iid").str.to_lowercase().is_in(MISSING)).unique(maintain_order=True)
    if ids.is_empty():
        raise InputError(f"{table.name} lists nobody. Check its column {file.iid}.")
    return ids.with_columns(sex=pl.lit(0, pl.Int8))


def _starts_with_family(start: pl.DataFrame, people: pl.DataFrame, *, is_list: bool) -> bool:
    if start.width < 2:
        return False
    first, second = (start[column].unique().is_in(people["iid"].implode()).sum() for column in start.columns[:2])
    pairs = start.join(people, left_on=start.columns[:2], right_on=["fid", "iid"], how="semi").height
    # A family may be named after one member, who must not stand in for a listed relative without genotypes.
    families = people.filter(pl.col("fid") != pl.col("iid"))["fid"].implode()
    return max(pairs, second) >= first or (is_list and start.to_series().unique().is_in(families).sum() >= first)


def listed_people(people: pl.DataFrame, source: Any, flag: str, *, required: bool) -> np.ndarray:
    """A flag for each person whom a file, table or sequence of IDs lists."""
    if not (is_path(source) or hasattr(source, "columns") or isinstance(source, dict)):
        entries = list(source)
        paired = bool(entries) and all(np.shape(entry) == (2,) for entry in entries)
        columns = zip(("FID", "IID"), zip(*entries, strict=True), strict=True) if paired else [("IID", entries)]
        source = {column: as_text(values) for column, values in columns}
    try:
        listed = open_people_file(source, people, name=flag).read([], people)
    except EmptyFileError:
        if required:
            raise
        return np.zeros(people.height, dtype=bool)
    found = np.isin(np.arange(people.height), listed.matches)
    if required or found.any():
        check_matches(people, listed.iid, listed.matches, listed.table.name)
    if len(strangers := listed.iid.filter(listed.matches < 0)):
        logger.log(
            logging.INFO if found.any() else logging.WARNING,
            "%s: %d of its %d people are not genotyped (%s).",
            *(listed.table.name, len(strangers), len(listed.iid), examples(strangers)),
        )
    return found


def select_people(people: pl.DataFrame, keep: Any, remove: Any) -> np.ndarray:
    """Ascending indices of the people who are in `keep` and not in `remove`. Either may be None."""
    chosen = np.ones(people.height, dtype=bool)
    if keep is not None:
        chosen &= listed_people(people, keep, "--keep", required=True)
    if remove is not None:
        chosen &= ~listed_people(people, remove, "--remove", required=False)
    if not chosen.any():
        raise InputError("--keep and --remove leave nobody. Check the two lists.")
    return np.flatnonzero(chosen)
