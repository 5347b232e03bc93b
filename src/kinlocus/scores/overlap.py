"""How far the errors of an outcome GWAS correlate with those of each training GWAS, and whether that is chance."""

import math
from dataclasses import dataclass

import numpy as np

from kinlocus.kernels.overlap import contrast_sums
from kinlocus.parallel import ordered_map
from kinlocus.scores.overlap_pairs import FEWEST_PAIRS, STEP, Pairs

FOUND, DECLARED, NOT_CHECKED = "found", "declared", "not checked"
NONE_FOUND, DECLARED_ABSENT = "none found", "declared absent"
BY_CONCERN = (FOUND, DECLARED, NOT_CHECKED, NONE_FOUND, DECLARED_ABSENT)
WITHHELD = "sample overlap"
"""The status of a score that is biased and cannot be corrected."""
DETECTION_LEVEL = 0.02
_FEWEST_STRATA = 15
_LARGEST_LEAK = 0.75
_DOUBT_IN_SLOPE = 0.3  # real heritability is not spread evenly over variants, as LD scores assume
BEYOND_CHANCE = 6.0
"""An intercept of this many standard errors is real, and only its cause is in doubt."""
_FLIPS, _TRAITS_AT_ONCE = 1999, 128


@dataclass(frozen=True)
class Intercepts:
    """For each trait. NaN, and an influence of 0, for one that cannot be checked."""

    value: np.ndarray
    """The covariance of the errors of z: the phenotypes' correlation, times the shared people over sqrt(N1 N2)."""
    influence: np.ndarray
    """[traits, strata]: how far each stretch of the genome moves the value."""
    shares: np.ndarray
    """[traits, strata]: each one's share of the trait's pairs."""
    genetic: np.ndarray
    """What was taken off the value as due to genetic covariance."""

    @property
    def standard_error(self) -> np.ndarray:
        return np.where(np.isnan(self.value), np.nan, np.linalg.norm(self.influence, axis=1))

    @staticmethod
    def unknown(traits: int, strata: int = 1) -> Intercepts:
        nothing = np.zeros((traits, strata))
        return Intercepts(np.full(traits, np.nan), nothing, nothing, np.full(traits, np.nan))

    def take(self, traits: np.ndarray) -> Intercepts:
        """-1 gives an unknown one."""
        last = vars(Intercepts.unknown(1, self.shares.shape[1]))
        return Intercepts(**{name: np.concatenate([own, last[name]])[traits] for name, own in vars(self).items()})


def estimate_intercepts(
    pairs: Pairs, training: np.ndarray, outcome: np.ndarray, weights: np.ndarray | None = None, threads: int = 1
) -> Intercepts:
    """From the traits' stored contrasts and the outcome's own, with its `Pairs.weights`.

    The mean product of a contrast is `intercept * noise + slope * ld`. Differences and sums give two such equations.
    """
    present = ~np.isnan(outcome[0])
    # The closer a pair's LD, the less genetics its difference has.
    weighted = np.vstack([STEP * outcome, pairs.noise, pairs.ld]) * pairs.r**2 * (1 if weights is None else weights)
    columns = np.where(present, np.vstack([weighted, present]), 0).astype(np.float32)
    parts = np.array_split(training, -(-len(training) // _TRAITS_AT_ONCE))
    sums = np.hstack([*ordered_map(lambda part: contrast_sums(part, columns, pairs.strata), parts, threads)])
    (products, noise, ld), counts = np.split(sums[:6], 3), sums[6]
    with np.errstate(invalid="ignore", divide="ignore"):
        leak, shares = ld[0].sum(axis=1) / ld[1].sum(axis=1), counts / counts.sum(axis=1, keepdims=True)

        def without_genetics(both: np.ndarray) -> np.ndarray:
            return both[0] - leak[:, None] * both[1]

        information = without_genetics(noise).sum(axis=1)
        value = without_genetics(products).sum(axis=1) / information
        unexplained = products - value[:, None] * noise
        slope = unexplained[1].sum(axis=1) / ld[1].sum(axis=1)
        residuals = without_genetics(unexplained - slope[:, None] * ld)
        influence = residuals / information[:, None] / np.sqrt(1 - shares)
        genetic = slope * ld[0].sum(axis=1) / information
        known = (counts.sum(axis=1) >= FEWEST_PAIRS) & ((shares**2).sum(axis=1) <= 1 / _FEWEST_STRATA)
    known &= (leak < _LARGEST_LEAK) & (ld[1].sum(axis=1) > 0) & (information > 0)
    influence, shares = (np.where(known[:, None], values, 0) for values in (influence, shares))
    return Intercepts(np.where(known, value, np.nan), influence, shares, np.where(known, genetic, np.nan))


def p_of_no_overlap(intercepts: Intercepts) -> float:
    """Whether any trait shares people with the outcome. NaN if none can be checked.

    The traits of one biobank share the same people, so their evidence adds up: the sum of their squared t is one
    statistic. The largest is the other, for a lone trait of another cohort. Flipping the sign of whole strata gives
    the distribution of both, however the traits correlate.

    An intercept beyond chance only has to be too large for an error in its genetic part. That error comes from the
    panel and is common to the traits, so their number does not count against it.
    """
    known = intercepts.take(np.flatnonzero(intercepts.standard_error > 0))
    if not len(known.value):
        return np.nan
    parts = known.influence + known.value[:, None] * known.shares
    lengths = np.linalg.norm(parts, axis=1)
    observed = known.value**2 / (lengths**2 + (_DOUBT_IN_SLOPE * known.genetic) ** 2)
    flips = np.random.default_rng(0).choice(np.array([-1, 1], dtype=np.float32), (_FLIPS, parts.shape[1]))
    chance = np.square(flips @ (parts / lengths[:, None]).T.astype(np.float32))
    as_large = min((combine(chance, axis=1) >= combine(observed)).sum() for combine in (np.sum, np.max))
    is_real = np.abs(known.value) >= BEYOND_CHANCE * known.standard_error
    doubted = np.abs(known.value) / np.hypot(known.standard_error, _DOUBT_IN_SLOPE * known.genetic)
    by_flips = min(2, len(observed)) * (int(as_large) + 1) / (_FLIPS + 1)
    return min(by_flips, max(math.erfc(doubted[is_real].max(initial=0) / 2**0.5), 1 / (_FLIPS + 1)))
