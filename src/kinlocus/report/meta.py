"""The report of `meta`."""

import math
from collections import Counter

import numpy as np
import polars as pl

from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.io.sumstats.harmonise import describe_counts
from kinlocus.options.meta import MetaOptions
from kinlocus.report import gwas_text
from kinlocus.report.blocks import Block, Figure, Section
from kinlocus.report.charts import Plots
from kinlocus.report.citations import cite
from kinlocus.report.digest import GENOME_WIDE, FrameDigest, ScanDigest
from kinlocus.report.numbers import counted
from kinlocus.report.page import write_page
from kinlocus.report.privacy import private_note, without_private
from kinlocus.report.scan_figures import CAPTIONS, scan_plots
from kinlocus.report.tables import matching_table, readable
from kinlocus.report.wording import listed, paragraph

_NOMINAL = math.log10(0.05)
_INFLATED, _HETEROGENEOUS_SHARE, _GENOME_SIZED = gwas_text.LAMBDA_LIMITS[1], 0.08, gwas_text.FEWEST_FOR_LAMBDA
_METHODS = {
    "inverse-variance": "fixed-effect meta-analysis with inverse-variance weights",
    "sample-size": "z scores weighted by the root of the sample size",
    "random-effects": "random-effects meta-analysis",
}
_TOP_COLUMNS = "id chromosome base_pair_location effect_allele beta standard_error z p_value direction i_squared"
_STUDY_HEADINGS = {"n": "Median N", "case_share": "Share of cases"}

Part = tuple[FrameDigest, Counter[str]]


class MetaDigest:
    """Workers call `of` on the frames that go to the writer, and one thread calls `merge`."""

    def __init__(self) -> None:
        self.scan, self.counts = ScanDigest(), Counter[str]()

    @staticmethod
    def of(frame: pl.DataFrame) -> Part:
        kept = frame["reason"].is_null().to_numpy()
        significant = kept & (frame["log10_p_value"].to_numpy() < -GENOME_WIDE)
        heterogeneity = frame["log10_p_heterogeneity"].to_numpy()
        shared, differing = kept & ~np.isnan(heterogeneity), kept & (heterogeneity < _NOMINAL)
        flags = {"significant": significant, "shared": shared, "differing": differing}
        flags |= {"significant and differing": significant & differing, "significant alone": significant & ~shared}
        return ScanDigest.of(frame), Counter({name: int(np.count_nonzero(rows)) for name, rows in flags.items()})

    def merge(self, part: Part) -> None:
        self.scan.merge(part[0])
        self.counts.update(part[1])

    def plots(self, title: str) -> Plots:
        return Plots(scan_plots(self.scan, title))


def describe_meta(digest: MetaDigest, studies: int, skipped: dict[str, int], options: MetaOptions) -> list[str]:
    counts, scan = digest.counts, digest.scan
    pooled = f"Pooled {counted(scan.count, 'variant')} of {studies} studies by {_METHODS[options.method]}"
    lines = [f"{pooled}; {counts['shared']:,} are in two or more."]
    if scan.count:
        significant = f"Variants with P < 5e-8: {counts['significant']:,}."
        lines.append(paragraph(significant, gwas_text.strongest(scan), gwas_text.lambda_in_words(scan)))
    return lines + [f"In the file of skipped variants: {describe_counts(skipped)}."] * bool(skipped)


def write_meta_report(
    run: RunFolder,
    findings: list[str],
    digest: MetaDigest,
    studies: pl.DataFrame,
    matching: pl.DataFrame,
    options: MetaOptions,
) -> None:
    if run.path is None:
        return
    plots, stem = digest.plots(options.name), safe_file_name(options.name)
    results: list[Block] = [Figure(f"{stem}.{name}", plots[name], CAPTIONS[name]) for name in plots]
    if (top := without_private(digest.scan.top)).height:
        caption = "Top variants. In Direction, ? is a study without the variant."
        results.append(readable(top, caption, f"{_TOP_COLUMNS} p_heterogeneity"))
    described = readable(studies, "In the order of the signs in Direction", headings=_STUDY_HEADINGS, most_rows=1000)
    sections = [Section("Results", results), Section("Studies", [described, matching_table(matching, "study")])]
    care = _cautions(digest.counts, studies, options)
    care += private_note(options.name, digest.scan.top, "top variant", "the table of results")
    methods = _methods(studies, options)
    write_page(run, "Meta-analysis", sections, subtitle=options.name, found=findings, care=care, methods=methods)


def _cautions(counts: Counter[str], studies: pl.DataFrame, options: MetaOptions) -> list[str]:
    lines = []
    if counts["shared"] >= _GENOME_SIZED and (share := counts["differing"] / counts["shared"]) > _HETEROGENEOUS_SHARE:
        lines.append(f"The studies differ at P < 0.05 for {share:.0%} of variants, where chance gives 5%.")
    if count := counts["significant and differing"]:
        lines.append(f"The studies differ at P < 0.05 for {count:,} of the variants with P < 5e-8.")
    if count := counts["significant alone"]:
        lines.append(f"Only one study has {count:,} of the variants with P < 5e-8.")
    inflated = studies.filter(pl.col("lambda_gc") > _INFLATED, pl.col("n_variants") >= _GENOME_SIZED)["study"]
    if len(inflated) and not options.genomic_control:
        lines.append(
            f"Lambda is over {_INFLATED} in {listed(inflated)}. kinlocus ldsc h2 tells confounding from polygenicity."
        )
    if options.method == "random-effects" and studies.height < 5:
        lines.append("With so few studies the variance between them is poorly known, and intervals can be too narrow.")
    return lines


def _methods(studies: pl.DataFrame, options: MetaOptions) -> str:
    method = f"{_METHODS[options.method]} {cite('metal')}"
    if options.method == "random-effects":
        estimator = "restricted maximum likelihood" if options.tau2 == "reml" else f"moments {cite('random_effects')}"
        method = f"{_METHODS[options.method]}, with the variance between studies estimated by {estimator}"
    sentences = [f"We aligned {studies.height} studies, taken to share no people, and pooled them by {method}."]
    if options.maf_min is not None:
        sentences.append(f"Rows with a stated minor allele frequency of at most {options.maf_min:g} were left out.")
    if options.info_min is not None:
        sentences.append(f"Rows with a stated imputation quality under {options.info_min:g} were left out.")
    if options.genomic_control:
        corrected = counted(int((studies["lambda_gc"] > 1).sum()), "study", "studies")
        sentences.append(
            f"Genomic control {cite('genomic_control')} was applied where lambda was above 1, in {corrected}."
        )
    if options.min_studies > 1:
        sentences.append(f"Variants in fewer than {options.min_studies} studies were left out.")
    return " ".join([*sentences, f"Heterogeneity was measured by Cochran's Q and I² {cite('i_squared')}."])
