"""A cohort with known truth, as arrays: a pedigree, genotypes dropped through it, and traits.

rng = np.random.default_rng(1)
pedigree = draw_pedigree(570, rng)
for chunk in simulate_genotypes(pedigree, GenomeModel(variants=100_000), seed=1): ...
covariates = draw_covariates(pedigree, rng)
traits = draw_traits(pedigree, TraitModel(sigma=1.5), rng, covariates.effect)
"""

from kinlocus.simulation.cohort.genotypes import GenomeModel, GenotypeChunk, simulate_genotypes
from kinlocus.simulation.cohort.pedigree import Pedigree, draw_pedigree
from kinlocus.simulation.cohort.traits import Covariates, TraitModel, Traits, draw_covariates, draw_traits

__all__ = [
    "Covariates",
    "GenomeModel",
    "GenotypeChunk",
    "Pedigree",
    "TraitModel",
    "Traits",
    "draw_covariates",
    "draw_pedigree",
    "draw_traits",
    "simulate_genotypes",
]
