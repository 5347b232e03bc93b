"""Files of ready weights, as one long table each."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.library.databases import is_database, read_database
from kinlocus.io.places import known_build, places_in_ids
from kinlocus.io.sumstats.cells import Cells, Notation
from kinlocus.io.sumstats.dialects import ALIASES
from kinlocus.io.sumstats.reader import name_of
from kinlocus.io.table_layout import column_key
from kinlocus.io.table_source import is_path
from kinlocus.io.tables import Table, open_table

logger = logging.getLogger(__name__)

_NOT_ADDITIVE = ("dominant", "recessive", "haplotype", "diplotype", "interaction")
_COLUMNS = {
    **{quantity: ALIASES[quantity] for quantity in ("chromosome", "position", "effect_allele")},
    "other_allele": [*ALIASES["other_allele"], "reference_allele", "ref_allele"],
    "id": ["hm_rsid", *ALIASES["id"]],
    "second_id": ["rsid"],
    "frequency": ["allelefrequency_effect", *ALIASES["frequency"]],
}


@dataclass(frozen=True)
class WeightsFile:
    name: str
    rows: pl.DataFrame
    """`trait`, `name`, `id`, `effect_allele`, `other_allele`, `weight` and `frequency`."""
    places: list[tuple[str | None, np.ndarray]]
    """Each set of places that the file gives its rows, with its build where that is stated."""


def read_weights(source: Any, autosomes: int = 22) -> WeightsFile:
    """A PGS Catalog scoring file, a BADGERS or PredictDB database, or a long table."""
    if is_path(source) and is_database(source):
        rows = read_database(source)
        if "trait" not in rows.columns:
            rows = rows.with_columns(trait=pl.lit(source.stem), name=pl.lit(None, pl.String))
        in_ids = places_in_ids(rows["place_id" if "place_id" in rows.columns else "id"], autosomes)
        return WeightsFile(str(source), rows.with_columns(frequency=pl.lit(None, pl.Float64)), [(None, in_ids)])
    expected = ["trait", "weight", "effect_weight", "effect_allele", "rsid"]
    table = open_table(source, expected=expected, name="The weights").read()
    stated = dict(line.lstrip("#").strip().split("=", 1) for line in table.preamble if "=" in line)
    _refuse_non_additive(table)
    if (alleles := table.raw(table.require(*_COLUMNS["effect_allele"]))).has_nulls():
        raise table.error(alleles.name, alleles.is_null().arg_true()[0], "is no allele. Give one or delete the row.")
    columns = {quantity: column_key(found) for quantity, names in _COLUMNS.items() if (found := table.find(*names))}
    cells = Cells(table, columns, Notation(autosomes))
    ids, other = cells.ids(), cells.alleles("other_allele")
    if table.find("hm_inferOtherAllele"):
        inferred = table.text("hm_inferOtherAllele")
        other = other.fill_null(inferred.set(inferred.str.contains("/").fill_null(False), None))
    weight_column = table.require("weight", "effect_weight")
    if (weights := table.numbers(weight_column)).has_nulls():
        raise table.error(
            weight_column, weights.is_null().arg_true()[0], "is missing. Give a weight or delete the row."
        )
    if stated.get("weight_type", "").upper() in ("OR", "HR", "ODDS RATIO") and (weights > 0).all():
        logger.warning("%s: its weights are ratios, and are used as they stand, not as logarithms.", table.name)
    rows = pl.DataFrame({"id": ids, "effect_allele": cells.alleles("effect_allele"), "other_allele": other})
    rows = rows.with_columns(
        weight=weights,
        frequency=cells.numbers("frequency"),
        trait=_traits(table) if table.find("trait") else pl.lit(stated.get("pgs_id") or name_of(source, "score")),
        name=table.text("name") if table.find("name") else pl.lit(stated.get("trait_reported"), pl.String),
    )
    places = [(known_build(stated.get("genome_build")), cells.places(ids))]
    if table.find("hm_chr") and table.find("hm_pos"):
        harmonised = Cells(table, {"chromosome": "hm_chr", "position": "hm_pos"}, Notation(autosomes))
        places.append((known_build(stated.get("HmPOS_build")), harmonised.places(ids)))
    if rows.is_empty():
        raise InputError(f"{table.name} has a header but no weights.")
    return WeightsFile(table.name, rows, places)


def _traits(table: Table) -> pl.Series:
    traits = table.raw("trait")
    if traits.has_nulls():
        raise table.error("trait", traits.is_null().arg_true()[0], "is empty. Name the trait on every row.")
    return as_named(traits)


def as_named(traits: pl.Series) -> pl.Series:
    """Undoes the apostrophe with which a written table keeps a name from running as a formula."""
    return traits.str.replace(r"^'([=+\-@])", "$1") if traits.str.starts_with("'").any() else traits


def _refuse_non_additive(table: Table) -> None:
    """Summary statistics describe additive effects, so they say nothing exact about any other score."""
    advice = "Only additive scores can be tested from summary statistics."
    for kind in _NOT_ADDITIVE:
        if table.find(f"is_{kind}"):
            rows = table.raw(f"is_{kind}").str.to_lowercase().is_in(["true", "t", "1", "yes"]).arg_true()
            if len(rows):
                raise InputError(f"{table.where(rows[0])}: {len(rows)} rows are {kind} (is_{kind}). {advice}")
    if table.find("dosage_1_weight") and table.text("dosage_1_weight").count():
        raise InputError(f"{table.name} has a weight for each genotype (dosage_1_weight). {advice}")
