"""The one reader of summary statistics."""

import itertools
import logging
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.chromosomes import HUMAN_AUTOSOMES
from kinlocus.io.places import known_build
from kinlocus.io.sumstats.cells import Cells, Notation, keys_in
from kinlocus.io.sumstats.checks import check_columns, check_directions
from kinlocus.io.sumstats.description import described_in_vcf, description_of
from kinlocus.io.sumstats.dialects import (
    DIRECTIONS,
    KNOWN_NAMES,
    LINEAR,
    LOG_ODDS,
    SCALES,
    STANDARDISED,
    Dialect,
)
from kinlocus.io.sumstats.duplicates import CONFLICT
from kinlocus.io.sumstats.recognition import recognise, refuse_contradiction
from kinlocus.io.sumstats.rows import NO_ALLELE, OTHER_TEST, standardise
from kinlocus.io.table_layout import column_key
from kinlocus.io.table_source import NamedTable, is_path, path_if_any
from kinlocus.io.tables import Table, TableFile, open_table
from kinlocus.normal_tail import neg_log10_p
from kinlocus.options.sumstats import ColumnOptions
from kinlocus.parallel import ordered_map

logger = logging.getLogger(__name__)

SCALE_NOTE = "Scale of the effects: "
"""GWAS-SSF has no field for the scale, so a converted file carries it in its notes."""
SCALES_OF_A_SCAN = {LINEAR: "in the trait's units", LOG_ODDS: "a population-averaged log odds ratio"}
"""What the notes of `gwas` say that beta is."""

_ON_REQUEST = ("cases", "controls", "n_effective", "info")
_UNUSED_BY_Z = ("frequency", "n", *_ON_REQUEST)
_ROWS_CHECKED = 2000
_SUFFIXES = r"(\.(gz|bgz|zst|bz2|xz|tsv|txt|csv|tbl|xlsx|vcf|sumstats|h))+$"


@dataclass(frozen=True)
class Sumstats:
    """Every row has a z, an effect allele, and an ID or a place. Other values are null where unknown.

    The columns are `line`, `id`, `place`, `effect_allele`, `other_allele`, `beta`, `standard_error`, `z`, `frequency`,
    `n` and, if it was asked for, `neg_log10_p`.
    """

    rows: pl.DataFrame
    dropped: pl.DataFrame
    """The same columns, and `reason`."""
    count: int
    """Rows in the file."""
    also: pl.DataFrame | None = None
    """The usable ones of the further rows that `read_significant` was asked for. They have no frequency and no
    size, and their z may be infinite."""

    def dropped_counts(self) -> dict[str, int]:
        return dict(self.dropped["reason"].value_counts(sort=True).iter_rows())


@dataclass(frozen=True)
class SumstatsFile:
    """Summary statistics whose header has been understood."""

    table: TableFile
    dialect: Dialect
    description: Mapping[str, Any]
    """From the YAML file that GWAS-SSF keeps beside its table, or the header of a GWAS-VCF."""
    autosomes: int

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def build(self) -> str | None:
        """Where the dialect or the description tells."""
        return self.dialect.build or known_build(self.description.get("genome_assembly"))

    @property
    def has_only_z(self) -> bool:
        """Its effects can then be told only in SDs of the trait, from a sample size."""
        return self.dialect.scale == STANDARDISED

    def examples(self) -> pl.DataFrame:
        """Some rows from each part of the file, for a message."""
        return self.read(narrow=lambda rows: rows.head(20)).rows

    def read(
        self,
        *,
        extras: Collection[str] = (),
        narrow: Callable[[pl.DataFrame], pl.DataFrame] | None = None,
        threads: int = 1,
    ) -> Sumstats:
        """`extras` may hold "n", and "p", which is otherwise read only where z needs it. It may also hold "cases",
        "controls", "n_effective" and "info", each of which becomes a column if the file has it.

        To save memory, `narrow` maps each batch of usable rows to what is to be kept of it.
        """
        batches = self._batches(extras)

        def convert(cells: Cells) -> _Batch:
            rows = _with_extras(standardise(cells, with_p="p" in extras), cells)
            batch = _Batch.of(rows, len(cells))
            return replace(batch, rows=narrow(batch.rows)) if narrow else batch

        return self._join(list(ordered_map(convert, batches, threads)))

    def read_significant(
        self,
        p_max: float,
        *,
        extras: Collection[str] = (),
        also: Callable[[pl.Series, np.ndarray], np.ndarray] | None = None,
    ) -> Sumstats:
        """The rows with at most this P. Of the others only P is cast, which is several times as fast as `read`.

        `extras` are those of `read`. `also` flags, from a batch's IDs and places, rows wanted whatever their P.
        """
        batches = self._batches(extras)
        least, candidates, others, further, count = -math.log10(p_max) - 1e-12, [], [], [], 0
        for cells in batches:
            if also is not None:
                ids = cells.ids()
                further.append(cells.without(_UNUSED_BY_Z).filter(also(ids, cells.places(ids))))
            p = cells.numbers("p").to_numpy() if "p" in cells else 10 ** -cells.numbers("log10p").to_numpy()
            fails = (p > p_max * (1 + 1e-9)) & (p <= 1)
            candidates.append(cells.table.filter(~fails))
            others.append(_row_keys(cells)[fails & cells.is_additive().to_numpy() if "test" in cells else fails])
            count += len(cells)
        cells = cells.of(_stacked(candidates))
        rows, keys = _with_extras(standardise(cells, with_p=True), cells), pl.Series(_row_keys(cells))
        passes = (rows["neg_log10_p"] >= least).fill_null(True)
        # A variant that is listed twice, once on each side of the threshold, is a conflict like any other.
        failing = pl.Series(np.concatenate([*others, keys.filter(~passes & rows["reason"].is_null()).to_numpy()]))
        contradicted = keys.is_in(failing.filter(failing.is_in(keys.implode())).implode())
        contradicted &= passes & rows["reason"].is_null()
        rows = rows.with_columns(rows["reason"].scatter(contradicted.arg_true(), CONFLICT))
        read = self._join([_Batch.of(rows.filter(passes | rows["reason"].is_not_null()), count)])
        if not any(map(len, further)):
            return read
        wanted = further[0].of(_stacked([some.table for some in further]))
        return replace(read, also=_Batch.of(standardise(wanted, with_p=False), 0).rows)

    def _batches(self, extras: Collection[str]) -> Iterator[Cells]:
        """Checked on a sample of the first, which also shows the file's notation."""
        unread = {"n", *_ON_REQUEST} - set(extras)
        columns = {quantity: source for quantity, source in self.dialect.columns.items() if quantity not in unread}
        tables = self.table.batches(keys_in(columns))
        first = next(tables)
        rows = first.filter(np.arange(len(first)) % (len(first) // _ROWS_CHECKED + 1) == 0)
        notation = Cells(rows, columns, Notation(self.autosomes, self._chromosome_codes())).notation_shown()
        sample = Cells(rows, columns, notation)
        if "direction" not in columns and (signs := self.table.find(*DIRECTIONS)) and sample.has_no_negative_effect():
            check_directions(Cells(next(self.table.batches([signs])), {"direction": column_key(signs)}, notation))
        check_columns(sample, self.dialect)
        return (Cells(table, columns, notation) for table in itertools.chain([first], tables))

    def _chromosome_codes(self) -> dict[str, str]:
        """GWAS-SSF's 25 is MT, where plink's is the pseudoautosomal part of X."""
        first = max(self.autosomes, HUMAN_AUTOSOMES) + 1
        is_ssf = self.table.find("base_pair_location") is not None
        return {str(code): name for code, name in enumerate(["X", "Y", "MT"], first)} if is_ssf else {}

    def _join(self, parts: list[_Batch]) -> Sumstats:
        rows = self._bound_z(pl.concat(part.rows for part in parts), parts)
        read = Sumstats(rows, pl.concat(part.dropped for part in parts), sum(part.count for part in parts))
        self._check_count(read)
        return read

    def _bound_z(self, rows: pl.DataFrame, parts: list[_Batch]) -> pl.DataFrame:
        """A P of 0 says only that z is beyond any other in the file."""
        if not (count := rows["z"].is_infinite().sum()):
            return rows
        if not (largest := max(part.largest_z for part in parts)):
            raise InputError(f"{self.name}: {count} rows have a P of 0, and no other tells how small. Give their SE.")
        logger.warning("%s: %d rows have a P of 0 and no SE. They get its largest z, %.1f.", self.name, count, largest)
        unbounded = pl.col("z").is_infinite()
        bounded = {
            "z": pl.col("z").sign() * largest,
            "standard_error": pl.col("standard_error") / largest,
            "neg_log10_p": pl.lit(float(neg_log10_p(np.array(largest))) + 1e-9),
        }
        return rows.with_columns(
            pl.when(unbounded).then(value).otherwise(name).alias(name)
            for name, value in bounded.items()
            if name in rows
        )

    def _check_count(self, read: Sumstats) -> None:
        if not read.count:
            raise InputError(f"{self.name} has a header but no rows.")
        if read.dropped.height == read.count:
            line, reason = read.dropped.select("line", "reason").row(0)
            raise InputError(f"{self.name} has no usable row. Line {line}: {reason}. Check which column is which.")
        # LDSC's files have an empty row for each HapMap SNP that the study lacks.
        expected = [OTHER_TEST, *[NO_ALLELE] * (self.dialect.name == "LDSC")]
        faulty = read.dropped.filter(~pl.col("reason").is_in(expected))
        if faulty.height > 0.1 * read.count:
            line, reason = faulty.select("line", "reason").row(0)
            share = f"{faulty.height:,} of {read.count:,}"
            logger.warning("%s: %s rows are not usable, such as line %d: %s.", self.name, share, line, reason)


@dataclass(frozen=True)
class _Batch:
    rows: pl.DataFrame
    dropped: pl.DataFrame
    count: int
    largest_z: float

    @staticmethod
    def of(rows: pl.DataFrame, count: int) -> _Batch:
        dropped = rows.clear()
        if rows["reason"].count():
            rows, dropped = rows.filter(rows["reason"].is_null()), rows.filter(rows["reason"].is_not_null())
        sizes = np.abs(rows["z"].to_numpy())
        return _Batch(rows.drop("reason"), dropped, count, sizes.max(initial=0, where=sizes < np.inf))


def named_columns(options: ColumnOptions) -> dict[str, str]:
    """The user's columns, by quantity."""
    given = {option.name: getattr(options, option.name) for option in fields(ColumnOptions)}
    return {name.removesuffix("_column"): column for name, column in given.items() if column is not None}


def open_sumstats(
    source: Any,
    columns: Mapping[str, str],
    *,
    name: str = "The summary statistics",
    if_present: Mapping[str, str] | None = None,
    only_named: bool = False,
    autosomes: int = 22,
) -> SumstatsFile:
    """Reads the header of a file or a table in memory, which messages call `name`.

    `columns` are the user's. So are `if_present`, named once for many files that may differ in dialect.
    """
    source, if_present = path_if_any(source), if_present or {}
    table = open_table(source, expected={*KNOWN_NAMES, *columns.values(), *if_present.values()}, name=name)
    present = {quantity: column for quantity, column in if_present.items() if table.find(column)}
    if "effect_allele" in present.keys() - columns.keys():
        refuse_contradiction(table, present["effect_allele"])
    columns = present | dict(columns)
    dialect, description = recognise(table, columns, only_named=only_named), description_of(source)
    description = description or described_in_vcf(table.preamble)
    scale = _noted_scale(str(description.get("author_notes"))) or dialect.scale
    return SumstatsFile(table, replace(dialect, scale=scale), description, autosomes)


def _noted_scale(notes: str) -> str | None:
    phrases = [(scale, f"{SCALE_NOTE}{scale}.") for scale in SCALES]
    phrases += [(scale, f"beta is {words}.") for scale, words in SCALES_OF_A_SCAN.items()]
    return next((scale for scale, phrase in phrases if phrase in notes), None)


def name_of(source: Any, otherwise: str) -> str:
    """A file's name without the endings that say only how it is stored."""
    if isinstance(source, NamedTable):
        return source.name
    return (re.sub(_SUFFIXES, "", Path(source).name, flags=re.IGNORECASE) if is_path(source) else "") or otherwise


def _with_extras(rows: pl.DataFrame, cells: Cells) -> pl.DataFrame:
    return rows.with_columns(**{name: cells.numbers(name) for name in _ON_REQUEST if name in cells})


def _stacked(tables: list[Table]) -> Table:
    frame, lines = pl.concat(table.frame for table in tables), pl.concat(table.lines for table in tables)
    return replace(tables[0], frame=frame.rechunk(), lines=lines)


def _row_keys(cells: Cells) -> np.ndarray:
    """The same for two rows about one variant, in either order of alleles."""
    place = ("chromosome", "position") if "position" in cells and "chromosome" in cells else ("id",)
    keys = cells.raw("effect_allele").hash().to_numpy() + cells.raw("other_allele").hash().to_numpy()
    for seed, quantity in enumerate(place, start=1):
        keys += cells.raw(quantity).hash(seed).to_numpy()
    return keys
