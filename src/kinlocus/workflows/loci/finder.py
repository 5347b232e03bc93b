"""From each trait's hits to its loci: LD, annotation, carriers and families left out."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from kinlocus.io.genotypes.source import Block
from kinlocus.io.regions import within
from kinlocus.kernels.packed import PeopleSubset
from kinlocus.options.limits import CLUMP_LIMITS, check_limits
from kinlocus.options.loci import LocusOptions
from kinlocus.report.loci import TraitLoci
from kinlocus.report.loci_figures import SMALLEST_REACH
from kinlocus.workflows.loci.annotation import Annotation, known_traits
from kinlocus.workflows.loci.carrier_tables import CarrierTables
from kinlocus.workflows.loci.genotypes import HitGenotypes
from kinlocus.workflows.loci.hits import at_most, placed
from kinlocus.workflows.loci.linkage import Linker

if TYPE_CHECKING:
    from kinlocus.workflows.loci.carriers import Carriers

logger = logging.getLogger(__name__)

_LIMITS = {
    **CLUMP_LIMITS,
    "clump_p2": (1e-300, 1),
    "regional_plots": (0, 60),
    "leave_out_loci": (0, 100_000),
    "leave_out_families": (1, 1000),
}


@dataclass(frozen=True)
class Candidate:
    """A trait whose loci are to be found."""

    name: str
    hits: pl.DataFrame
    people: PeopleSubset | None
    """Those in whom LD is measured."""
    carriers: Carriers | None = None
    leave_out: int = 0
    """How many of its loci to test without each carrier family: those of the rarest alleles."""


def check_locus_options(options: LocusOptions) -> None:
    check_limits(options, _LIMITS)


def find_loci(
    candidates: Sequence[Candidate],
    genotypes: HitGenotypes | None,
    annotation: Annotation | None,
    options: LocusOptions,
    threads: int,
) -> list[TraitLoci]:
    """One pass over the genotypes gives every trait's LD, and a second its leads' carriers."""
    tables = [placed(one.hits, one.name, options) for one in candidates]
    linkers = [Linker(hits, one.people, options) for hits, one in zip(tables, candidates, strict=True)]
    for block, sites in _blocks(genotypes, [linker.places for linker in linkers]):
        for linker in linkers:
            linker.add(block, sites)
    found = [
        _group(one.name, hits, linker, annotation, options)
        for one, hits, linker in zip(candidates, tables, linkers, strict=True)
    ]
    counted = [
        CarrierTables(one.carriers, one.leave_out, loci, options)
        for one, loci in zip(candidates, found, strict=True)
        if one.carriers and loci.leads.height
    ]
    for block, sites in _blocks(genotypes, [counter.places for counter in counted]):
        for counter in counted:
            counter.add(block, sites, threads)
    for counter in counted:
        counter.finish()
    return found


def _blocks(genotypes: HitGenotypes | None, places: list[np.ndarray]) -> Iterator[tuple[Block, np.ndarray]]:
    return genotypes.at(np.concatenate(places)) if genotypes and any(map(len, places)) else iter(())


def _group(
    name: str, hits: pl.DataFrame, linker: Linker, annotation: Annotation | None, options: LocusOptions
) -> TraitLoci:
    hits = hits.hstack(linker.finish()).with_row_index("row")
    if linker.fewest_people:
        logger.info("%s: where hits are densest, LD is measured in about %d people.", name, linker.fewest_people)
    is_lead, is_significant = pl.col("lead") == pl.col("row"), pl.col("log10_p_value") <= at_most(options.clump_p1)
    numbers = hits.filter(is_lead).sort("log10_p_value", "row").select("lead", locus=pl.int_range(1, pl.len() + 1))
    hits = hits.join(numbers, on="lead", how="left", maintain_order="left").with_columns(is_significant=is_significant)
    members = hits.drop_nulls("locus").sort("locus", ~is_lead, "log10_p_value", "row")
    if annotation and members.height:
        members = members.hstack(annotation.describe(members["place"].to_numpy()))
    extents = members.group_by("locus").agg(
        first=pl.col("place").min(), last=pl.col("place").max(), n_variants=pl.len(), n_significant=is_significant.sum()
    )
    leads = members.filter(is_lead).join(extents, on="locus", maintain_order="left")
    plotted = np.c_[leads["first"].to_numpy() - SMALLEST_REACH, leads["last"].to_numpy() + SMALLEST_REACH]
    background = hits.select("place", "log10_p_value", "locus").filter(within(hits["place"].to_numpy(), plotted))
    found = TraitLoci(name, leads, members, background)
    if annotation and annotation.genes and leads.height:
        found.leads, found.genes = leads.with_columns(annotation.genes_within(leads)), annotation.genes_over(plotted)
    if annotation and annotation.catalog and leads.height:
        found.known = annotation.known(leads, members)
        found.leads = found.leads.join(known_traits(found.known), on="locus", how="left", maintain_order="left")
        found.leads = found.leads.with_columns(pl.col("n_known_traits").fill_null(0))
    return found
