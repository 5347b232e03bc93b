"""The people, traits, covariates and kinship that a model is fitted to."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from kinlocus.errors import FitError, InputError
from kinlocus.io.genotypes import GenotypeSource
from kinlocus.io.genotypes.selection import find_variants
from kinlocus.io.traits import Trait
from kinlocus.mixed.blocks import PEOPLE_FOR_THREADED_ALGEBRA
from kinlocus.mixed.components import Component, estimable
from kinlocus.mixed.null import NullModel, fit_null
from kinlocus.options.common import as_names
from kinlocus.options.fit import FitOptions
from kinlocus.options.gwas import GwasOptions
from kinlocus.relatedness.memory import MODEL_BYTES_PER_PAIR, memory_limit, require_memory
from kinlocus.workflows.model.cohort import Cohort, load_cohort
from kinlocus.workflows.model.relatedness import Relatedness, resolve_kinship
from kinlocus.workflows.model.trait_data import TraitData

_PEOPLE_FOR_FITS_ON_THREADS, _DENSE_PEOPLE_FOR_FITS_ON_THREADS, _FIT_BYTES_A_PERSON = 5000, 300, 4000
_TRAIT_BYTES_A_ROW, _TRAIT_BYTES_A_COVARIATE, _TRAIT_BYTES_A_PAIR = 500, 28, 20

Failures = dict[str, InputError | FitError]


class Study(NamedTuple):
    cohort: Cohort
    relatedness: Relatedness | None


def load_study(
    options: GwasOptions | FitOptions,
    source: GenotypeSource | pl.DataFrame,
    threads: int,
    device: str = "cpu",
    kinship: Callable[..., Relatedness | None] = resolve_kinship,
) -> Study:
    """Without genotypes, `source` is the table of people. `kinship` is called like `resolve_kinship`."""
    if isinstance(source, pl.DataFrame):
        cohort = load_cohort(options, source, options.keep, options.remove, genotyped=False)
        if options.condition:
            raise InputError("--condition names variants, but no genotypes are given. Add --bfile or the like.")
    else:
        cohort = load_cohort(options, source.people, options.keep, options.remove, genotype_paths=source.paths)
        cohort = _with_variants(cohort, source, as_names(options.condition), threads)
    for error in cohort.not_found.values():
        raise error
    relatedness = kinship(options, source, cohort.selected, threads, options.seed, needed=cohort.people, device=device)
    if relatedness:
        cohort = cohort.restricted(relatedness.people, "Not in the kinship matrix")
        cohort = cohort.with_covariates(*relatedness.components) if relatedness.components else cohort
    return Study(cohort, relatedness)


def _with_variants(cohort: Cohort, source: GenotypeSource, named: list[str], threads: int) -> Cohort:
    """With the named variants, and those of the formula, as covariates."""
    if not named and not cohort.not_found:
        return cohort
    try:
        block = find_variants(source, [*named, *cohort.not_found], threads)
    except InputError as error:
        for name, no_column in cohort.not_found.items():
            if name in str(error).replace(",", " ").replace(". ", " ").split():
                raise InputError(f"--formula names {name}, which is no variant's ID, and {no_column}") from None
        raise
    called = np.ma.masked_invalid(block.genotypes[:, cohort.selected])
    dosages = np.where(np.isnan(block.genotypes), called.mean(axis=1, keepdims=True).filled(0), block.genotypes)
    alleles = block.variants["effect_allele"].to_list()
    return cohort.with_covariates(block.variants["id"].to_list(), dosages.T, alleles)


def variance_components(
    trait: TraitData, relatedness: Relatedness | None, without_chromosome: str | None = None
) -> list[Component]:
    """Those that the trait's model keeps: the kinship matrices, then the random intercepts."""
    people, person = np.unique(trait.people, return_inverse=True)
    sources = [relatedness, *relatedness.others] if relatedness else []
    names = ["kinship"] if len(sources) == 1 else [f"kinship{number + 1}" for number in range(len(sources))]
    components = [
        *(
            Component(name, person, one.matrix(people, without_chromosome))
            for name, one in zip(names, sources, strict=True)
        ),
        *(Component(name + " (column)" * (name in names), levels) for name, levels in trait.groups.items()),
    ]
    return estimable(components, quantitative=trait.kind == "quantitative")


def fit_trait(trait: TraitData, components: list[Component], threads: int = 1) -> NullModel:
    is_quantitative = trait.kind == "quantitative"
    return fit_null(trait.values, trait.model_covariates, components, quantitative=is_quantitative, threads=threads)


def require_scan_memory(null: NullModel) -> None:
    """A fit holds related people as a matrix, but a scan holds their visits."""
    if null.mixture and null.mixture.visits:
        sizes = null.mixture.visits.block_sizes
        what = f"A scan with {sizes.max():,} visits of related people"
        require_memory(MODEL_BYTES_PER_PAIR * int(sizes @ sizes), what, "Use kinlocus kinship --method sparse.")


def require_survivor(survivors: int, failures: Failures) -> None:
    """Raise the traits' errors if none is left."""
    if not survivors:
        first = next(iter(failures.values()))
        causes = " ".join(dict.fromkeys(map(str, failures.values())))
        raise first if len(failures) == 1 else type(first)(f"Every trait failed. {causes}")


def algebra_threads(cohort: Cohort, threads: int) -> AbstractContextManager[Any]:
    """The limit under which null models are fitted."""
    return threadpool_limits(threads if len(cohort.people) > PEOPLE_FOR_THREADED_ALGEBRA else 1)


def fitting_threads(study: Study, threads: int) -> int:
    """The fits that may run at once, each with one thread of algebra. Small ones would only wait for the GIL."""
    people = len(study.cohort.people)
    if study.relatedness and study.relatedness.has_dense_matrix:
        return threads if _DENSE_PEOPLE_FOR_FITS_ON_THREADS <= people <= PEOPLE_FOR_THREADED_ALGEBRA else 1
    if people < _PEOPLE_FOR_FITS_ON_THREADS:
        return 1
    return max(min(threads, memory_limit() // (2 * _FIT_BYTES_A_PERSON * people)), 1)


def require_memory_for_traits(study: Study, names: list[str]) -> None:
    """A scan holds every trait's fit at once."""
    cohort, traits = study.cohort, [study.cohort.traits[name] for name in names]
    rows = np.array([np.isfinite(trait.values[cohort.rows]).sum() for trait in traits if isinstance(trait, Trait)])
    size = int(rows.sum()) * (_TRAIT_BYTES_A_ROW + _TRAIT_BYTES_A_COVARIATE * len(cohort.covariates))
    if study.relatedness and study.relatedness.has_dense_matrix:
        size += _TRAIT_BYTES_A_PAIR * int(rows @ rows)
    if len(rows) > 1:
        at_once = max(int(0.7 * len(rows) * memory_limit() / max(size, 1)), 1)
        require_memory(size, f"A scan of {len(rows):,} traits", f"Name about {at_once:,} at a time with --pheno-name.")
