"""Simulated families as arrays, and their scan."""

from dataclasses import dataclass

import numpy as np
import polars as pl

import kinlocus
from kinlocus.io.genotypes.bed import write_bed
from kinlocus.io.genotypes.source import Block
from kinlocus.kernels.packed import PeopleSubset, decode
from kinlocus.simulation.cohort import GenomeModel, Pedigree, draw_covariates, draw_pedigree, simulate_genotypes

KINDS = {"stage": "ordinal", "case": "binary", "score": "quantitative"}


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


def scan(genotypes, traits, kinds, covariates, **options):
    """`kinlocus.gwas` on [variants, people] genotypes, or on a prefix from `write`, and a dictionary of traits."""
    names = [f"covariate_{column}" for column in range(covariates.shape[1])]
    table = pl.DataFrame({"IID": _ids(len(covariates)), **traits, **dict(zip(names, covariates.T, strict=True))})
    if isinstance(genotypes, np.ndarray):
        options["genotypes"] = genotypes.T, table["IID"].to_list(), _sites(len(genotypes))
    else:
        options["bfile"] = genotypes
    return kinlocus.gwas(pheno=table, pheno_name=list(traits), trait_type=kinds, covar_name=names, **options)


def write(prefix, packed, people):
    """A .bed file with the variants spread over 22 chromosomes."""
    write_bed(prefix, pl.DataFrame({"iid": _ids(people)}), [Block(_sites(len(packed)), packed)])
    return prefix


def _ids(people):
    return [f"p{person}" for person in range(people)]


def _sites(count):
    row = pl.int_range(count)
    chromosome, name = (row * 22 // count + 1).cast(pl.String), "v" + row.cast(pl.String)
    return pl.select(
        chromosome=chromosome, position=row + 1, id=name, effect_allele=pl.lit("A"), other_allele=pl.lit("G")
    )
