"""The people, traits, covariates and kinship that a model is fitted to."""

from typing import NamedTuple

import numpy as np

from kinlocus.io.genotypes import GenotypeSource
from kinlocus.io.genotypes.selection import find_variants
from kinlocus.options.common import as_names
from kinlocus.options.gwas import GwasOptions
from kinlocus.workflows.cohort import Cohort, load_cohort
from kinlocus.workflows.relatedness import Relatedness, resolve_kinship


class Study(NamedTuple):
    cohort: Cohort
    relatedness: Relatedness | None


def load_study(options: GwasOptions, source: GenotypeSource, threads: int) -> Study:
    cohort = load_cohort(options, source.people, options.keep, options.remove, genotype_paths=source.paths)
    if options.condition:
        cohort = _condition(cohort, source, as_names(options.condition), threads)
    relatedness = resolve_kinship(options, source, cohort.selected, threads, options.seed, needed=cohort.people)
    if relatedness:
        cohort = cohort.restricted(relatedness.people, "Not in the kinship matrix")
        cohort = cohort.with_covariates(*relatedness.components) if relatedness.components else cohort
    return Study(cohort, relatedness)


def _condition(cohort: Cohort, source: GenotypeSource, ids: list[str], threads: int) -> Cohort:
    block = find_variants(source, ids, threads)
    called = np.ma.masked_invalid(block.genotypes[:, cohort.selected])
    dosages = np.where(np.isnan(block.genotypes), called.mean(axis=1, keepdims=True).filled(0), block.genotypes)
    return cohort.with_covariates(block.variants["id"].to_list(), dosages.T)
