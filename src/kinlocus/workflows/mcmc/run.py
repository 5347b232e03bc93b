"""`kinlocus mcmc`."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import polars as pl
from threadpoolctl import threadpool_limits

from kinlocus.errors import FitError, InputError
from kinlocus.io.genotypes import open_genotypes
from kinlocus.io.people import examples
from kinlocus.io.run_folder import RunFolder, open_run, safe_file_name
from kinlocus.io.tables import read_list
from kinlocus.kernels.device import require_device
from kinlocus.kernels.packed import PeopleSubset
from kinlocus.mixed.sampler import Settings
from kinlocus.options.gwas import GwasOptions
from kinlocus.options.limits import check_limits
from kinlocus.options.mcmc import McmcOptions
from kinlocus.parallel import thread_count
from kinlocus.report.mcmc import write_mcmc_report
from kinlocus.report.model import model_methods, prior_methods
from kinlocus.report.numbers import format_log10
from kinlocus.workflows.api.command import command
from kinlocus.workflows.execution.executor import Executor, open_executor
from kinlocus.workflows.gwas.reopened import FinishedScan, open_scan
from kinlocus.workflows.gwas.study import ScanStudy
from kinlocus.workflows.mcmc.result import McmcResult, TraitPosteriors, draws_file
from kinlocus.workflows.mcmc.sampling import prepare, sample_traits
from kinlocus.workflows.mcmc.scan import SITE, ModelOptions, locate, model_options, read_genotypes
from kinlocus.workflows.mcmc.tables import EFFECT_COLUMNS, PARAMETER_COLUMNS, Summary, stack_draws, variant_labels
from kinlocus.workflows.mcmc.trait import TraitVariants, warn_of_trouble
from kinlocus.workflows.model.prior_file import kept_prior, open_prior
from kinlocus.workflows.model.relatedness import kinship_inputs
from kinlocus.workflows.model.study import Failures

logger = logging.getLogger(__name__)

_LIMITS = {
    "chains": (2, 64),
    "draws": (50, 10**6),
    "max_draws": (50, 10**7),
    "min_ess": (1, 10**7),
    "max_variants": (1, 10**6),
}
_FROM_THE_SCAN = (
    *("p_value", "posterior_mean", "posterior_sd", "posterior_lower", "posterior_upper"),
    *("effect_allele_frequency", "n"),
)


@command(McmcOptions)
def mcmc(options: McmcOptions) -> McmcResult:
    """Sample the exact posterior of chosen variants of a finished scan, under the scan's own model.

    Each variant is sampled until its R-hat and effective sample size are good. One that does not get there has
    `converged` false, and a warning names it.
    """
    check_limits(options, _LIMITS)
    if options.p is None and options.extract is None:
        raise InputError("Choose variants with --p, such as --p 1e-6, or with --extract and a file of IDs.")
    if options.p is not None and not 0 < options.p <= 1:
        raise InputError(f"--p is {options.p}. Give a P value above 0 and up to 1, such as 1e-6.")
    if options.scheduler is None:
        require_device(options.device)
    scan = open_scan(options.run_dir)
    model = model_options(scan.options, options)
    unneeded = [scan.options.genes, scan.options.regulatory, scan.options.catalog]
    inputs = scan.check_inputs(unneeded + ([] if model.prior.prior is scan.options.prior else [scan.options.prior]))
    inputs += [*kinship_inputs(model.study), *([scan.folder] if scan.folder else [])]
    with open_run("mcmc", replace(options, run_dir=scan.folder or scan.options), inputs) as run:
        if finished := run.reuse(McmcResult._read):
            return finished
        notes = _describe_model(scan.options, model, options)
        chosen = _choose(scan, options)
        with open_executor(run, options) as executor:
            result, methods = _sample(run, executor, options, model, chosen)
        reports = [trait._report for trait in result.traits.values()]
        write_mcmc_report(
            run, reports, notes, is_scans_model=not model.changed, model_methods=methods, failures=result.failures
        )
        result._store(run)
        return result


def _describe_model(scan: GwasOptions, model: ModelOptions, options: McmcOptions) -> list[str]:
    changed = model.changed
    if model.study.no_kinship and not options.no_kinship:
        logger.warning(
            "The scan had no kinship, so neither has this model: relatives count as unrelated. For the full model, "
            "as in the two-step procedure, add --grm FILE or --build-kinship."
        )
    note = (
        f"The model has another {' and '.join(changed)} than the scan's, so the two posteriors need not agree."
        if changed
        else "The people, covariates, kinship and prior are the scan's."
    )
    if scan.no_kinship and not model.study.no_kinship:
        note = f"The scan had no kinship, and this is the full model with kinship. {note}"
    logger.info("%s", note)
    return [note]


def _choose(scan: FinishedScan, options: McmcOptions) -> dict[str, pl.DataFrame]:
    names = list(dict.fromkeys(options.pheno_name or scan.tables))
    if unknown := [name for name in names if name not in scan.tables]:
        raise InputError(f"--pheno-name has {unknown[0]}, but the scan has results for {examples(list(scan.tables))}.")
    ids = None if options.extract is None else read_list(options.extract).unique(maintain_order=True)
    if ids is not None and not len(ids):
        raise InputError("The list given with --extract holds no IDs.")
    chosen = {name: scan.chosen(name, options.p, ids) for name in names}
    for name, rows in chosen.items():
        if rows.height > options.max_variants:
            raise InputError(
                f"{rows.height:,} variants are chosen for {name}, and --max-variants is {options.max_variants:,}. "
                "Choose fewer with a smaller --p or with --extract, or raise --max-variants."
            )
        if ids is not None and options.p is None:
            absent = ids.filter(~ids.is_in(rows["id"].implode())).to_list()
            if not any(table.height for table in chosen.values()):
                raise InputError(f"The scan tested none of the IDs in --extract ({examples(absent)}). Check them.")
            if absent:
                logger.warning(
                    "%s: the scan tested no variant with %d of the IDs (%s).", name, len(absent), examples(absent)
                )
        elif not rows.height:
            logger.warning("%s: no variant is chosen, so its table is empty. Try a larger --p.", name)
    return chosen


def _sample(
    run: RunFolder, executor: Executor, options: McmcOptions, model: ModelOptions, chosen: dict[str, pl.DataFrame]
) -> tuple[McmcResult, str]:
    """With the description of the model for the report."""
    threads, study = thread_count(options.threads), replace(model.study, device=options.device)
    prior_file = open_prior(model.prior, study.autosome_num)
    settings = Settings(
        chains=options.chains,
        draws=min(options.draws, options.max_draws),
        max_draws=options.max_draws,
        min_ess=options.min_ess,
        seed=options.seed,
        threads=threads,
        device=options.device,
    )
    finish = partial(_finish, run, not model.changed)
    results = {name: finish(name, rows, [], None) for name, rows in chosen.items() if not rows.height}
    if len(results) == len(chosen):
        return McmcResult(results, {}), ""

    source, saved = open_genotypes(study, build=study.build), run.checkpoints
    cohort, relatedness = ScanStudy(study, source, threads, saved).study
    build = study.build or options.build
    table = prior_file and kept_prior(
        saved, prior_file, model.prior.prior_model, source, build, threads, is_job=model.is_job
    )
    blocks = read_genotypes(source, list(chosen.values()), threads)
    errors: Failures = {}
    prepared = {}
    for name in [name for name in chosen if name not in results]:
        try:
            trait = cohort.analysis(name)
            people = PeopleSubset(trait.people, source.people.height)
            places = locate(
                chosen[name], blocks, people, study.autosome_num, are_scans_people="kinship" not in model.changed
            )
            prepared[name] = prepare(
                saved, TraitVariants(trait, relatedness, people, places, options.device), model.prior.prior_sd, table
            )
        except (InputError, FitError) as error:
            errors[name] = error

    facts, models = {}, {}
    with threadpool_limits(1), sample_traits(run, executor, list(prepared.values()), settings) as sampled:
        for (variants, _, prior_z), summaries in sampled:
            name = variants.trait.name
            if isinstance(summaries, str):
                errors[name] = FitError(summaries)
                continue
            results[name] = finish(name, chosen[name], summaries, prior_z)
            warn_of_trouble(name, results[name].variants, variant_labels(chosen[name]), settings)
            models[name] = variants.trait.facts | {"random_effect": variants.has_kinship}
            facts[name] = {
                "people": variants.trait.person_count,
                "components": variants.component_names,
                "variants": chosen[name].height,
                "converged": results[name].variants["converged"].sum(),
                "divergences": results[name].variants["divergences"].sum(),
            }
    if not facts:
        raise next(iter(errors.values()))
    failures = {name: str(error) for name, error in errors.items()}
    for name, cause in failures.items():
        logger.warning("%s failed. %s", name, cause)
    kinship, prior_facts = relatedness.facts if relatedness else None, table.facts if table else None
    run.record(
        scan=study,
        prior_settings=model.prior,
        kinship=kinship,
        prior=prior_facts,
        traits=facts,
        failures=failures,
        jax=jax.__version__,
    )
    methods = f"{model_methods(models, kinship)} {prior_methods(prior_facts, model.prior.prior_sd, models)}"
    return McmcResult({name: results[name] for name in chosen if name in results}, failures), methods


def _finish(
    run: RunFolder, is_scans_model: bool, name: str, rows: pl.DataFrame, summaries: list[Summary], prior_z: Any
) -> TraitPosteriors:
    labels, stem = variant_labels(rows), safe_file_name(name)
    effects = pl.DataFrame([one.effect for one in summaries], EFFECT_COLUMNS, orient="row").fill_nan(None)
    if prior_z is not None:
        effects = effects.with_columns(prior_z=pl.Series(prior_z).fill_nan(None))
    of_scan = rows.select(pl.col(_FROM_THE_SCAN).name.prefix("scan_"))
    variants = rows.select(*SITE, "id").hstack(effects).hstack(of_scan)
    others = [(label, *row) for label, one in zip(labels, summaries, strict=True) for row in one.parameters]
    parameters = pl.DataFrame(others, PARAMETER_COLUMNS, orient="row")
    result = TraitPosteriors(name, variants, parameters, stack_draws(summaries, labels), is_scans_model)

    # As text, a probability below 1e-308 keeps its value.
    as_text = {"tail_probability": effects["log10_tail_probability"], "scan_p_value": rows["log10_p_value"]}
    texts = (pl.Series(column, list(map(format_log10, logs)), pl.String) for column, logs in as_text.items())
    run.write_table(f"{stem}.tsv", variants.with_columns(texts))
    run.write_table(f"{stem}.parameters.tsv", parameters)
    if run.path and summaries:
        with run.write(draws_file(name)) as path:
            result.save_draws(path)
    return result
