"""Traits under the model that `gwas` fits: eta = X beta + g b + u, with u ~ N(0, sigma^2 K)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinlocus.simulation.cohort.pedigree import Pedigree

LOGISTIC_SD = np.pi / np.sqrt(3)
_MEAN_AGE, _SD_OF_AGE = 70, 8


@dataclass(frozen=True, kw_only=True)
class TraitModel:
    sigma: float = 1.5
    level_shares: Sequence[float] = (0.14, 0.14, 0.62, 0.10)
    prevalence: float = 0.3


@dataclass(frozen=True)
class Covariates:
    age: np.ndarray
    female: np.ndarray
    effect: np.ndarray
    """X beta, centred."""


@dataclass(frozen=True)
class Traits:
    """Three views of one eta, each with its own residual."""

    stage: np.ndarray
    """Levels from 1."""
    case: np.ndarray
    """0 or 1."""
    score: np.ndarray
    """eta plus a normal residual with the logistic's variance, so that all three have one heritability."""
    polygenic: np.ndarray
    stage_cuts: np.ndarray
    case_cut: float


def sigma_of_heritability(heritability: float) -> float:
    """The inverse of sigma^2 / (sigma^2 + pi^2 / 3)."""
    return float(LOGISTIC_SD * np.sqrt(heritability / (1 - heritability)))


def draw_covariates(
    pedigree: Pedigree, rng: np.random.Generator, *, age_effect: float = 0.05, female_effect: float = 0.3
) -> Covariates:
    """Age in whole years, independent of everything else, and the pedigree's sex."""
    age = np.rint(rng.normal(_MEAN_AGE, _SD_OF_AGE, len(pedigree))).astype(np.int64)
    female = pedigree.female.astype(np.int64)
    return Covariates(age, female, age_effect * (age - _MEAN_AGE) + female_effect * (female - 0.5))


def draw_polygenic(pedigree: Pedigree, rng: np.random.Generator) -> np.ndarray:
    """A draw from N(0, K), K being the pedigree's relationship matrix: the parents' mean plus Mendelian noise."""
    values = rng.standard_normal(len(pedigree))
    for offspring in pedigree.descendants():
        parents = (values[pedigree.father[offspring]] + values[pedigree.mother[offspring]]) / 2
        values[offspring] = parents + np.sqrt(0.5) * values[offspring]
    return values


def draw_traits(
    pedigree: Pedigree, model: TraitModel, rng: np.random.Generator, fixed: np.ndarray | float = 0.0
) -> Traits:
    """`fixed` is X beta + g b. Cut points are placed so that the cohort has the shares asked for."""
    polygenic = model.sigma * draw_polygenic(pedigree, rng)
    eta = fixed + polygenic
    stage, stage_cuts = _draw_levels(eta, model.level_shares, rng)
    case, case_cuts = _draw_levels(eta, (1 - model.prevalence, model.prevalence), rng)
    score = eta + rng.normal(0, LOGISTIC_SD, len(eta))
    return Traits(stage + 1, case, score, polygenic, stage_cuts, float(case_cuts[0]))


def _draw_levels(eta: np.ndarray, shares: Sequence[float], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    latent = eta + rng.logistic(size=len(eta))
    cuts = np.quantile(latent, np.cumsum(shares)[:-1] / np.sum(shares))
    return np.searchsorted(cuts, latent), cuts
