"""Loci in words: what was found, what needs care, and the methods."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from kinlocus.options.loci import LocusOptions
from kinlocus.report.citations import cite
from kinlocus.report.digest import GENOME_WIDE
from kinlocus.report.loci_figures import variant_name
from kinlocus.report.numbers import counted, format_log10, format_value
from kinlocus.report.privacy import is_private, private_note, without_private
from kinlocus.report.wording import file_name, listed, paragraph

if TYPE_CHECKING:
    from kinlocus.report.loci import TraitLoci

_MOST_NAMED, _FEW_CARRIERS, _SHARE_KEPT = 3, 30, 2 / 3


def threshold(options: LocusOptions) -> str:
    return f"P at most {format_value(options.clump_p1)}"


def finding(trait: TraitLoci, options: LocusOptions) -> str:
    if trait.leads.is_empty():
        return f"{trait.name}: no variant has {threshold(options)}, so there are no loci."
    best, strong = trait.leads.row(0, named=True), (trait.leads["log10_p_value"] <= -GENOME_WIDE).sum()
    kind = "independent " * (not trait.leads["r2"].has_nulls())
    share = f", {strong:,} of them genome-wide significant" * (options.clump_p1 > 5e-8)
    gene = f", {'near' if best['gene_distance'] else 'in'} {best['gene']}" if best.get("gene") else ""
    lead = f"The strongest is led by {variant_name(best)}{gene} (P = {format_log10(best['log10_p_value'])})."
    return paragraph(
        f"{trait.name}: {counted(trait.leads.height, kind + 'locus', kind + 'loci')} with {threshold(options)}{share}.",
        lead * (not is_private(trait.leads)[0]),
    )


def cautions(trait: TraitLoci) -> list[str]:
    tests = {
        "log10_p_value_without_family": (
            pl.col("log10_p_value_without_family") > _SHARE_KEPT * pl.col("log10_p_value"),
            "one family gives over a third of the evidence (in log P)",
        ),
        "carriers": (pl.col("carriers") < _FEW_CARRIERS, f"fewer than {_FEW_CARRIERS} people carry the minor allele"),
    }
    leads, found = without_private(trait.leads), []
    for column, (flag, text) in tests.items():
        if column in leads.columns and (some := leads.filter(flag)).height:
            names = map(variant_name, some.select("id", "place").iter_rows(named=True))
            found.append(f"{trait.name}: {text} at {listed(names, _MOST_NAMED)}.")
    return found + private_note(trait.name, trait.leads, "lead variant", "loci.tsv")


def methods(traits: Sequence[TraitLoci], options: LocusOptions) -> str:
    if not any(trait.leads.height for trait in traits):
        return f"No variant had {threshold(options)}, so no loci were defined."
    reach = f"within {options.clump_kb:,g} kb"
    if any(trait.leads["r2"].count() for trait in traits):
        grouping = (
            f"Loci were defined by clumping {cite('plink')}: in order of significance, each variant with "
            f"{threshold(options)} took the remaining variants {reach} that had r2 of at least {options.clump_r2:g} "
            f"with it and P at most {format_value(options.clump_p2)}."
        )
        lacking = any(trait.leads["r2"].has_nulls() for trait in traits)
        grouping = paragraph(grouping, "Variants that the panel lacked were grouped by distance." * lacking)
    else:
        grouping = (
            f"Loci were defined by distance, without LD: in order of significance, each variant with "
            f"{threshold(options)} took the remaining such variants {reach}."
        )
    retested = sum(trait.leads.get_column("carrier_families", default=pl.Series()).count() for trait in traits)
    return paragraph(
        grouping,
        f"Variants were annotated with the nearest gene in {file_name(options.genes)} and their place relative to it."
        * any(trait.genes for trait in traits),
        f"Known associations came from the GWAS Catalog {cite('gwas_catalog')}."
        * any(trait.known is not None for trait in traits),
        f"For {counted(retested, 'lead variant')}, the test was repeated with the genotypes of each carrier family "
        f"withheld in turn (up to {options.leave_out_families} families), under the whole cohort's null model."
        * bool(retested),
    )
