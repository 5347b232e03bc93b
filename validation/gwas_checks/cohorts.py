"""Simulated families, as arrays."""

from dataclasses import dataclass

import numpy as np

from kinlocus.kernels.packed import PeopleSubset, decode
from kinlocus.simulation.cohort import GenomeModel, Pedigree, draw_covariates, draw_pedigree, simulate_genotypes


@dataclass(frozen=True)
class Families:
    pedigree: Pedigree
    covariates: np.ndarray
    covariate_effect: np.ndarray
    rng: np.random.Generator

    def packed(self, variants, min_maf=0.05, max_maf=0.5):
        """Unlinked variants, packed as in a .bed file."""
        model = GenomeModel(variants=variants, spectrum="uniform", min_maf=min_maf, max_maf=max_maf, ld=0, fst=0.03)
        chunks = simulate_genotypes(self.pedigree, model, seed=int(self.rng.integers(2**31)))
        return np.concatenate([chunk.genotypes for chunk in chunks])

    def dosages(self, variants, min_maf=0.05, max_maf=0.5):
        """The same as [variants, people]."""
        people = len(self.pedigree)
        return decode(self.packed(variants, min_maf, max_maf), PeopleSubset(np.arange(people), people)).astype(float)

    def grm(self, variants=20_000):
        dosages = self.dosages(variants)
        frequency = dosages.mean(1, keepdims=True) / 2
        standard = (dosages - 2 * frequency) / np.sqrt(2 * frequency * (1 - frequency))
        return standard.T @ standard / variants


def families(people, seed, **structure):
    rng = np.random.default_rng(seed)
    pedigree = draw_pedigree(people, rng, **structure)
    covariates = draw_covariates(pedigree, rng)
    return Families(pedigree, np.c_[covariates.age, covariates.female].astype(float), covariates.effect, rng)
