"""`kinlocus fit`."""

import logging
from typing import Any, NamedTuple

import polars as pl

from kinlocus.errors import FitError, InputError
from kinlocus.io.genotypes import GenotypeSource, open_genotypes
from kinlocus.io.p_values import with_exact_p
from kinlocus.io.phenotypes import phenotyped_people
from kinlocus.io.run_folder import RunFolder, open_run
from kinlocus.io.table_layout import column_key
from kinlocus.io.table_source import is_path
from kinlocus.mixed.null_summary import draw_parameters, summarise_null
from kinlocus.options.common import as_names
from kinlocus.options.fit import FitOptions
from kinlocus.options.genotypes import GENOTYPE_SOURCES
from kinlocus.parallel import thread_count
from kinlocus.progress import track
from kinlocus.report.cohort import summarise_cohort
from kinlocus.report.fit import write_fit_report
from kinlocus.workflows.api.command import command
from kinlocus.workflows.fit.levels import level_probabilities, proportional_odds
from kinlocus.workflows.fit.result import FitResult
from kinlocus.workflows.fit.scores import Scores, associate, read_scores, score_table, with_fdr
from kinlocus.workflows.model.cohort import Cohort
from kinlocus.workflows.model.parameters import heritability_text, parameter_table, warn_of_components
from kinlocus.workflows.model.relatedness import Relatedness, kinship_inputs
from kinlocus.workflows.model.study import (
    Failures,
    algebra_threads,
    fit_trait,
    load_study,
    require_survivor,
    variance_components,
)
from kinlocus.workflows.model.trait_data import TraitData

logger = logging.getLogger(__name__)

_PAIRS_OF_DRAWS = 500
_GENOTYPE_OPTIONS = (*GENOTYPE_SOURCES, "sample", "update_sex")


class _Fitted(NamedTuple):
    tables: dict[str, pl.DataFrame]
    associations: pl.DataFrame | None
    facts: dict[str, Any]
    cohort: pl.DataFrame


@command(FitOptions)
def fit(options: FitOptions) -> FitResult:
    """Fit the mixed model without a scan: covariates, interactions, cut points, variance components and scores.

    Genotypes are needed only to build kinship or to name variants. A trait that fails is listed in the result's
    `failures` and the others go on; if every trait fails, the error is raised.
    """
    if options.score_name and options.scores is None:
        raise InputError("--score-name chooses columns of --scores, which is not given. Add it.")
    threads, table = thread_count(options.threads), score_table(options.scores)
    source: GenotypeSource | None = None
    if any(getattr(options, name) is not None for name in _GENOTYPE_OPTIONS):
        source = open_genotypes(options, build=options.build)
    inputs = [*(source.paths if source else []), *kinship_inputs(options), *([table] if is_path(table) else [])]
    with open_run("fit", options, inputs) as run:
        people = source.people if source else phenotyped_people(options)
        scores = None if table is None else read_scores(table, as_names(options.score_name), people, options.id_column)
        cohort, relatedness = load_study(options, source or people, threads)
        if scores:
            cohort = cohort.restricted(scores.people, f"Not in {scores.source}")
        by = _variables_to_show(cohort, as_names(options.by))

        fitted: dict[str, _Fitted] = {}
        failures: Failures = {}
        with algebra_threads(cohort, threads), track("Fitting", len(cohort.trait_names)) as advance:
            for name in cohort.trait_names:
                try:
                    fitted[name] = _fit_one(cohort.analysis(name), relatedness, scores, by, options)
                except (InputError, FitError) as error:
                    failures[name] = error
                advance(1)
        require_survivor(len(fitted), failures)
        return _finish(run, cohort, relatedness, fitted, failures)


def _variables_to_show(cohort: Cohort, asked: list[str]) -> list[str]:
    names = [covariate.name for covariate in cohort.covariates]
    spelled = {column_key(name): name for name in names}
    if unknown := [name for name in asked if column_key(name) not in spelled]:
        raise InputError(f"--by names {unknown[0]}, which is not in the model. It has: {', '.join(names) or 'none'}.")
    chosen = [name if name in names else spelled[column_key(name)] for name in asked]
    return list(dict.fromkeys(chosen)) or [name for name in names if not name.startswith("ancestry_PC")]


def _fit_one(
    trait: TraitData, relatedness: Relatedness | None, scores: Scores | None, by: list[str], options: FitOptions
) -> _Fitted:
    components = variance_components(trait, relatedness)
    null = fit_trait(trait, components)
    warn_of_components(trait, null, relatedness)
    facts = trait.facts | {"random_effect": any(component.matrix is not None for component in components)}
    if options.method == "mcmc":
        from kinlocus.workflows.fit.mcmc import sample_trait

        summary, draws, facts["mcmc"] = sample_trait(trait, components, options.seed, thread_count(options.threads))
    else:
        summary = summarise_null(null, trait.basis)
        draws = draw_parameters(null, trait.basis, _PAIRS_OF_DRAWS, options.seed)

    parameters = parameter_table(trait, summary, components, relatedness)
    facts["heritability"] = heritability_text(parameters)
    in_model = {name for column in trait.design.columns for name in column.variables} if trait.levels else set()
    odds = proportional_odds(trait, null.fit)
    if doubtful := odds.filter(pl.col("p_value") < 0.01 / max(odds.height, 1))["term"].to_list():
        logger.warning("%s: the odds ratio differs between cut points for %s.", trait.name, ", ".join(doubtful))
    tables = {
        "parameters": _with_odds_ratios(parameters, has_levels=bool(trait.levels)),
        "level_probabilities": level_probabilities(trait, draws, [name for name in by if name in in_model]),
        "proportional_odds": odds,
    }
    cohort = summarise_cohort(trait.levels, trait.values, trait.people, trait.covariate_names, trait.covariates)
    return _Fitted(tables, associate(trait, components, null, scores) if scores else None, facts, cohort)


def _with_odds_ratios(parameters: pl.DataFrame, *, has_levels: bool) -> pl.DataFrame:
    is_effect = pl.col("kind").is_in(["covariate", "variant"])
    ratios = {"odds_ratio": "mean", "odds_ratio_lower": "lower", "odds_ratio_upper": "upper"}
    return parameters.select(
        pl.exclude("note"),
        pl.when(is_effect).then(pl.col("mean") / pl.col("sd")).alias("z"),
        *(pl.when(is_effect & has_levels).then(pl.col(log).exp()).alias(name) for name, log in ratios.items()),
        "note",
    )


def _finish(
    run: RunFolder, cohort: Cohort, relatedness: Relatedness | None, fitted: dict[str, _Fitted], failures: Failures
) -> FitResult:
    tables = {
        table: pl.concat(
            one.tables[table].select(pl.lit(name).alias("trait"), pl.all()) for name, one in fitted.items()
        )
        for table in next(iter(fitted.values())).tables
    }
    for name, table in tables.items():
        if table.height:
            run.write_table(f"{name}.tsv", table)
    tests = [one.associations for one in fitted.values() if one.associations is not None]
    associations = with_fdr(tests) if tests else None
    if associations is not None:
        run.write_table("associations.tsv", with_exact_p(associations))

    facts = {name: one.facts for name, one in fitted.items()}
    causes = {name: str(error) for name, error in failures.items()}
    for name, cause in causes.items():
        logger.warning("%s failed. %s", name, cause)
    for name in (name for name, known in facts.items() if not known.get("mcmc", {}).get("converged", True)):
        causes[name] = "Its chains did not converge, so its estimates are unreliable. Try --method ep."
    run.record(
        people=cohort.losses.to_dicts(), kinship=relatedness and relatedness.facts, traits=facts, failures=causes
    )
    cohorts = {name: one.cohort for name, one in fitted.items()}
    result = FitResult(
        **tables,
        associations=associations,
        traits=facts,
        failures=causes,
        people=cohort.losses,
        path=run.path,
        _cohorts=cohorts,
    )
    write_fit_report(run, result, relatedness.facts if relatedness else None)
    return result
