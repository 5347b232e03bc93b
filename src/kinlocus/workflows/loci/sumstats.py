"""Hits from any summary statistics, matched to a panel's variants for LD."""

import logging
from pathlib import Path

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.regions import within
from kinlocus.io.sieve import Sieve
from kinlocus.io.sumstats.harmonise import NAMES, VariantIndex, align, explain_few_matches, hash_names
from kinlocus.io.sumstats.reader import SumstatsFile
from kinlocus.kernels.matching import BY_ID
from kinlocus.options.loci import LociOptions
from kinlocus.workflows.loci.genotypes import HitGenotypes, at_places
from kinlocus.workflows.loci.hits import at_most, has_annotation, is_hit, is_landmark, largest_p, sites_of

logger = logging.getLogger(__name__)

_BYTES_PER_ROW = 50
_FEW_FOUND, _ENOUGH_TO_JUDGE = 0.02, 20


def read_hits(file: SumstatsFile, options: LociOptions, threads: int) -> pl.DataFrame:
    """With no `site`, until `match_panel` gives one."""
    stored = file.table.stored
    p = largest_p(options, stored.stat().st_size // _BYTES_PER_ROW + 1 if isinstance(stored, Path) else 1)
    if not {"p", "log10p"} & file.dialect.columns.keys():
        read = file.read(
            extras=["p"], narrow=lambda rows: rows.filter(is_hit(p, -pl.col("neg_log10_p"))), threads=threads
        )
    else:
        read = file.read_significant(p, also=(lambda ids, _: is_landmark(ids)) if has_annotation(options) else None)
    hits = read.rows.select(
        "place",
        *NAMES,
        "beta",
        "standard_error",
        "z",
        effect_allele_frequency="frequency",
        log10_p_value=-pl.col("neg_log10_p"),
        site=pl.lit(None, pl.UInt64),
    )
    lost = read.dropped.filter(-pl.col("neg_log10_p") <= at_most(options.clump_p1)).sort("line")
    if lost.height:
        message = "%s: %d rows with P at most %g are not used, such as line %d: %s."
        logger.warning(message, file.name, lost.height, options.clump_p1, *lost.select("line", "reason").row(0))
    if read.also is not None:
        hits = pl.concat(
            [
                hits,
                read.also.select("id", "place", log10_p_value=pl.lit(None, pl.Float64)).join(hits, on="id", how="anti"),
            ],
            how="diagonal",
        )
    return hits.unique(maintain_order=True)


def match_panel(
    hits: pl.DataFrame, file: SumstatsFile, genotypes: HitGenotypes, examples: pl.DataFrame, options: LociOptions
) -> pl.DataFrame:
    """Adds `site` and `panel_place`. A file without positions takes the panel's."""
    is_significant = pl.col("log10_p_value") <= at_most(options.clump_p1)
    if hits.filter(is_significant).is_empty():
        return hits
    may_join = (is_significant | (pl.col("log10_p_value") <= at_most(options.clump_p2))).fill_null(False)
    has_places = (hits["place"] > 0).mean() > 0.5  # type: ignore[operator]
    if has_places:
        peaks = hits.filter(is_significant)["place"].to_numpy()[:, None] + np.array([-1000, 1000]) * options.clump_kb
        may_join &= pl.Series(within(hits["place"].to_numpy(), peaks)) | (pl.col("place") == 0)
    sought = hits.filter(may_join | pl.Series(is_landmark(hits["id"]))) if has_places else hits
    by_place, by_id = at_places(sought["place"].to_numpy()), Sieve(sought["id"])
    blocks = genotypes.where(lambda variants: by_place(variants) | by_id.passes(variants["id"]))
    tables = [sites_of(block.variants, options.autosome_num).with_columns(site=sites) for block, sites in blocks]
    panel = (
        pl.concat(tables or [examples.clear().with_columns(site=pl.lit(0, pl.UInt64))])
        .filter(pl.col("place") > 0)
        .sort("place")
    )

    counts, is_found, in_same_build = {}, np.zeros(hits.height, bool), None
    if panel.height:
        index = VariantIndex(hash_names(panel), panel["place"].to_numpy())
        located = index.locate(hits.with_columns(frequency="effect_allele_frequency"))
        alignment = align(located, index, file.name, value="z")
        in_same_build = alignment.in_same_build
        # LD is the same on either strand, so a match stands even where the alleles cannot be aligned.
        is_trusted = (located["flags"].to_numpy() & BY_ID > 0) | (in_same_build is not False)
        variants, counts = located["variant"].to_numpy(), alignment.counts
        is_found = (variants >= 0) & is_trusted
        found = panel[np.maximum(variants, 0)].select(pl.when(pl.Series(is_found)).then(pl.col("site", "place")))
        hits = hits.with_columns(found["site"], panel_place=found["place"])
    considered = hits.select(may_join).to_series().to_numpy()
    can_judge = considered.sum() >= _ENOUGH_TO_JUDGE or not has_places
    if can_judge and is_found[considered].sum() <= _FEW_FOUND * considered.sum():
        cause = explain_few_matches(hits, examples, counts, "the panel")
        raise InputError(
            f"{file.name}: only {is_found[considered].sum():,} of its {considered.sum():,} strongest variants are in "
            f"the panel. {cause}"
        )
    if (absent := hits.filter(is_significant, pl.col("site").is_null())).height and has_places:
        logger.warning(
            "%s: %d of the %d variants with P at most %g are not in the panel, such as %s. "
            "They are grouped by distance.",
            *(file.name, absent.height, hits.filter(is_significant).height, options.clump_p1),
            absent.sort("log10_p_value")["id"][0] or "the strongest",
        )
    own_place = pl.when(pl.col("place") > 0).then("place") if has_places else pl.lit(None)
    usable = pl.col("panel_place") if not has_places or in_same_build else pl.lit(None)
    return hits.with_columns(place=pl.coalesce(own_place, usable, 0).cast(pl.Int64))
