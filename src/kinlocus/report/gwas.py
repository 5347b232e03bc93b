"""The report of a scan. It shows counts and summaries, and nothing about any one person."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.options.gwas import GwasOptions
from kinlocus.report import cohort, gwas_text
from kinlocus.report.blocks import Block, Facts, Figure, Section, Table
from kinlocus.report.charts import Chart, Plots
from kinlocus.report.digest import ScanDigest
from kinlocus.report.intervals import interval_chart
from kinlocus.report.model import Recorded, has_random_effects, heritability_facts, model_cautions, study_blocks
from kinlocus.report.numbers import format_log10
from kinlocus.report.page import write_page
from kinlocus.report.priors import curve_blocks, prior_blocks, prior_chart
from kinlocus.report.privacy import without_private
from kinlocus.report.scan_figures import CAPTIONS, scan_plots
from kinlocus.report.tables import counts_table, readable
from kinlocus.report.wording import paragraph

if TYPE_CHECKING:
    from kinlocus.report.loci import LociReport

_TRAITS_IN_DETAIL, _NAMED_IN_PAGE, _FEWEST_NAMED, _POSTERIORS_DRAWN = 6, 8000, 50, 10
_CAPTIONS = {
    **CAPTIONS,
    "posteriors": "Posterior means and 95% intervals of the strongest variants, for the allele in brackets. Variants "
    "that were picked for their P tend to overstate their effects.",
    "cohort": cohort.CAPTION,
}
_TOP_COLUMNS = (
    "id chromosome base_pair_location effect_allele other_allele effect_allele_frequency beta standard_error p_value "
    "posterior_mean posterior_lower posterior_upper log10_bf prior_z prior_conflict"
)
_TWO_SCALES = "Beta is averaged over the cohort. The posterior is given the random effects, which tends to enlarge it."


@dataclass(frozen=True, kw_only=True)
class TraitReport:
    name: str
    digest: ScanDigest
    model: Recorded = field(default_factory=dict)
    """The trait's entry in run.json."""
    cohort: pl.DataFrame | None = None
    """From `summarise_cohort`."""
    people: pl.DataFrame | None = None
    levels: pl.DataFrame | None = None
    null_model: pl.DataFrame | None = None
    skipped_counts: Mapping[str, int] = field(default_factory=dict)
    prior_curves: pl.DataFrame | None = None


def trait_plots(trait: TraitReport, most_named: int = 2000) -> Plots:
    digest, makers = trait.digest, scan_plots(trait.digest, trait.name, most_named)
    if "posterior_mean" in digest.top.columns and (top := without_private(digest.top)).height:
        makers["posteriors"] = partial(_posteriors, top, trait.name)
    if trait.cohort is not None:
        makers["cohort"] = partial(cohort.cohort_chart, trait.cohort, trait.name)
    for curve in () if trait.prior_curves is None else trait.prior_curves.partition_by("id", maintain_order=True):
        makers[f"prior_curve_{curve['id'][0]}"] = partial(prior_chart, trait.name, curve)
    return Plots(makers)


def write_gwas_report(
    run: RunFolder,
    traits: Sequence[TraitReport],
    *,
    options: GwasOptions | None = None,
    people: pl.DataFrame | None = None,
    kinship: Recorded | None = None,
    prior: Recorded | None = None,
    failures: Mapping[str, str] | None = None,
    loci: LociReport | None = None,
) -> None:
    """`kinship` and `prior` are as in run.json. `failures` has the cause for each failed trait."""
    if run.path is None:
        return
    if len(traits) > _TRAITS_IN_DETAIL:
        traits = sorted(traits, key=lambda trait: trait.digest.top["log10_p_value"][0] if trait.digest.count else 1)
    models = {trait.name: trait.model for trait in traits if trait.model}
    study = study_blocks(kinship, people, with_loco=True) + (prior_blocks(prior) if prior else [])
    most_named = max(_NAMED_IN_PAGE // max(len(traits), 4), _FEWEST_NAMED)
    sections = [
        Section(trait.name, _trait_blocks(trait, kinship, loci, most_named, in_detail=at < _TRAITS_IN_DETAIL))
        for at, trait in enumerate(traits)
    ]
    care = model_cautions(models, people, failures or {})
    if models and kinship is None:
        care.append("The model has no kinship. If people are related, or differ in ancestry, P values are too small.")
    for trait in traits:
        care += gwas_text.cautions(trait.name, trait.digest, trait.model)
        care += cohort.private_covariate_note(trait.name, trait.cohort, "the table of the null model")
    found = [gwas_text.finding(trait.name, trait.digest) for trait in traits]
    digests = {trait.name: trait.digest for trait in traits}
    methods = gwas_text.methods(models, kinship, prior, options, digests) if options and models else ""
    if loci:
        found, care, methods = [*found, *loci.found], [*care, *loci.care], paragraph(methods, loci.methods)
        order = {trait.name: at for at, trait in enumerate(traits)}
        found.sort(key=lambda sentence: order.get(sentence.partition(": ")[0], len(order)))
    # A page that is full drops its last sections, so with many traits the study comes before them.
    sections.insert(0 if len(traits) > _TRAITS_IN_DETAIL else len(sections), Section("Study", study))
    if len(traits) > 1:
        sections.insert(0, Section("Traits", [_overview(traits)]))
    write_page(run, "Genome-wide association scan", sections, found=found, care=care, methods=methods)


def _overview(traits: Sequence[TraitReport]) -> Table:
    rows = pl.DataFrame([{"Trait": trait.name, **_facts(trait)} for trait in traits], infer_schema_length=None)
    caption = f"In order of their smallest P. Only the first {_TRAITS_IN_DETAIL} have every figure."
    return Table(rows.head(2000), caption * (len(traits) > _TRAITS_IN_DETAIL), rows.height)


def _facts(trait: TraitReport) -> dict[str, Any]:
    digest, model, facts = trait.digest, trait.model, {}
    if model:
        facts = {"Type": model["type"], "People": model["people"]}
        facts["Heritability"] = heritability_facts(model["heritability"])[0]
        labels = {"with_prior": "Variants with a prior", "prior_conflicts": "In conflict with it"}
        facts |= {label: model[key] for key, label in labels.items() if key in model}
    return facts | {
        "Variants tested": digest.count,
        "With P < 5e-8": digest.significant,
        "Smallest P": format_log10(digest.top["log10_p_value"][0] if digest.count else None),
        **gwas_text.lambda_facts(digest),
    }


def _trait_blocks(
    trait: TraitReport, kinship: Recorded | None, loci: LociReport | None, most_named: int, *, in_detail: bool
) -> list[Block]:
    stem, plots = safe_file_name(trait.name), trait_plots(trait, most_named)

    def figures(*names: str) -> list[Block]:
        return [Figure(f"{stem}.{name}", plots[name], _CAPTIONS[name]) for name in names if name in plots]

    notes = heritability_facts(trait.model["heritability"])[1] if trait.model else ()
    blocks: list[Block] = [Facts(_facts(trait)), *notes, *figures("manhattan", "qq")]
    blocks += loci.blocks.get(trait.name, ()) if loci else ()
    if (top := without_private(trait.digest.top)).height:
        has_two_scales = bool(trait.model and trait.model["levels"] and has_random_effects(trait.model, kinship))
        top = top.with_columns(pl.col("^prior_conflict$").cast(pl.Boolean))
        blocks.append(readable(top, paragraph("Top variants.", _TWO_SCALES * has_two_scales), _TOP_COLUMNS))
    blocks += figures("posteriors", "cohort") if in_detail else []
    if trait.prior_curves is not None:
        blocks += curve_blocks(trait.name, trait.prior_curves)
    is_shown = ~pl.col("parameter").is_in(cohort.private_covariates(trait.cohort))
    tables = {
        "Levels": trait.levels,
        "The null model": None if trait.null_model is None else trait.null_model.filter(is_shown),
        "People lost for this trait": None if trait.people is None else trait.people.filter(pl.col("lost") > 0),
    }
    blocks += [readable(frame, title) for title, frame in tables.items() if frame is not None and frame.height]
    if trait.skipped_counts:
        blocks.append(counts_table(trait.skipped_counts, "Skipped variants", "reason", "variants"))
    return blocks


def _posteriors(top: pl.DataFrame, title: str) -> Chart:
    top = top.head(_POSTERIORS_DRAWN)
    place = pl.concat_str("chromosome", "base_pair_location", separator=":", ignore_nulls=True)
    labels = top.select(pl.format("{} ({})", pl.coalesce("id", place), pl.col("effect_allele").fill_null("?")))
    estimates = top.select("posterior_mean", "posterior_lower", "posterior_upper")
    return interval_chart(labels.to_series(), estimates, "Effect of one allele", title)
