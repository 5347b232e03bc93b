"""The reports of `ldsc scores`, `ldsc h2` and `ldsc rg`."""

import math

import numpy as np
import polars as pl

from kinlocus.io.ld_scores import LdScores
from kinlocus.io.places import POSITION_BITS
from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.io.sumstats.munging import EXCLUDED
from kinlocus.options.common import as_names
from kinlocus.options.ldsc import LdscRgOptions, RegressionOptions
from kinlocus.report.blocks import Block, Facts, Figure, Section, Table
from kinlocus.report.charts import Plots
from kinlocus.report.citations import cite
from kinlocus.report.ldsc_figures import score_histogram
from kinlocus.report.numbers import counted, format_log10
from kinlocus.report.page import write_page
from kinlocus.report.tables import matching_table, readable
from kinlocus.report.wording import listed, paragraph, regions_left_out
from kinlocus.scores.ldsc import TWO_STEP_CUTOFF

_MOST_DESCRIBED = 10
_FEW_VARIANTS, _FEW_PEOPLE, _WEAK_Z, _LARGE_RATIO, _MANY_IN_MHC = 200_000, 5_000, 4, 0.2, 500
_MHC_CORE = np.array([28_500_000, 33_000_000]) | 6 << POSITION_BITS  # the usual LD scores keep the region's flanks
_H2_HEADINGS = {
    **{"trait": "Trait", "h2": "h2", "h2_se": "SE of h2", "p_value": "P", "h2_liability": "Liability h2"},
    **{"h2_liability_se": "SE of liability h2", "intercept": "Intercept", "intercept_se": "SE of intercept"},
    **{"ratio": "Ratio", "n": "Mean N", "n_source": "N from"},
}
_RG_HEADINGS = {
    **{"trait_1": "Trait 1", "trait_2": "Trait 2", "rg": "rg", "rg_se": "SE of rg", "p_value": "P"},
    **{"gencov_intercept": "Cross-trait intercept", "gencov_intercept_se": "SE of intercept", "h2_1": "h2 of 1"},
    **{"h2_2": "h2 of 2", "n_variants": "Variants", "status": "Status"},
}


def describe_heritability(h2: pl.DataFrame) -> list[str]:
    rows, lines = h2.filter(status="ok"), []
    if rows.height > _MOST_DESCRIBED:
        heritable = (rows["p_value"] < 0.05).sum()
        lines = [f"{heritable:,} of {rows.height:,} traits are heritable at P < 0.05. The clearest:"]
        rows = rows.sort(pl.col("h2") / pl.col("h2_se"), descending=True).head(_MOST_DESCRIBED)
    for row in rows.iter_rows(named=True):
        liability = f", {_with_error(row, 'h2_liability')} on the liability scale" if row["h2_liability"] else ""
        scale = f" for a share of cases of {share:.3g}" if (share := row["sample_prevalence"]) else ""
        found = f"SNP heritability (h2) is {_with_error(row, 'h2')} on the observed scale{scale}{liability}"
        lines.append(f"{row['trait']}: {found}. The intercept is {_with_error(row, 'intercept')}.")
    return lines


def describe_correlations(rg: pl.DataFrame) -> list[str]:
    rows, lines = rg.filter(pl.col("n_variants").is_not_null()), []
    if rows.height > _MOST_DESCRIBED:
        count = (rows.filter(status="ok")["p_value"] < 0.05 / rows.height).sum()
        lines = [f"{count:,} of {rows.height:,} pairs are correlated after Bonferroni's correction. The clearest:"]
        rows = rows.sort("neg_log10_p", descending=True, nulls_last=True).head(_MOST_DESCRIBED)
    for row in rows.iter_rows(named=True):
        found = f"no reliable rg ({row['status']})"
        if row["status"] == "ok":
            p = format_log10(row["neg_log10_p"] and -row["neg_log10_p"])
            found = f"the genetic correlation (rg) is {_with_error(row, 'rg')}, P = {p}"
        intercept = f"The cross-trait intercept is {_with_error(row, 'gencov_intercept')}."
        lines.append(f"{row['trait_1']} with {row['trait_2']}: {found}. {intercept}")
    return lines


def heritability_cautions(h2: pl.DataFrame, matching: pl.DataFrame, ld: LdScores) -> list[str]:
    h2_value, intercept, error = pl.col("h2"), pl.col("intercept"), pl.col("intercept_se")
    checks = {
        "The estimate is outside 0 to 1 by more than chance allows. Check N and the ancestry of the LD scores": (
            (h2_value < -2 * pl.col("h2_se")) | (h2_value > 1 + 2 * pl.col("h2_se"))
        ),
        f"Over {_LARGE_RATIO:.0%} of the inflation is in the intercept, from confounding or mismatched LD scores": (
            pl.col("ratio") - 2 * pl.col("ratio_se") > _LARGE_RATIO
        ),
        "The intercept is under 1, as after genomic control, which also shrinks h2": intercept + 3 * error < 1,
        f"With under {_FEW_PEOPLE:,} people, LD score regression is very noisy": pl.col("n") < _FEW_PEOPLE,
    }
    return _cautions(h2, pl.col("trait"), checks, matching, ld)


def correlation_cautions(rg: pl.DataFrame, matching: pl.DataFrame, ld: LdScores) -> list[str]:
    checks = {
        f"A heritability is under {_WEAK_Z} standard errors, so rg is unstable": (
            pl.min_horizontal(pl.col(f"h2_{side}") / pl.col(f"h2_{side}_se") for side in "12") < _WEAK_Z
        ),
        "The cross-trait intercept points to shared people or shared confounding, which rg allows for": (
            pl.col("gencov_intercept").abs() > 3 * pl.col("gencov_intercept_se")
        ),
    }
    return _cautions(rg, pl.format("{} with {}", "trait_1", "trait_2"), checks, matching, ld)


def write_h2_report(
    run: RunFolder,
    h2: pl.DataFrame,
    matching: pl.DataFrame,
    plots: Plots,
    cautions: list[str],
    ld: LdScores,
    options: RegressionOptions,
) -> None:
    if run.path is None:
        return
    caption = "Estimates. P is one-sided. The ratio is the share of the inflation that is not polygenic."
    lines = "Means of equal bins of variants, and the fitted line. Its height at 0 is the intercept."
    drawn = [Figure(safe_file_name(name), plots[name], lines) for name in plots if name != "heritability"]
    shown: list[Block] = [
        _table(h2.filter(status="ok"), _H2_HEADINGS, caption),
        Figure("heritability", plots["heritability"], "SNP heritability, with 95% intervals."),
    ]
    liability = f" It was converted to the liability scale {cite('liability')}." * bool(h2["h2_liability"].count())
    write_page(
        run,
        "Heritability",
        [Section("Heritability", shown), Section("Regressions", drawn), _matching(matching)],
        subtitle=counted(h2.height, "trait"),
        found=describe_heritability(h2),
        care=cautions,
        methods=f"SNP heritability was estimated by LD score regression {cite('ldsc')}.{liability} "
        + _settings(ld, options, options.two_step or TWO_STEP_CUTOFF),
    )


def write_rg_report(
    run: RunFolder,
    rg: pl.DataFrame,
    matching: pl.DataFrame,
    plots: Plots,
    cautions: list[str],
    ld: LdScores,
    options: LdscRgOptions,
) -> None:
    if run.path is None:
        return
    rows = rg.sort("neg_log10_p", descending=True, nulls_last=True)
    caption = "Estimates. Heritabilities are on the observed scale, from the variants that the pair shares."
    table = _table(rows, _RG_HEADINGS, caption)
    intercept = 0 if options.no_intercept and options.intercept_gencov is None else options.intercept_gencov
    fixed = "" if intercept is None else f" The cross-trait intercept was fixed at {intercept:g}."
    write_page(
        run,
        "Genetic correlation",
        [
            Section(
                "Correlations",
                [
                    table,
                    *(
                        Figure(name, plots[name], "Genetic correlations. In the map, grey is no estimate.")
                        for name in plots
                    ),
                ],
            ),
            _matching(matching),
        ],
        subtitle=counted(rg.height, "pair"),
        found=describe_correlations(rg),
        care=cautions,
        methods=f"Genetic correlation was estimated by cross-trait LD score regression {cite('genetic_correlation')}."
        f"{fixed} {_settings(ld, options, options.two_step or math.inf)}",
    )


def write_scores_report(run: RunFolder, scores: pl.DataFrame, counts: dict[str, int], window: str) -> None:
    if run.path is None:
        return
    by_chromosome = scores.group_by(pl.col("CHR").alias("Chromosome"), maintain_order=True).agg(
        Variants=pl.len(), Mean=pl.col("L2").mean(), Median=pl.col("L2").median(), Largest=pl.col("L2").max()
    )
    facts = {"People": counts["people"], "Variants": counts["m"], "With MAF above 0.05": counts["m_5_50"]}
    sparse = "The panel has few variants. LD scores miss those that it lacks, and heritability is then too small."
    mean = np.mean(scores["L2"].to_numpy())
    write_page(
        run,
        "LD scores",
        [
            Section(
                "Scores",
                [
                    Facts(facts),
                    Figure("ld_scores", score_histogram(scores), "How many variants have each LD score."),
                    Table(by_chromosome),
                ],
            )
        ],
        found=[f"The mean LD score of {counted(scores.height, 'variant')} is {mean:.2f}."],
        care=[sparse] * (counts["m_5_50"] < _FEW_VARIANTS * by_chromosome.height / 22),
        methods=f"LD scores {cite('ldsc')} were computed for {counts['m']:,} autosomal variants in "
        f"{counts['people']:,} people, as the sum of bias-corrected squared correlations within {window}.",
    )


def _with_error(row: dict[str, float], name: str) -> str:
    error = row[f"{name}_se"]
    return f"{row[name]:.4f} ({'fixed' if error is None else f'SE {error:.4f}'})"


def _cautions(
    table: pl.DataFrame, name: pl.Expr, checks: dict[str, pl.Expr], matching: pl.DataFrame, ld: LdScores
) -> list[str]:
    few = f"Under {_FEW_VARIANTS:,} variants were used, too few for a whole genome"
    lines = []
    for text, applies in (checks | {few: pl.col("n_variants") < _FEW_VARIANTS}).items():
        if names := table.filter(applies).select(name).to_series().to_list():
            lines.append(f"{text}: {listed(names, 5)}.")
    if ld.missing_autosomes:
        lines.append(
            f"The LD scores lack {counted(ld.missing_autosomes, 'autosome')}, and h2 is that of the rest alone."
        )
    if EXCLUDED not in matching["rows"] and np.diff(np.searchsorted(ld.places, _MHC_CORE))[0] > _MANY_IN_MHC:
        lines.append("The LD scores include the MHC, whose long LD can sway the slope. Add --exclude-region mhc.")
    return lines


def _table(rows: pl.DataFrame, headings: dict[str, str], caption: str) -> Table:
    return readable(rows, caption, " ".join(headings), headings=headings, most_rows=2000)


def _matching(matching: pl.DataFrame) -> Section:
    return Section("Each file", [matching_table(matching, "trait")])


def _settings(ld: LdScores, options: RegressionOptions, cutoff: float) -> str:
    size = "two thirds of its 90th percentile" if options.n_min is None else f"{options.n_min:,g}"
    is_pair, fixed = isinstance(options, LdscRgOptions), as_names(options.intercept_h2)
    if options.no_intercept:
        intercepts = "Each trait's intercept was fixed at 1."
    else:
        is_estimated = not fixed or any(value.upper() in ("NA", "NAN") for value in fixed)
        values = f"at {listed(fixed)}" + ", in the order of the traits (NA: estimated)" * (len(fixed) > 1)
        intercepts = paragraph(
            f"The traits' intercepts were fixed {values}." * bool(fixed),
            f"Intercepts were estimated in a first step, on variants with a chi-square under {cutoff:g}."
            * (is_estimated and math.isfinite(cutoff)),
        )
    statistic = "a product of z scores of size" if is_pair else "a chi-square of"
    return paragraph(
        f"There were LD scores for {len(ld):,} variants, and heritability was that of {ld.design.m:,.0f} variants.",
        "Where a file gave the values, variants were left out if their minor allele frequency was at most "
        f"{options.maf_min:g} or their imputation quality under {options.info_min:g}.",
        "So were A/T and C/G SNPs." * is_pair,
        f"Unless a file was already in LDSC's format, so were indels{', A/T and C/G SNPs,' * (not is_pair)} and "
        f"variants with a sample size under {size}.",
        regions_left_out(as_names(options.exclude_region)),
        f"Variants with {statistic} {options.chisq_max:,g} or more were left out." if options.chisq_max else "",
        intercepts,
        f"Standard errors came from a jackknife over {options.n_blocks} blocks.",
    )
