"""Genotypes that a Python caller holds in memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.genotypes.genome import Genome, dosage_block_size, flagged_rows, make_block
from kinlocus.io.genotypes.samples import people_table
from kinlocus.io.genotypes.source import Block, Deferred, Part, Wanted
from kinlocus.io.table_source import as_text
from kinlocus.io.tables import read_table
from kinlocus.kernels.packed import compact

_PEOPLE_COLUMNS = {"fid": ["fid"], "father": ["father", "pat"], "mother": ["mother", "mat"], "sex": ["sex"]}
_VARIANT_COLUMNS = {
    "chromosome": ["chromosome", "chrom", "chr"],
    "position": ["position", "base_pair_location", "pos", "bp"],
    "effect_allele": ["effect_allele", "alt"],
    "other_allele": ["other_allele", "ref"],
}


class GenotypeArrays(NamedTuple):
    """The value of the `genotypes` option. A plain tuple of the three will do."""

    dosages: Any
    """[people, variants], copies of the effect allele from 0 to 2. NaN or a mask marks a missing call."""
    people: Any
    """A list of IDs, or a table with `iid` and any of `fid`, `father`, `mother` and `sex`."""
    variants: Any
    """A table with `chromosome`, `position`, `effect_allele`, `other_allele` and optionally `id`."""


class MemorySource:
    def __init__(self, given: Any, genome: Genome) -> None:
        if not isinstance(given, tuple | list) or len(given) != len(GenotypeArrays._fields):
            raise InputError("`genotypes` must be (dosages, people, variants): a matrix and a table for each side.")
        dosages, people, variants = given
        self.paths: list[Path] = []
        self.people = _people(people)
        self._variants = genome.label(_variants(variants), "The table of variants")
        self.variant_count = self._variants.height
        self._dosages = _matrix(dosages)
        if self._dosages.shape != (self.people.height, self.variant_count) or self._dosages.dtype.kind not in "iuf":
            raise InputError(
                f"The dosages are {self._dosages.dtype} of shape {self._dosages.shape}. They must be numbers, "
                f"{self.people.height:,} rows of people by {self.variant_count:,} columns of variants."
            )
        _check_order(getattr(dosages, "index", None), self.people["iid"], "rows", "people")
        _check_order(getattr(dosages, "columns", None), self._variants["id"], "columns", "variants")

    def parts(self, size: int, wanted: Wanted | None = None) -> Iterator[Part]:
        size = dosage_block_size(size, self.people.height)
        return (
            Deferred(self._load, slice(first, first + size), wanted) for first in range(0, self.variant_count, size)
        )

    def _load(self, columns: slice, wanted: Wanted | None) -> Block:
        variants = self._variants[columns]

        def read(flags: np.ndarray) -> np.ndarray:
            rows = np.ma.filled(flagged_rows(self._dosages[:, columns].T, flags).astype(np.float32, order="C"), np.nan)
            if (outside := np.argwhere((rows < -1e-3) | (rows > 2 + 1e-3))).size:
                row, person = outside[0].tolist()
                raise InputError(
                    f"The dosage of {self.people['iid'][person]} at {variants['id'].filter(flags)[row]} is "
                    f"{rows[row, person]:g}. Give values from 0 to 2, and NaN for a missing call."
                )
            return compact(rows)

        return make_block(variants, read, self.people["sex"].to_numpy(), wanted)


def _matrix(dosages: Any) -> np.ndarray:
    try:
        matrix = dosages if np.ma.isMaskedArray(dosages) else np.asarray(dosages)
        if matrix.dtype == object and hasattr(dosages, "isna"):  # pandas' types that allow a missing value
            return dosages.to_numpy(np.float32, na_value=np.nan)
    except ValueError:
        raise InputError("The dosages must be a matrix of numbers, with a row for each person.") from None
    return matrix


def _check_order(labels: Any, ids: pl.Series, side: str, table: str) -> None:
    """Dosages go by position, which a data frame's own labels must not contradict."""
    if not hasattr(labels, "__len__") or type(labels).__name__ == "RangeIndex":
        return
    written = as_text(labels)
    if written.is_in(ids.implode()).all() and len(moved := (written != ids).arg_true()):
        raise InputError(
            f"The dosages have their {side} in another order than the {table}: {written[moved[0]]} stands where those "
            f"have {ids[moved[0]]}. Put both in one order."
        )


def _people(given: Any) -> pl.DataFrame:
    is_table = hasattr(given, "columns") or isinstance(given, dict | str | Path)
    table = read_table(given if is_table else {"iid": given}, name="The table of people")
    ids = table.raw(table.require("iid", "id"))
    if ids.has_nulls():
        raise table.error(ids.name, ids.is_null().arg_true()[0], "is empty. Give each person an ID.")
    found = {ours: table.find(*names) for ours, names in _PEOPLE_COLUMNS.items()}
    columns = {ours: table.raw(theirs).to_list() for ours, theirs in found.items() if theirs}
    return people_table(table.name, {"iid": ids.to_list(), **columns})


def _variants(given: Any) -> pl.DataFrame:
    table = read_table(given, name="The table of variants")
    columns = {}
    for ours, names in _VARIANT_COLUMNS.items():
        theirs = table.require(*names)
        columns[ours] = table.integers(theirs) if ours == "position" else table.raw(theirs)
        if columns[ours].has_nulls():
            raise table.error(theirs, columns[ours].is_null().arg_true()[0], "is empty. Fill it in.")
    id_column = table.find("id", "rsid", "variant_id", "snp")
    ids = table.raw(id_column).fill_null(".") if id_column else pl.lit(".")
    return pl.DataFrame(columns).select("chromosome", "position", ids.alias("id"), "effect_allele", "other_allele")
