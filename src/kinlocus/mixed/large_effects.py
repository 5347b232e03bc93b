"""The full form, for variants whose effect is large enough to move the rest of the model.

The covariates, cut points and residual scale are refitted with the variant, at several genetic variances down to
zero. Only the Gaussian sites through which relatives inform one another stay as the null fit left them, so without
kinship this is the exact profile likelihood. For an overwhelming effect, or with few people for each
coefficient, the sites are refitted too.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from kinlocus.kernels import posterior
from kinlocus.mixed import likelihood
from kinlocus.mixed.carriers import CarrierProfiles
from kinlocus.mixed.conditional import Fit, fit_at
from kinlocus.mixed.null import NullModel
from kinlocus.mixed.profiles import KNOTS, Peak
from kinlocus.mixed.variance_ranges import Profile, VarianceRange, VarianceRanges

# Frozen sites err by about 0.015 SD for each unit of z times the latent variance that the variant explains.
_OVERWHELMING = 7.0
# Maximising over the coefficients errs by up to an SD for each unit of z times their number over the people's.
_TOO_MANY_COEFFICIENTS = 0.3
_WIDEST_PRIOR = 1e4
_LEVEL_KNOTS = 18
_KNOT_WEIGHTS = (-1.0) ** np.arange(_LEVEL_KNOTS) * np.r_[0.5, np.ones(_LEVEL_KNOTS - 2), 0.5]
_SHAPE_FIT = np.linalg.pinv(KNOTS[:, None] ** np.arange(1, 5))
_SIDE_NODES = (np.arange(48) + 0.5) / 48
_NO_PEAK = Peak(np.nan, np.nan, np.nan, np.full(len(KNOTS), np.nan))


class Posterior(NamedTuple):
    mean: float
    sd: float
    lower: float
    upper: float
    log_mass: float
    log_tail_mass: float
    """On the less likely side of zero. Only good while zero is within a few SDs."""


class LargeEffects:
    def __init__(self, null: NullModel, prior_precision: float, threads: int = 1) -> None:
        self._data, self._prior_precision = null.data, prior_precision
        self._variances = VarianceRanges(null, threads)
        self._profiles = self._variances.first.profiles
        self._may_overwhelm = bool(null.data.level_count) and null.has_random_effect

    def modes(self, genotypes: np.ndarray, least_information: float) -> np.ndarray:
        """The likelihood's modes at the null's variance, for centred [variants, people] genotypes; NaN without one."""
        peaks = _peaks(self._variances.central, genotypes, 0.0)
        return np.array([peak.mode if peak and peak.sd**-2 > least_information else np.nan for peak in peaks])

    def posteriors(self, genotypes: np.ndarray) -> np.ndarray:
        """The rows of a `Posterior`; NaN where it has no clear peak."""
        by_node = [_peaks(profile, genotypes, self._prior_precision) for profile in self._profiles]
        return np.array(list(map(self._posterior, genotypes, zip(*by_node, strict=True), strict=True))).T

    def _posterior(self, genotypes: np.ndarray, first_peaks: Sequence[Peak | None]) -> Posterior:
        is_overwhelming = self._is_overwhelming(genotypes, first_peaks[len(first_peaks) // 2])
        precision = self._prior_precision

        def measure(variances: VarianceRange) -> list[np.ndarray]:
            peaks = first_peaks
            if is_overwhelming:
                peaks = [self._propagate_with(genotypes, profile.fit, precision) for profile in variances.profiles]
            elif variances is not self._variances.first:
                peaks = [_peaks(profile, genotypes[None], precision)[0] for profile in variances.profiles]
            return _fine_peaks(variances, [peak or _NO_PEAK for peak in peaks])

        heights, *peaks = self._variances.cover(measure)
        # A further range without a peak is left out.
        return _mix(heights, *peaks) if np.isfinite(heights[0, 0]) else Posterior(*[np.nan] * len(Posterior._fields))

    def log_likelihood(self, genotypes: np.ndarray, places: np.ndarray, unit: float) -> np.ndarray:
        """One variant's log likelihood ratio at the ascending effects `unit sinh(places)`, with NaN if that fails."""
        count = _LEVEL_KNOTS if self._data.level_count else len(places)
        knots = places[0] + (places[-1] - places[0]) * (chebyshev.chebpts2(count) + 1) / 2
        effects = unit * np.sinh(knots if self._data.level_count else places)
        is_overwhelming = self._may_overwhelm and self._is_overwhelming(
            genotypes, _peaks(self._profiles[len(self._profiles) // 2], genotypes[None], 0.0)[0]
        )

        def curve(profile: Profile) -> np.ndarray:
            product, across, upward = profile.fit.precision.blocks @ genotypes, 1.0, 1.0
            if is_overwhelming and (frozen := profile.peak(genotypes, product, 0.0)):
                # The curve keeps its shape, and is stretched to the peak that refitted sites give.
                refitted = self._propagate_with(genotypes, profile.fit, 0.0)
                across, upward = refitted.mode / frozen.mode, refitted.height / frozen.height
            return upward * profile.heights(genotypes, product, effects / across)

        def measure(variances: VarianceRange) -> list[np.ndarray]:
            heights = np.array([curve(profile) for profile in variances.profiles])
            if not np.isfinite(heights).all():
                heights = np.full((len(heights), len(places)), np.nan)
            elif self._data.level_count:
                from scipy.interpolate import BarycentricInterpolator

                heights = BarycentricInterpolator(knots, heights, axis=1, wi=_KNOT_WEIGHTS)(places)
            return [variances.weigh(heights)]

        heights = self._variances.cover(measure)[0]
        return _summed(heights[np.isfinite(heights[:, 0])]) if np.isfinite(heights[0, 0]) else heights[0]

    def rare_log_likelihood(self, genotypes: np.ndarray, few: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """The same for a trait with levels and an allele with these few carriers, at effects that lead from zero."""
        return _summed(self._variances.first.weigh(self._of_carriers.heights(genotypes, few, effects)))

    @cached_property
    def _of_carriers(self) -> CarrierProfiles:
        return CarrierProfiles([profile.fit for profile in self._profiles])

    def _is_overwhelming(self, genotypes: np.ndarray, peak: Peak | None) -> bool:
        if not self._may_overwhelm or peak is None:
            return False
        fit, z = self._profiles[len(self._profiles) // 2].fit, np.sqrt(2 * max(peak.height, 0))
        explained = (peak.mode / likelihood.stretch(fit.state.sigma**2)) ** 2 * genotypes.var()
        coefficients = fit.precision.data_share.sum() / len(genotypes)
        return z * explained > _OVERWHELMING or z * coefficients > _TOO_MANY_COEFFICIENTS

    def _propagate_with(self, genotypes: np.ndarray, null: Fit, prior_precision: float) -> Peak:
        """EP with the variant in the model."""
        variance = 1 / max(prior_precision, 1 / _WIDEST_PRIOR)
        data = replace(self._data, design=np.c_[self._data.design, genotypes], effect_variance=variance)
        fit = fit_at(data, null.state.log_ratio, null.state)
        sd = float(np.linalg.norm(fit.precision.root_covariance[-1]))
        height = fit.log_posterior - null.log_posterior + np.log(np.sqrt(variance) / sd)
        return Peak(fit.coefficients[-1], sd, height, height - KNOTS**2 / 2)


def _summed(heights: np.ndarray) -> np.ndarray:
    """Over the genetic variance, in logs."""
    highest = heights.max(axis=0)
    return highest + np.log(np.exp(heights - highest).sum(axis=0))


def _fine_peaks(variances: VarianceRange, peaks: list[Peak]) -> list[np.ndarray]:
    """Columns of the weighted height, the mode and the SD at each fine node, and the coefficients of the shape."""
    modes, sds, heights, at_knots = (np.array(field) for field in zip(*peaks, strict=True))
    # The signed root of twice the fall in height is nearly a straight line.
    falls = np.nan_to_num(heights[:, None] - at_knots, nan=KNOTS**2).clip(1e-3)
    shapes, to_fine = (np.sqrt(2 * falls) / np.abs(KNOTS) - 1) @ _SHAPE_FIT.T, variances.to_fine
    return [
        variances.weigh(heights[:, None]),
        to_fine @ modes[:, None],
        np.exp(to_fine @ np.log(sds)[:, None]),
        to_fine @ shapes,
    ]


def _mix(*fine_peaks: np.ndarray) -> Posterior:
    weighty = fine_peaks[0][:, 0] > np.nanmax(fine_peaks[0]) - 10
    heights, modes, sds, shapes = (array[weighty] for array in fine_peaks)

    def log_density(effects: np.ndarray) -> np.ndarray:
        distance = (effects - modes) / sds
        bent = np.polynomial.polynomial.polyval(
            distance.clip(KNOTS[0], KNOTS[-1]), np.c_[np.ones(len(shapes)), shapes].T[..., None], False
        )
        return _summed(heights - (distance * bent) ** 2 / 2)

    rough = np.linspace((modes - 9 * sds).min(), (modes + 9 * sds).max(), 2 * posterior.GRID)
    logs = log_density(rough)
    first, last = np.flatnonzero(logs > logs.max() - 11)[[0, -1]]
    effects, step = np.linspace(
        rough[max(first - 1, 0)], rough[min(last + 1, len(rough) - 1)], posterior.GRID, retstep=True
    )
    logs = log_density(effects)
    density = np.exp((logs - logs.max()).clip(-60)).astype(np.float32)
    mean, sd, lower, upper = step * np.array(posterior.describe(density, *np.empty((2, posterior.GRID), np.float32)))
    start, log_mass = effects[0], logs.max() + np.log(density.sum() * step)
    log_sides = [
        _summed(log_density(end * _SIDE_NODES)) + np.log(abs(end) / len(_SIDE_NODES))
        for end in (min(start, -sd), max(effects[-1], sd))
    ]
    return Posterior(start + mean, sd, start + lower, start + upper, log_mass, min(log_sides))


def _peaks(profile: Profile, genotypes: np.ndarray, prior_precision: float) -> list[Peak | None]:
    weighted = (profile.fit.precision.blocks @ genotypes.T).T
    return [profile.peak(*pair, prior_precision) for pair in zip(genotypes, weighted, strict=True)]
