"""`kinlocus mcmc`."""

import logging
from dataclasses import replace
from functools import partial

import jax
import polars as pl
from threadpoolctl import threadpool_limits

from kinlocus.errors import FitError, InputError
from kinlocus.io.genotypes import open_genotypes
from kinlocus.io.run_folder import RunFolder, open_run
from kinlocus.kernels.device import require_device
from kinlocus.kernels.packed import PeopleSubset
from kinlocus.mixed.sampler import Settings
from kinlocus.options.limits import check_limits
from kinlocus.options.mcmc import McmcOptions
from kinlocus.parallel import thread_count
from kinlocus.report.mcmc import write_mcmc_report
from kinlocus.report.model import model_methods, prior_methods
from kinlocus.workflows.api.command import command
from kinlocus.workflows.execution.executor import Executor, open_executor
from kinlocus.workflows.gwas.reopened import open_scan
from kinlocus.workflows.gwas.study import ScanStudy
from kinlocus.workflows.mcmc.model import ModelOptions, describe_model, model_options
from kinlocus.workflows.mcmc.result import McmcResult, finish_trait
from kinlocus.workflows.mcmc.sampling import prepare, sample_traits
from kinlocus.workflows.mcmc.tables import variant_labels
from kinlocus.workflows.mcmc.trait import TraitVariants, warn_of_trouble
from kinlocus.workflows.mcmc.variants import choose_variants, locate, read_genotypes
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
        note = describe_model(scan.options, model, options)
        chosen = choose_variants(scan, options)
        with open_executor(run, options) as executor:
            result, methods = _sample(run, executor, options, model, chosen)
        reports = [trait._report for trait in result.traits.values()]
        write_mcmc_report(
            run, reports, [note], is_scans_model=not model.changed, model_methods=methods, failures=result.failures
        )
        result._store(run)
        return result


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
    finish = partial(finish_trait, run, not model.changed)
    results = {name: finish(name, rows, [], None) for name, rows in chosen.items() if not rows.height}
    if len(results) == len(chosen):
        return McmcResult(results, {}), ""

    source, saved = open_genotypes(study, build=study.build), run.checkpoints
    cohort, relatedness = ScanStudy(study, source, threads, saved).study
    build = study.build or options.build
    table = kept_prior(saved, prior_file, model.prior.prior_model, source, build, threads, is_job=model.is_job)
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
