"""GWAS of many traits and of an outcome, with known links between them.

Effects are per SD of a variant. A GWAS of N people in a population with LD matrix R has z = sqrt(N) R b + e, where e
has the covariance R. Both terms come from a sample of the population's genotypes, one stretch of variants at a time,
so N can be a biobank's at no cost.
"""

from dataclasses import dataclass

import numpy as np

DIRECT, THROUGH_GROUP, SHARED_LOCUS, NONE = "direct", "through its group", "shared locus", "none"
STRETCH = 256
_CAUSAL_SHARE = 0.2
_LOCUS_IN_TRAIT = 3


@dataclass(frozen=True, kw_only=True)
class BiobankModel:
    traits: int
    heritability: float
    outcome_heritability: float
    group_size: int
    group_correlation: float
    linked: int
    effect: float
    locus_effect: float

    @property
    def groups(self) -> np.ndarray:
        """Each trait's. The one that shares a locus with the outcome is alone in its group."""
        groups = np.arange(self.traits) // self.group_size
        if self.locus_effect and self.traits > 1:
            groups[-1] = groups[-2] + 1
        return groups

    @property
    def direct_effects(self) -> np.ndarray:
        is_first = np.diff(self.groups, prepend=-1) > 0
        is_first[-1] &= not self.locus_effect
        return np.where(is_first & (self.groups < self.linked), self.effect * (-1.0) ** self.groups, 0)

    @property
    def links(self) -> np.ndarray:
        is_direct, is_last = self.direct_effects != 0, np.arange(self.traits) == self.traits - 1
        in_linked_group = np.isin(self.groups, self.groups[is_direct]) & (self.group_correlation > 0)
        kinds = [is_direct, in_linked_group, is_last & bool(self.locus_effect)]
        return np.select(kinds, [DIRECT, THROUGH_GROUP, SHARED_LOCUS], NONE)


def draw_effects(model: BiobankModel, variants: int, locus: int, rng: np.random.Generator) -> np.ndarray:
    """[traits + 1, variants]: the traits' true effects and then the outcome's. `locus` is the variant they share."""

    def polygenic() -> np.ndarray:
        values = rng.standard_normal(variants, dtype=np.float32) * (rng.random(variants) < _CAUSAL_SHARE)
        return values / np.sqrt(_CAUSAL_SHARE * variants)

    effects, groups = np.empty((model.traits + 1, variants), dtype=np.float32), model.groups
    for group in np.unique(groups):
        shared = np.sqrt(model.group_correlation) * polygenic()
        for trait in np.flatnonzero(groups == group):
            effects[trait] = shared + np.sqrt(1 - model.group_correlation) * polygenic()
    effects[-1] = (
        model.direct_effects.astype(np.float32) @ effects[:-1] + np.sqrt(model.outcome_heritability) * polygenic()
    )
    effects[:-1] *= np.sqrt(model.heritability)
    effects[-2:, locus] += [_LOCUS_IN_TRAIT * model.locus_effect, model.locus_effect]
    return effects


def draw_z(
    dosages: np.ndarray, effects: np.ndarray, sizes: np.ndarray, rng: np.random.Generator, intercept: float = 0
) -> np.ndarray:
    """[studies, variants] for one stretch, from [variants, people] dosages and each study's effects and size."""
    return z_scores(dosages, effects, sizes, draw_noise(len(sizes), dosages.shape[1], rng, intercept))


def draw_noise(studies: int, people: int, rng: np.random.Generator, intercept: float) -> np.ndarray:
    """[studies, people] for one stretch.

    The last two studies are an outcome and its replication. `intercept` correlates the outcome's errors with those of
    each study before it.
    """
    noise = rng.standard_normal((studies, people), dtype=np.float32)
    if intercept:
        noise[:-2] = intercept * noise[-2] + np.sqrt(1 - intercept**2) * noise[:-2]
    return noise


def z_scores(dosages: np.ndarray, effects: np.ndarray, sizes: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Centres and scales the small products, since doing so to the dosages would take most of the time."""
    people = dosages.shape[1]
    sums, squares = dosages @ np.ones(people, dosages.dtype), np.vecdot(dosages, dosages)
    spread = squares - np.square(sums, dtype=float) / people
    scale = (np.where(spread > 1e-3, spread, np.inf) ** -0.5).astype(dosages.dtype)
    traits = np.sqrt(sizes, dtype=np.float32)[:, None] * ((effects * scale) @ dosages) + noise
    return (dosages @ (traits - traits.mean(axis=1, keepdims=True)).T).T * scale
