"""The report of `fit`. It shows estimates and counts, and nothing about any one person."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.report import cohort
from kinlocus.report.blocks import Block, Facts, Figure, Section
from kinlocus.report.charts import Chart, Plot, ordered_colours
from kinlocus.report.citations import cite
from kinlocus.report.intervals import interval_chart, normal_intervals
from kinlocus.report.model import (
    Recorded,
    has_random_effects,
    heritability_facts,
    model_cautions,
    model_methods,
    recoding_methods,
    study_blocks,
)
from kinlocus.report.numbers import counted, format_log10
from kinlocus.report.page import write_page
from kinlocus.report.score_figures import traits_by_outcomes
from kinlocus.report.tables import counts_table, readable
from kinlocus.report.wording import listed, paragraph

FDR = 0.05
_MOST_ROWS_DRAWN, _MOST_SCORES_DRAWN, _TRAITS_DRAWN = 30, 20, 20
_SCORE_COLUMNS = "trait score n beta_per_sd standard_error_per_sd z p_value q_value status"
_CAPTIONS = {
    "parameters": "Parameters. Posterior means, SDs and 95% intervals.",
    "level_probabilities": "Probability of each level. It is the cohort's average, were everybody to have that value.",
    "proportional_odds": "Proportional odds. A small P says that a term's odds ratio differs between cut points.",
}
_FIGURES = {
    "effects": "Posterior means with 95% intervals.",
    "levels": _CAPTIONS["level_probabilities"],
    "cohort": cohort.CAPTION,
    "scores": "The strongest tests, with 95% confidence intervals.",
    "scores_by_traits": "z of the strongest scores on each trait. Grey: not tested.",
}


@dataclass(frozen=True, repr=False)
class FitTables:
    """Each table but `people` starts with the column `trait`."""

    parameters: pl.DataFrame
    level_probabilities: pl.DataFrame
    proportional_odds: pl.DataFrame
    associations: pl.DataFrame | None
    """The tests of `scores`, strongest first."""
    traits: dict[str, dict[str, Any]]
    """For each its `type`, `people`, `rows`, `levels` and `heritability`, and under `mcmc` its diagnostics."""
    failures: dict[str, str]
    """The cause for each trait that has no result, or whose chains did not converge."""
    people: pl.DataFrame
    """People kept and lost."""
    _cohorts: Mapping[str, pl.DataFrame] = field(default_factory=dict, kw_only=True)


def trait_plots(tables: FitTables, name: str) -> dict[str, Callable[[], Plot]]:
    makers: dict[str, Callable[[], Plot]] = {}
    effects = tables.parameters.filter(trait=name).drop_nulls("z").head(_MOST_ROWS_DRAWN)
    if effects.height:
        quantity = "Log odds ratio per unit" if tables.traits[name]["levels"] else "Effect per unit"
        makers["effects"] = partial(
            interval_chart, effects["parameter"], effects["mean", "lower", "upper"], quantity, name
        )
    if (probabilities := tables.level_probabilities.filter(trait=name)).height:
        makers["levels"] = partial(_stacked_levels, probabilities, name)
    if name in tables._cohorts:
        makers["cohort"] = partial(cohort.cohort_chart, tables._cohorts[name], name)
    return makers


def score_plots(associations: pl.DataFrame | None) -> dict[str, Callable[[], Plot]]:
    if associations is None or not associations["z"].count():
        return {}
    makers: dict[str, Callable[[], Plot]] = {"scores": partial(_score_intervals, associations)}
    if associations["trait"].n_unique() > 1:
        grid = associations.with_columns(trait="score", outcome="trait", evidence=pl.lit(None, pl.String))
        makers["scores_by_traits"] = partial(traits_by_outcomes, grid)
    return makers


def write_fit_report(run: RunFolder, tables: FitTables, kinship: Recorded | None) -> None:
    if run.path is None:
        return
    tables = _for_page(tables)
    tests = tables.associations
    sections = [] if tests is None else [Section("Scores", _score_blocks(tests))]
    for at, name in enumerate(tables.traits):
        sections.append(
            Section(name, _trait_blocks(tables, name, kinship, with_figures=tests is None and at < _TRAITS_DRAWN))
        )
    sections.append(Section("Study", study_blocks(kinship, tables.people)))
    care = model_cautions(tables.traits, tables.people, tables.failures)
    for name, summary in tables._cohorts.items():
        care += cohort.private_covariate_note(name, summary, "parameters.tsv")
    found = [_finding(tables, name) for name in tables.traits] if tests is None else _score_findings(tests)
    if tests is not None and (untested := tests["z"].null_count()):
        care.append(f"{counted(untested, 'test')} of scores could not be made. The column Status says why.")
    write_page(run, "Mixed model", sections, found=found, care=care, methods=_methods(tables, kinship, run.settings))


def _for_page(tables: FitTables) -> FitTables:
    """Without the effects of the covariates that only a few people have."""
    parameters, probabilities = tables.parameters, tables.level_probabilities
    for name, summary in tables._cohorts.items():
        if private := cohort.private_covariates(summary):
            is_own, category = pl.col("trait") == name, pl.format("{}={}", "by", "value")
            parameters = parameters.remove(is_own, pl.col("parameter").is_in(private))
            probabilities = probabilities.remove(is_own, pl.col("by").is_in(private) | category.is_in(private))
    return replace(tables, parameters=parameters, level_probabilities=probabilities)


def _finding(tables: FitTables, name: str) -> str:
    effects = tables.parameters.filter(trait=name).drop_nulls("z").sort(pl.col("z").abs(), descending=True)
    clear = effects.filter(pl.col("lower") * pl.col("upper") > 0)
    facts = tables.traits[name]
    estimate = "{mean:.3g} per unit, 95% interval {lower:.3g} to {upper:.3g}"
    if facts["levels"]:
        estimate = "odds ratio {odds_ratio:.3g} per unit, 95% interval {odds_ratio_lower:.3g} to {odds_ratio_upper:.3g}"
    if terms := listed(f"{row['parameter']} ({estimate.format(**row)})" for row in clear.rows(named=True)):
        said = f"{name} is associated with {terms}."
    elif facts["covariates"]:
        said = f"{name}: no term shown has a 95% interval that leaves out zero."
    else:
        said = f"{name}: the model has no covariates."
    return f"{said} Heritability is {facts['heritability']}."


def _score_findings(tests: pl.DataFrame) -> list[str]:
    tested = tests.drop_nulls("z")
    passing = tested.filter(pl.col("q_value") <= FDR)
    found = [f"Of {counted(tested.height, 'test')} of scores, {passing.height:,} passed a false discovery rate of 5%."]
    for best in passing.unique("trait", keep="first", maintain_order=True).rows(named=True):
        found.append(
            f"{best['trait']}: the strongest is {best['score']}, with an effect of {best['beta_per_sd']:.3g} per SD "
            f"and P = {format_log10(-best['neg_log10_p'])}."
        )
    return found


def _methods(tables: FitTables, kinship: Recorded | None, settings: Recorded) -> str:
    traits = tables.traits.values()
    is_sampled, has_levels = any("mcmc" in facts for facts in traits), {bool(facts["levels"]) for facts in traits}
    by_levels = {
        True: f"expectation propagation {cite('expectation_propagation')}",
        False: "numerical integration over the variances",
    }
    if is_sampled:
        fitting = f"Hamiltonian Monte Carlo {cite('hmc')}, checked by the rank-normalised split R-hat {cite('r_hat')}"
    elif len(has_levels) > 1:
        fitting = f"{by_levels[True]} for binary and ordinal traits, and by {by_levels[False]} for quantitative ones"
    else:
        fitting = by_levels[True in has_levels]
    priors = ["normal priors on the coefficients"] * any(facts["covariates"] for facts in traits)
    priors += ["inverse gamma (2, 1) priors on the SDs"] * any(
        has_random_effects(facts, kinship) or not facts["levels"] for facts in traits
    )
    under = f", under {listed(priors)}," * bool(priors)
    text = paragraph(
        model_methods(tables.traits, kinship),
        recoding_methods(settings),
        f"Posterior means and central 95% intervals{under} were found by {fitting}.",
    )
    if tables.associations is None:
        return text
    count = tables.associations.drop_nulls("z")["score"].n_unique()
    approximate = f", as fitted by {by_levels[True]}" * (is_sampled and True in has_levels)
    return (
        f"{text} We tested {counted(count, 'score')}, each against the model without it{approximate}, and controlled "
        f"the false discovery rate at 5% over all scores and traits {cite('fdr')}."
    )


def _trait_blocks(tables: FitTables, name: str, kinship: Recorded | None, *, with_figures: bool) -> list[Block]:
    facts = tables.traits[name]
    shown = {"Type": facts["type"], "People": facts["people"]}
    if facts["rows"] > facts["people"]:
        shown["Visits"] = facts["rows"]
    shown["Heritability"] = heritability_facts(facts["heritability"])[0]
    if mcmc := facts.get("mcmc"):
        shown["Largest R-hat"] = f"{mcmc['r_hat']:.3f}"
        shown |= {"Smallest ESS": round(mcmc["ess"]), "Divergences": mcmc["divergences"]}
    blocks: list[Block] = [Facts(shown)]
    for plot, make in trait_plots(tables, name).items() if with_figures else ():
        blocks.append(Figure(f"{safe_file_name(name)}.{plot}", make(), _FIGURES[plot]))
    for table, caption in _CAPTIONS.items():
        if (own := getattr(tables, table).filter(trait=name).drop("trait")).height:
            is_conditional = table == "parameters" and has_random_effects(facts, kinship)
            blocks.append(readable(own, paragraph(caption, "Effects are given the random effects." * is_conditional)))
    if facts["levels"]:
        blocks.append(counts_table(facts["levels"], "Levels", "level", "visits" if "Visits" in shown else "people"))
    return blocks


def _score_blocks(tests: pl.DataFrame) -> list[Block]:
    figures = [Figure(name, make(), _FIGURES[name]) for name, make in score_plots(tests).items()]
    return [*figures, readable(tests, "Strongest first. The q values are over all scores and traits.", _SCORE_COLUMNS)]


def _score_intervals(tests: pl.DataFrame) -> Chart:
    best = tests.drop_nulls("z").head(_MOST_SCORES_DRAWN)
    labels = best["score"] + " on " + best["trait"] if tests["trait"].n_unique() > 1 else best["score"]
    estimates = normal_intervals(best["beta_per_sd"], best["standard_error_per_sd"])
    return interval_chart(labels, estimates, "Effect per SD of the score")


def _stacked_levels(probabilities: pl.DataFrame, title: str) -> Chart:
    levels = probabilities["level"].unique(maintain_order=True).to_list()
    shown = probabilities.head(_MOST_ROWS_DRAWN * len(levels))
    shares = shown["probability"].to_numpy().reshape(-1, len(levels))
    labels = (shown["by"] + " = " + shown["value"]).gather_every(len(levels)).to_list()
    chart, rows = Chart(380, 10 + 22 * len(labels), title=title, x="Probability"), pl.int_range(len(labels), eager=True)
    for level, colour, share, end in zip(
        levels, ordered_colours(len(levels)), shares.T, shares.cumsum(1).T, strict=True
    ):
        names = (f"{label}\n{level}: {value:.1%}" for label, value in zip(labels, share, strict=True))
        chart.boxes(end - share, rows - 0.38, end, rows + 0.38, colour, label=level, names=names)
    chart.x.limits = (0, 1)
    chart.rows(labels)
    return chart
