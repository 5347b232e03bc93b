"""Pairs of variants in LD, at which two GWAS show whether they share people.

Shared people correlate the errors of two GWAS equally in every contrast of variants. Shared genetics correlates a
contrast in proportion to its LD score. The difference of two linked variants has a far smaller LD score than any single
variant, so it gives the cross-trait intercept of LD score regression with little extrapolation. Their sum gives the
slope.
"""

from dataclasses import dataclass

import numpy as np

from kinlocus.kernels.overlap import ABSENT, EVEN_PEOPLE, ODD_PEOPLE, correlations, pair_ld_scores, pair_up
from kinlocus.parallel import ordered_map
from kinlocus.scores.clumping import split_at_gaps
from kinlocus.scores.genotypes import PanelGenotypes

MOST_PAIRS, FEWEST_PAIRS = 100_000, 500
STEP = 0.25
"""Of a stored contrast. Rounding to it adds half a percent to the variance, and no bias."""
_LEVELS = np.array([0.97, 0.85, 0.7, 0.5, 0.3])  # nearer to 1, a difference is too sensitive to imputation and ancestry
_WINDOW, _LD_SAMPLES = 1_000_000, 2_000_000
_FEWEST_PEOPLE = 60
_FEWEST_STRATA, _MOST_STRATA, _FEWEST_IN_STRATUM = 20, 256, 25
_SURELY_TYPICAL, _MOST_DEVIATIONS, _SD_PER_MEDIAN = 10.0, 5.0, 1.4826
_SAME_PRECISION, _MOST_WEIGHT = 1.25, 5.0
_SMALL_Z, _LEAST_SHARE_SMALL = 0.5, 0.02


@dataclass(frozen=True)
class Pairs:
    """In genome order. Arrays of [2, pairs] are for the difference and then the sum."""

    variants: np.ndarray
    """[pairs, 2]. No variant is in two."""
    r: np.ndarray
    """The correlation by which the contrasts are signed and scaled."""
    noise: np.ndarray
    """[2, pairs]: the variance of a contrast's error, near 1. Like `ld`, it is only right on average."""
    ld: np.ndarray
    """[2, pairs]: LD scores."""
    strata: np.ndarray
    """The first pair of each nearly independent stretch of the genome, and then the number of pairs."""

    def __len__(self) -> int:
        return len(self.r)

    def contrasts(self, z: np.ndarray) -> np.ndarray:
        """[2, pairs] from each variant's z, with NaN for a pair that is lacking or at an outlying locus."""
        first, second = z[self.variants.T]
        second, size = second * np.sign(self.r), np.abs(self.r)
        with np.errstate(invalid="ignore"):
            values = np.array([(first - second) / np.sqrt(2 - 2 * size), (first + second) / np.sqrt(2 + 2 * size)])
        present = np.isfinite(values[0])
        # A file of top hits has no small z, and its errors are selected ones.
        if not present.any() or (np.abs(first[present]) < _SMALL_Z).mean() < _LEAST_SHARE_SMALL:
            return np.full_like(values, np.nan)
        limit = max(_SURELY_TYPICAL, _MOST_DEVIATIONS * _SD_PER_MEDIAN * float(np.median(np.abs(values[1, present]))))
        return np.where((np.abs(values) < limit).all(axis=0), values, np.nan)

    def weights(self, information: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """0 for a pair whose variants differ in effective N. From each one's 1 / SE2 and variance, or NaN.

        Genetics cancels only in the difference of equally precise variants. Where two GWAS vary alike in precision, as
        through shared arrays or imputation, it would pass for overlap. The other pairs stand in for those left out,
        class by class of precision, since the shared people may be in only some variants.
        """
        information, variance = (np.log(values[self.variants.T]) for values in (information, variance))
        gaps = np.abs(np.subtract(*(information - variance)))
        # An unknown ratio of two variances lies between r2 and its inverse.
        least_gaps = np.abs(np.subtract(*information)) + 2 * np.log(np.abs(self.r))
        alike = ~(np.where(np.isnan(gaps), least_gaps, gaps) > np.log(_SAME_PRECISION))
        precision = information - np.nan_to_num(variance)
        precision[:, np.isnan(least_gaps)] = np.nan  # a class of their own
        classes = np.unique(np.floor(precision), return_inverse=True)[1].reshape(2, -1)
        everyone, kept = np.bincount(classes.ravel()), np.bincount(classes.ravel(), np.tile(alike, 2))
        return alike * np.minimum(everyone / np.maximum(kept, 1), _MOST_WEIGHT)[classes].mean(axis=0)


def to_bytes(contrasts: np.ndarray) -> np.ndarray:
    steps = np.rint(contrasts / STEP)
    return np.where((np.abs(steps) < -ABSENT).all(axis=0), steps, ABSENT).astype(np.int8)


def choose_pairs(genotypes: PanelGenotypes, places: np.ndarray, eligible: np.ndarray, threads: int = 1) -> Pairs | None:
    """Common `eligible` variants, spread over the genome. None if the panel has too little LD.

    Half of the people choose the pairs and the others measure them, so that the choice does not inflate r.
    """
    words, people = genotypes.rows, genotypes.people
    frequency = np.minimum(genotypes.mean, 2 - genotypes.mean) / 2
    candidates = np.flatnonzero(eligible & (frequency >= 0.05))
    if people < _FEWEST_PEOPLE or len(candidates) < 2 * FEWEST_PAIRS:
        return None
    cell = -(-len(candidates) // MOST_PAIRS)

    def paired(run: np.ndarray) -> np.ndarray:
        return pair_up(words, people, run, places, cell, _WINDOW // 2, _LEVELS, EVEN_PEOPLE)

    pairs = np.vstack([*ordered_map(paired, split_at_gaps(candidates, places, _WINDOW // 2), threads)])
    pairs = pairs[pairs[:, 0] >= 0]
    r, measured = (correlations(words, people, pairs, half) for half in (EVEN_PEOPLE, ODD_PEOPLE))
    varies = ~np.isnan(measured)
    pairs, r, measured = pairs[varies], r[varies], measured[varies]
    if len(pairs) < FEWEST_PAIRS:
        return None
    background = np.flatnonzero(frequency >= 0.01)
    starts, stops = (np.searchsorted(places[background], places[pairs[:, 0]] + end) for end in (-_WINDOW, _WINDOW))
    steps = (stops - starts) * len(pairs) // _LD_SAMPLES + 1
    samples = np.column_stack([starts + np.random.default_rng(0).integers(steps), stops, steps])

    def ld_scores(some: np.ndarray) -> np.ndarray:
        return pair_ld_scores(words, people, pairs[some], measured[some], background, samples[some], ODD_PEOPLE)

    ld = np.hstack([*ordered_map(ld_scores, np.array_split(np.arange(len(pairs)), threads), threads)])
    signs = np.array([[-1], [1]]) * np.sign(r)
    scale = 2 + 2 * signs * r
    stretches = min(len(np.unique(places[pairs[:, 0]] // (2 * _WINDOW))), len(pairs) // _FEWEST_IN_STRATUM)
    strata = np.linspace(0, len(pairs), np.clip(stretches, _FEWEST_STRATA, _MOST_STRATA) + 1).astype(np.int64)
    return Pairs(pairs, r, (2 + 2 * signs * measured) / scale, np.where(r > 0, ld, ld[::-1]) / scale, strata)
