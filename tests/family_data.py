"""The reference cohort as arrays, small simulated families, and a scan of arrays."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from kinlocus.kernels import packed
from kinlocus.kernels.carrier_lists import find_carriers
from kinlocus.mixed.likelihood_curves import Variants
from kinlocus.mixed.null import fit_null
from kinlocus.mixed.scan import Scanner

REFERENCE = Path(__file__).parent / "data" / "families"


class Families(NamedTuple):
    traits: dict
    covariates: np.ndarray
    kinship: np.ndarray
    genotypes: np.ndarray


@cache
def reference():
    table = pl.read_csv(REFERENCE / "phenotypes.tsv", separator="\t")
    people = table.height
    kinship = np.zeros((people, people))
    kinship[np.tril_indices(people)] = np.fromfile(REFERENCE / "kinship.grm.bin", np.float32)
    codes = np.fromfile(REFERENCE / "cohort.bed", np.uint8, offset=3).reshape(40, -1, 1) >> np.arange(0, 8, 2) & 3
    traits = {
        "stage": table["stage"].to_numpy() - 1,
        "case": table["case"].to_numpy(),
        "score": table["score"].to_numpy(),
    }
    genotypes = np.array([2, np.nan, 1, 0])[codes.reshape(40, -1)[:, :people]]
    return Families(
        traits, table.select("age", "female").to_numpy().astype(float), kinship + np.tril(kinship, -1).T, genotypes
    )


def sibships(sizes, variants, seed, sigma=1.2, frequencies=(0.03, 0.5), effect=0.0, prevalence=0.3, as_sparse=False):
    """Full siblings. The first variant has the effect."""
    rng = np.random.default_rng(seed)
    family = np.repeat(np.arange(len(sizes)), sizes)
    people = len(family)
    parents = rng.random((variants, len(sizes), 2, 2)) < rng.uniform(*frequencies, (variants, 1, 1, 1))
    passed = rng.integers(2, size=(variants, people, 2, 1))
    genotypes = np.take_along_axis(parents[:, family], passed, axis=3).sum(axis=(2, 3)).astype(float)
    covariates = np.c_[rng.normal(60, 10, people), rng.integers(2, size=people)]
    polygenic = sigma * np.sqrt(0.5) * (rng.normal(size=len(sizes))[family] + rng.normal(size=people))
    eta = 0.04 * covariates[:, 0] + polygenic + effect * genotypes[0]
    latent = eta + rng.logistic(size=people)
    traits = {
        "stage": np.searchsorted(np.quantile(latent, [0.14, 0.28, 0.9]), latent),
        "case": (latent > np.quantile(latent, 1 - prevalence)).astype(int),
        "score": eta + rng.normal(0, 1.8, people),
    }
    kinship = sparse.block_diag([sparse.coo_array((1 + np.eye(size)) / 2) for size in sizes], "csr")
    return Families(traits, covariates, kinship if as_sparse else kinship.toarray(), genotypes)


def null_of(data, trait, related=True):
    return fit_null(
        data.traits[trait], data.covariates, data.kinship if related else None, quantitative=trait == "score"
    )


def scanner_of(null, **options):
    people = len(null.order)
    return Scanner(null, packed.PeopleSubset(np.arange(people), people), **options)


def variants_of(genotypes, as_dosages=False):
    stored = genotypes.astype(np.float32) if as_dosages else packed.pack(genotypes)
    means, variances = np.nanmean(genotypes, axis=1), np.nanvar(genotypes, axis=1)
    return Variants(stored, np.arange(len(genotypes)), means, variances, find_carriers(stored, genotypes.shape[1]))


def scan(null, genotypes, as_dosages=False, **options):
    return scanner_of(null, **options).scan(variants_of(genotypes, as_dosages))
