"""Which rows GWAS-SSF can hold, their columns and their order."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

CHROMOSOMES = (*map(str, range(1, 23)), "X", "Y", "MT")
POSITION_BITS = 35
"""A sort key is the chromosome's number, followed by this many bits of position."""

LOGGED = {"log10_p_value": "p_value", "log10_tail_probability": "tail_probability"}
"""Columns that arrive as logarithms, and the names under which their values are written."""

LEADING_COLUMNS: dict[str, type[pl.DataType]] = {
    "chromosome": pl.String,
    "base_pair_location": pl.Int64,
    "effect_allele": pl.String,
    "other_allele": pl.String,
    "beta": pl.Float64,
    "standard_error": pl.Float64,
    "effect_allele_frequency": pl.Float64,
    "log10_p_value": pl.Float64,
    "id": pl.String,
}

_ALLELES = ("effect_allele", "other_allele")
_RSID = r"^rs[0-9]+$"
_LARGEST = np.finfo(np.float64).max
_RANGES = {
    "beta": (-_LARGEST, _LARGEST),
    "standard_error": (-_LARGEST, _LARGEST),
    "effect_allele_frequency": (0, 1),
    "log10_p_value": (-np.inf, 1e-7),  # A P that rounding left just over 1 is still written as 1.
}
_CHROMOSOME_TYPE = pl.Enum(["", *CHROMOSOMES])


@dataclass(frozen=True)
class Rows:
    frame: pl.DataFrame
    keys: np.ndarray

    def take(self, chosen: np.ndarray) -> "Rows":
        """The rows that a mask picks, sorted."""
        if chosen.all():
            return self.sorted()
        return Rows(self.frame.filter(chosen) if chosen.any() else self.frame.clear(), self.keys[chosen]).sorted()

    def sorted(self) -> "Rows":
        if (self.keys[1:] >= self.keys[:-1]).all():
            return self
        order = np.argsort(self.keys, kind="stable")
        return Rows(self.frame[order], self.keys[order])


def has_rsids(ids: pl.Series) -> bool:
    return ids.cast(pl.String).str.contains(_RSID).any()


def chromosome_numbers(names: pl.Series) -> np.ndarray:
    """1 to 25, and 0 for any other contig."""
    return names.cast(_CHROMOSOME_TYPE, strict=False).to_physical().fill_null(0).to_numpy().astype(np.int64)


def sort_keys(numbers: np.ndarray, positions: pl.Series) -> np.ndarray:
    """Other contigs come last, all with one key, so that they keep their order."""
    places = positions.fill_null(0).to_numpy().clip(0, (1 << POSITION_BITS) - 1)
    return np.where(numbers > 0, numbers << POSITION_BITS | places, len(CHROMOSOMES) + 1 << POSITION_BITS)


def split_rows(frame: pl.DataFrame, *, rsids: bool, may_be_missing: Collection[str]) -> tuple[Rows, Rows]:
    """The rows that GWAS-SSF can hold, with numbers for chromosomes, and the others, with a `reason`.

    This runs on every variant, so it works on series and arrays: a polars query costs more than its work here.
    """
    given = {column.name: column for column in frame.get_columns()}
    columns = {name: _cast(given.pop(name), kind) for name, kind in LEADING_COLUMNS.items()}
    reasons = _cast(given.pop("reason"), pl.String) if "reason" in given else None
    if rsids:
        given = {"rsid": given.pop("rsid", columns["id"]), **given}
    columns |= {name: _conform(name, column) for name, column in given.items()}

    numbers, positions = chromosome_numbers(columns["chromosome"]), columns["base_pair_location"]
    places = positions.fill_null(0).to_numpy()
    is_sequence = np.ones(frame.height, bool)
    for name in _ALLELES:
        columns[name], is_valid = _check_alleles(columns[name])
        is_sequence &= is_valid
    faults = {
        "chromosome is not 1-22, X, Y or MT": numbers == 0,
        "no valid position": (places <= 0) | (places >= 1 << POSITION_BITS),
        "identical alleles": (columns["effect_allele"] == columns["other_allele"]).fill_null(False).to_numpy(),
        "allele is not a sequence of A, C, G and T": ~is_sequence,
    }
    for name, (lowest, highest) in _RANGES.items():
        values, written = columns[name].to_numpy(), LOGGED.get(name, name)
        is_outside = (values < lowest) | (values > highest)
        is_optional = name in may_be_missing or written in may_be_missing
        faults[f"no valid {written}"] = is_outside if is_optional else is_outside | np.isnan(values)

    is_faulty = np.logical_or.reduce(list(faults.values()))
    has_reason = np.zeros(frame.height, bool) if reasons is None else reasons.is_not_null().to_numpy()
    if reasons is None:
        reasons = pl.Series([None], dtype=pl.String).new_from_index(0, frame.height)
    if (is_faulty & ~has_reason).any():
        first_fault = pl.Series(list(faults)).gather(np.argmax(list(faults.values()), axis=0))
        reasons = reasons.zip_with(pl.Series(has_reason), first_fault)
    keys, is_skipped = sort_keys(numbers, positions), is_faulty | has_reason
    return (
        Rows(pl.DataFrame(columns | {"chromosome": numbers}), keys).take(~is_skipped),
        Rows(pl.DataFrame(columns | {"reason": reasons}), keys).take(is_skipped),
    )


def _cast(column: pl.Series, kind: type[pl.DataType]) -> pl.Series:
    return column if column.dtype == kind else column.cast(kind)


def _check_alleles(alleles: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The alleles with bases in upper case, and whether each is a sequence of bases."""
    if alleles.null_count() == 0 and not alleles.str.join("").item().encode().translate(None, b"ACGT"):
        return alleles, alleles.str.len_bytes().to_numpy() > 0
    is_sequence = alleles.str.contains("^[ACGTacgt]+$").fill_null(False)
    if alleles.str.join("").str.contains("[acgt]").item():
        alleles = alleles.str.to_uppercase().zip_with(is_sequence, alleles)
    return alleles, is_sequence.to_numpy()


def _conform(name: str, column: pl.Series) -> pl.Series:
    """Optional fields have rules too. A value that breaks one is written as missing."""
    if name == "n":
        column = column if column.dtype.is_integer() else column.cast(pl.Float64).round()
        column = column.cast(pl.Int64, strict=False)
        is_valid = column >= 0
    elif name == "info":
        is_valid = (column := _cast(column, pl.Float64)).is_between(0, 1)
    elif name in ("rsid", "variant_id"):
        is_valid = (column := _cast(column, pl.String)).str.contains(_RSID if name == "rsid" else r"^[A-Za-z0-9_]+$")
    elif column.dtype.is_integer():
        return _cast(column, pl.Int64)
    else:
        return _cast(column, pl.Float64 if column.dtype.is_numeric() or name in LOGGED else pl.String)
    return column if is_valid.all() else column.zip_with(is_valid.fill_null(False), column.clear(1))
