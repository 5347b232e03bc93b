"""Tables of instruments whose effects on exposure and outcome are already for one allele."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.places import chromosome_numbers, places_in_ids, to_places
from kinlocus.io.sumstats.dialects import ALIASES
from kinlocus.io.sumstats.duplicates import COPY
from kinlocus.io.tables import Table, read_table
from kinlocus.options.common import as_names
from kinlocus.options.mr import MrOptions
from kinlocus.scores.overlap import NOT_CHECKED

EXPOSURE, OUTCOME = "exposure", "outcome"
EFFECTS = ("beta_exposure", "se_exposure", "beta_outcome", "se_outcome")
_SHORT = {"beta_exposure": "bx", "se_exposure": "bxse", "beta_outcome": "by", "se_outcome": "byse"}
_FLAGS = {"true": True, "t": True, "1": True, "yes": True, "false": False, "f": False, "0": False, "no": False}


@dataclass(frozen=True)
class Pair:
    """An exposure and an outcome, with the variants that may serve as instruments."""

    exposure: str
    outcome: str
    rows: pl.DataFrame
    """`key` (the same for one variant in every outcome), `id`, `place`, `effect_allele`, `other_allele`, `frequency`
    and the `EFFECTS`. With a panel also `variant`, and the effect allele is the panel's."""
    lost: dict[str, int]
    """The variants left out so far, by reason."""
    overlap: str = NOT_CHECKED
    problem: str | None = None
    """Why there are no rows, where `lost` does not tell."""

    def keep(self, flags: Any, otherwise: str) -> Pair:
        rows = self.rows.filter(flags)
        lost = self.lost | ({otherwise: gone} if (gone := self.rows.height - rows.height) else {})
        return replace(self, rows=rows, lost=lost)


def read_instruments(options: MrOptions) -> list[Pair]:
    named = [*as_names(options.exposure_beta), *as_names(options.outcome_beta)]
    expected = [*named, *(name for effect in EFFECTS for name in _spellings(effect))]
    table = read_table(options.harmonised, expected=expected, name="The table of instruments")
    if not len(table):
        raise InputError(f"{table.name} has a header but no rows.")
    variants, is_kept = _variants(table, options.autosome_num), _kept(table)
    _check_alleles(table.filter(is_kept))
    pairs = []
    for exposure, outcome in product(_side(table, EXPOSURE, options), _side(table, OUTCOME, options)):
        rows = variants.hstack([*exposure, *outcome]).with_columns(kept=is_kept)
        for group in rows.partition_by(EXPOSURE, OUTCOME):
            pair = Pair(group[EXPOSURE][0], group[OUTCOME][0], group, {})
            pair = pair.keep(pl.col("kept"), "marked by mr_keep or remove")
            pair = pair.keep(pl.all_horizontal(pl.col(EFFECTS).is_not_null()), "with a missing value")
            pairs.append(_without_copies(_checked_errors(pair, table), table))
    return pairs


def _spellings(column: str) -> list[str]:
    quantity, side = column.rsplit("_", 1)
    words = [f"{quantity} {side}".replace("_", " "), f"{quantity}.{side}".replace("_", " ")]
    return [
        f"{quantity}.{side}",
        column,
        *words,
        f"{side}_{quantity}",
        f"{side}.{quantity}",
        *_SHORT.get(column, "").split(),
    ]


def _side(table: Table, side: str, options: MrOptions) -> list[list[pl.Series]]:
    """For each of a side's columns of effects: the trait of each row, its effect and its standard error."""
    betas, errors, names = (as_names(getattr(options, f"{side}_{what}")) for what in ("beta", "se", "name"))
    is_named = bool(betas)
    betas, errors = (given or [_recognised(table, what, side)] for given, what in ((betas, "beta"), (errors, "se")))
    if len(errors) != len(betas) or len(set(betas)) < len(betas):
        raise InputError(f"Give each column of --{side}-beta once, and one of --{side}-se for each.")
    traits = [pl.repeat(beta if is_named else side, len(table), eager=True) for beta in betas]
    if len(betas) == 1 and (listed := _traits(table, side)) is not None:
        traits = [listed]
    found = pl.concat(traits).unique(maintain_order=True)
    if names and not len(names) == len(set(names)) == len(found):
        raise InputError(f"--{side}-name needs one distinct name for each of {', '.join(found[:5])}.")
    return [
        [
            (trait.replace(found, names) if names else trait).alias(side),
            table.numbers(beta).alias(f"beta_{side}"),
            table.numbers(error).alias(f"se_{side}"),
        ]
        for trait, beta, error in zip(traits, betas, errors, strict=True)
    ]


def _recognised(table: Table, what: str, side: str) -> str:
    if found := table.find(*_spellings(f"{what}_{side}")):
        return found
    listed = ", ".join(table.columns[:30])
    raise InputError(f"{table.name} has no column {what}.{side}. Name it with --{side}-{what}. Its columns: {listed}.")


def _traits(table: Table, side: str) -> pl.Series | None:
    """TwoSampleMR tells studies apart by an ID, and several may share a name."""
    columns = [column for name in (side, f"id.{side}") if (column := table.find(name))]
    if not columns:
        return None
    if not (name := table.raw(columns[0])).count():
        return None
    if name.has_nulls():
        raise table.error(columns[0], name.is_null().arg_true()[0], f"names no {side}. Fill it in, or remove the row.")
    study, plain = table.raw(columns[-1]).fill_null(name), name.str.normalize("NFKC").str.to_lowercase()
    if len(respelled := (name.is_first_distinct() & ~plain.str.strip_chars(". ").is_first_distinct()).arg_true()):
        raise table.error(
            columns[0], respelled[0], "is an earlier name, spelled another way. Use one, or another name."
        )
    is_shared = pl.col("study").n_unique().over("name") > 1
    told_apart = pl.when(is_shared).then(pl.format("{} ({})", "name", "study")).otherwise("name")
    return pl.DataFrame({"name": name, "study": study}).select(told_apart).to_series()


def _variants(table: Table, autosomes: int) -> pl.DataFrame:
    def column(quantity: str, *short: str) -> str | None:
        of_sides = (
            one for side in (EXPOSURE, OUTCOME) for name in (quantity, *short) for one in _spellings(f"{name}_{side}")
        )
        return table.find(*of_sides, *ALIASES[quantity])

    def text(name: str | None) -> pl.Series:
        return table.text(name) if name else pl.Series(dtype=pl.String).clear(len(table))

    ids, chromosome, position = text(table.find(*ALIASES["id"])), column("chromosome", "chr"), column("position", "pos")
    if chromosome and position:
        places = to_places(chromosome_numbers(table.raw(chromosome), autosomes), table.integers(position))
    else:
        places = places_in_ids(ids.fill_null(""), autosomes)
    frequency = table.find("eaf.exposure", *ALIASES["frequency"])
    variants = pl.DataFrame({"row": np.arange(len(table)), "id": ids, "place": places}).with_columns(
        **{allele: text(column(allele)).str.to_uppercase() for allele in ("effect_allele", "other_allele")},
        frequency=table.numbers(frequency) if frequency else pl.lit(None, pl.Float64),
    )
    alleles = pl.concat_list("effect_allele", "other_allele").list.sort().list.join("/")
    site = pl.coalesce("id", pl.when(pl.col("place") > 0).then(pl.col("place").cast(pl.String)))
    return variants.with_columns(key=pl.coalesce(site + " " + alleles, pl.col("row").cast(pl.String)))


def _kept(table: Table) -> pl.Series:
    kept = pl.repeat(True, len(table), eager=True)
    for name, wanted in (("mr_keep", True), ("remove", False)):
        if column := table.find(name):
            cells = table.text(column)
            flags = cells.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
            if len(wrong := (flags.is_null() & cells.is_not_null()).arg_true()):
                raise table.error(column, wrong[0], "is neither TRUE nor FALSE. Correct it.")
            kept &= flags.fill_null(False) == wanted
    return kept


def _check_alleles(table: Table) -> None:
    ours, theirs = (table.find(*_spellings(f"effect_allele_{side}")) for side in (EXPOSURE, OUTCOME))
    if ours and theirs:
        differ = (table.text(ours).str.to_uppercase() != table.text(theirs).str.to_uppercase()).arg_true()
        if len(differ):
            problem = "is not the exposure's effect allele. Harmonise the table, or give --exposure and --outcome."
            raise table.error(theirs, differ[0], problem)


def _checked_errors(pair: Pair, table: Table) -> Pair:
    for side in (EXPOSURE, OUTCOME):
        for row, value in pair.rows.filter(pl.col(f"se_{side}") <= 0).select("row", f"se_{side}").rows():
            raise InputError(f"{table.where(row)}: the {side}'s standard error is {value:g}. Give one above 0, or NA.")
    return pair


def _without_copies(pair: Pair, table: Table) -> Pair:
    """A variant that is counted twice would shrink the standard error."""
    pair = pair.keep(pl.struct("key", *EFFECTS).is_first_distinct(), COPY)

    def refuse(rows: pl.DataFrame, columns: Sequence[str], problem: str) -> None:
        if (repeats := rows.filter(~pl.struct(columns).is_first_distinct())).height:
            raise InputError(f"{table.where(repeats['row'][0])} {problem}")

    refuse(pair.rows, ["key"], f"repeats a variant of {pair.exposure} with other effects. Keep one of the rows.")
    nameless = pair.rows.filter(pl.col("id").is_null() & (pl.col("place") == 0))
    refuse(nameless, EFFECTS, "has the numbers of an earlier row. Remove it, or name the variants in a column SNP.")
    return pair
