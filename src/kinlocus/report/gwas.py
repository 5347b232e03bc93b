"""The report of a scan. It shows counts and summaries, and nothing about any one person."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.report.digest import ScanDigest as ScanDigest
from kinlocus.report.figures import start_importing as start_importing
from kinlocus.report.page import Block, Facts, Figure, Notes, Section, Table, format_log10, write_page
from kinlocus.report.priors import curve_blocks, prior_blocks
from kinlocus.report.scan_figures import manhattan, quantile_plot

_TOP_COLUMNS = {
    "id": "Variant",
    "chromosome": "Chr",
    "base_pair_location": "Position",
    "effect_allele": "Effect allele",
    "other_allele": "Other allele",
    "effect_allele_frequency": "Frequency",
    "beta": "Beta",
    "standard_error": "SE",
    "log10_p_value": "P",
    "posterior_mean": "Posterior mean",
    "posterior_lower": "Lower 95%",
    "posterior_upper": "Upper 95%",
    "log10_bf": "log10 BF",
    "prior_z": "Prior z",
    "prior_conflict": "Conflict",
}


@dataclass(frozen=True, kw_only=True)
class TraitReport:
    name: str
    digest: ScanDigest
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Headline values by label, such as the type, the number of people and the heritability."""
    people: pl.DataFrame | None = None
    levels: pl.DataFrame | None = None
    null_model: pl.DataFrame | None = None
    skipped_counts: Mapping[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()
    prior_curves: pl.DataFrame | None = None


def write_gwas_report(
    run: RunFolder,
    traits: Sequence[TraitReport],
    *,
    people: pl.DataFrame | None = None,
    notes: Sequence[str] = (),
    prior: Mapping[str, Any] | None = None,
    failures: Mapping[str, str] | None = None,
) -> None:
    """Tables are shown as given. `failures` has the cause for each failed trait. The run's warnings are added."""
    if run.path is None:
        return
    overview: list[Block] = [Notes(list(dict.fromkeys(run.warnings)), warning=True), Notes(notes)]
    if failures:
        overview.append(
            Table(pl.DataFrame({"Trait": list(failures), "Cause": list(failures.values())}), "Failed traits")
        )
    if len(traits) > 1:
        overview.append(Table(pl.DataFrame([{"Trait": t.name, **_scan_facts(t.digest)} for t in traits]), "Traits"))
    if people is not None:
        overview.append(Table(people, "People kept and lost"))
    overview += prior_blocks(prior) if prior else []
    sections = [Section("Study", overview), *(Section(trait.name, _trait_blocks(trait)) for trait in traits)]
    write_page(run, "Genome-wide association scan", sections)


def _scan_facts(digest: ScanDigest) -> dict[str, Any]:
    inflation = digest.inflation
    return {
        "Variants tested": digest.count,
        "Genomic-control lambda": None if inflation is None else f"{inflation:.3f}",
        "Smallest P": format_log10(digest.top["log10_p_value"][0] if digest.count else None),
    }


def _trait_blocks(trait: TraitReport) -> list[Block]:
    digest, stem = trait.digest, safe_file_name(trait.name)
    blocks: list[Block] = [Facts({**trait.facts, **_scan_facts(digest)}), Notes(trait.notes)]
    if digest.chromosomes:
        caption = "Manhattan plot of the variants that have a position. The dashed line is P = 5e-8."
        blocks.append(Figure(f"{stem}.manhattan", manhattan(digest, trait.name), caption))
    if digest.count:
        caption = "QQ plot, with the 95% band for independent tests."
        blocks += [Figure(f"{stem}.qq", quantile_plot(digest, trait.name), caption), _top_variants(digest.top)]
    else:
        blocks.append("No variant was tested.")
    if trait.prior_curves is not None:
        blocks += curve_blocks(trait.name, trait.prior_curves)
    skipped = pl.DataFrame({"Reason": list(trait.skipped_counts), "Variants": list(trait.skipped_counts.values())})
    tables = {
        "People kept and lost": trait.people,
        "Levels": trait.levels,
        "Null model": trait.null_model,
        f"Variants in {stem}.skipped.tsv.gz": skipped,
    }
    return blocks + [Table(frame, caption) for caption, frame in tables.items() if frame is not None and frame.height]


def _top_variants(top: pl.DataFrame) -> Table:
    top = top.with_columns(log10_p_value=pl.Series([format_log10(value) for value in top["log10_p_value"]]))
    shown = top.select(pl.col(name).alias(label) for name, label in _TOP_COLUMNS.items() if name in top.columns)
    return Table(shown, "Top variants")
