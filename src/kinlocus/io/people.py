"""Join the rows of a file to the genotyped people, on IDs as text."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.id_columns import find_id_columns, open_with_ids
from kinlocus.io.table_layout import EmptyFileError
from kinlocus.io.table_source import as_text, is_path
from kinlocus.io.tables import MISSING, Table, TableFile

logger = logging.getLogger(__name__)

_FLOAT = r"^(\d{1,15}\.0|\d(\.\d\d?)?e\+(0[5-9]|1[0-4]))$"
_GROUPED = r"^\d{1,3}([,. ]\d{3})+$"
_NEAR_MISS = (
    "{:,} IDs differ from genotyped ones only in leading zeros, letter case, encoding or how a number is written ({}). "
    "IDs are compared as text: write them as the genotype file does."
)


def examples(ids: Any, most: int = 3) -> str:
    return ", ".join(map(str, list(ids[:most]))) + (", ..." if len(ids) > most else "")


def as_known(ids: pl.Series, known: pl.Series) -> pl.Series:
    """With whole numbers as `known` spells them, where pandas has written 12.0 or R 1e+05."""
    floats = ids.filter(ids.str.contains(_FLOAT) & ~ids.is_in(known.implode())).unique()
    if floats.is_empty():
        return ids
    whole = pl.Series([f"{Decimal(text):.0f}" for text in floats])
    found = whole.is_in(known.implode())
    return ids.replace(floats.filter(found), whole.filter(found))


def near_misses(ids: pl.Series, known: pl.Series) -> pl.Series:
    """Those that are not `known`, but would be if a spreadsheet had not changed them."""

    def plain(texts: pl.Series) -> pl.Series:
        texts = texts.str.normalize("NFKC").str.to_lowercase()
        ungrouped = texts.str.replace_all("[,. ]", "").zip_with(texts.str.contains(_GROUPED), texts)
        rounded = texts.cast(pl.Float64, strict=False).cast(pl.Int64, strict=False).cast(pl.String)
        return rounded.zip_with(texts.str.contains("e+", literal=True), ungrouped).str.strip_chars_start("0")

    strangers = ids.filter(~ids.is_in(known.implode()))
    return strangers.filter(plain(strangers).is_in(plain(known).implode())) if len(strangers) else strangers


def match_people(people: pl.DataFrame, iid: pl.Series, fid: pl.Series | None, name: str) -> np.ndarray:
    """For each listed ID the index of that person, or -1. FID counts only where IID alone is not unique."""
    iid = as_known(iid.cast(pl.String), people["iid"])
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


def check_matches(people: pl.DataFrame, iid: pl.Series, matches: np.ndarray, name: str) -> None:
    """Refuse a file that holds none of the people, and point out IDs that a spreadsheet has changed."""
    hint = _changed_ids(people, iid, matches)
    if np.all(matches < 0):
        raise InputError(
            f"{name} holds none of the genotyped people: it has {examples(iid) or 'no rows'}, and the genotypes have "
            f"{examples(people['iid'])}. {hint or 'Check the ID columns, FID included.'}"
        )
    if hint:
        logger.warning("%s: %s", name, hint)


def _changed_ids(people: pl.DataFrame, iid: pl.Series, matches: np.ndarray) -> str | None:
    absent = people["iid"].filter(~np.isin(np.arange(people.height), matches))
    near = near_misses(iid.filter(matches < 0).drop_nulls(), absent)
    return _NEAR_MISS.format(len(near), examples(near)) if len(near) else None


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
        stranger = pl.when(pl.col("person") < 0)
        same = [pl.col("person"), stranger.then("iid").alias("name"), stranger.then("fid").alias("family")]
        twice = keys.filter(pl.struct(same).is_duplicated()).sort(*same, "row")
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
    """A file with no header is plink's, and its other columns are `stem` and a number. A list of people has none."""
    file = open_with_ids(source, people, name, expected, id_column, stem)
    return PeopleFile(file, *find_id_columns(file, people, id_column, is_list=not stem))


def people_of_table(file: PeopleFile) -> pl.DataFrame:
    """The distinct people of a table, in the form of a genotype file's people."""
    table = file.file.read([*filter(None, [file.fid]), file.iid])
    ids = pl.DataFrame({"iid": table.raw(file.iid), "fid": table.raw(file.fid) if file.fid else None})
    ids = ids.cast(pl.String).filter(~pl.col("iid").str.to_lowercase().is_in(MISSING)).unique(maintain_order=True)
    if ids.is_empty():
        raise InputError(f"{table.name} lists nobody. Check its column {file.iid}.")
    return ids.with_columns(sex=pl.lit(0, pl.Int8))


def _listed_people(people: pl.DataFrame, source: Any, flag: str, *, required: bool) -> np.ndarray:
    """A flag for each person whom a file, table or sequence of IDs lists."""
    if not (is_path(source) or hasattr(source, "columns") or isinstance(source, dict)):
        entries = list(source)
        if entries and isinstance(entries[0], bool | np.bool_):
            raise InputError(f"{flag} holds True and False. Give the people's IDs.")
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
    if required:
        check_matches(people, listed.iid, listed.matches, listed.table.name)
    elif hint := _changed_ids(people, listed.iid, listed.matches):  # Somebody who has withdrawn would be analysed.
        raise InputError(f"{listed.table.name}: {hint}")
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
        chosen &= _listed_people(people, keep, "--keep", required=True)
    if remove is not None:
        chosen &= ~_listed_people(people, remove, "--remove", required=False)
    if not chosen.any():
        raise InputError("--keep and --remove leave nobody. Check the two lists.")
    return np.flatnonzero(chosen)
