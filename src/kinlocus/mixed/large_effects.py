"""The full form, for variants whose effect is large enough to move the rest of the model.

The covariates, cut points and residual scale are refitted with the variant, at several genetic variances down to
zero. Only the Gaussian sites through which relatives inform one another stay as the null fit left them, so without
kinship this is the exact profile likelihood. For an overwhelming effect the sites are refitted too.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from kinlocus.kernels import posterior
from kinlocus.mixed import likelihood
from kinlocus.mixed.carriers import CarrierProfiles
from kinlocus.mixed.conditional import Data, Fit, fit_at
from kinlocus.mixed.null import Node, NullModel, residual_variance
from kinlocus.mixed.profiles import KNOTS, LevelProfile, Peak, ScaleProfile
from kinlocus.parallel import ordered_map

_NODES = 6
_FINE_NODES = 240
# Frozen sites err by about 0.015 SD for each unit of z times the latent variance that the variant explains.
_OVERWHELMING = 7.0
_WIDEST_PRIOR = 1e4
_LEVEL_KNOTS = 18
_KNOT_WEIGHTS = (-1.0) ** np.arange(_LEVEL_KNOTS) * np.r_[0.5, np.ones(_LEVEL_KNOTS - 2), 0.5]
_SHAPE_FIT = np.linalg.pinv(KNOTS[:, None] ** np.arange(1, 5))


class Posterior(NamedTuple):
    mean: float
    sd: float
    lower: float
    upper: float
    log_mass: float


class LargeEffects:
    def __init__(self, null: NullModel, prior_precision: float, threads: int = 1) -> None:
        self._data, self._prior_precision = null.data, prior_precision
        profile: Callable[[Data, Fit], LevelProfile | ScaleProfile] = (
            LevelProfile if null.data.level_count else ScaleProfile
        )
        self._central = profile(null.data, null.fit)
        self._profiles, self._to_fine, self._log_weights = [self._central], np.ones((1, 1)), np.zeros(1)
        if not null.has_random_effect:
            return

        # The likelihood is smooth in the log total variance, down to zero. The prior is not, so it is set aside.
        top = max(null.grid[-1].state.log_ratio + 0.2, null.fit.state.log_ratio + 0.4)
        span = _log_total_variance(top, null.data)
        nodes = chebyshev.chebpts1(_NODES)
        log_ratios = np.log(np.expm1((nodes + 1) * span / 2) * residual_variance(null.data)) / 2
        states = [node.state for node in null.grid]
        fits = list(ordered_map(lambda log_ratio: fit_at(null.data, log_ratio, *states), log_ratios, threads))
        self._profiles = [profile(null.data, fit) for fit in fits]

        fine = np.linspace(min(null.grid[0].state.log_ratio, -2.5), top, _FINE_NODES)
        places = 2 * _log_total_variance(fine, null.data) / span - 1
        self._to_fine = chebyshev.chebvander(places, _NODES - 1) @ np.linalg.inv(
            chebyshev.chebvander(nodes, _NODES - 1)
        )
        sigmas = np.exp(fine + self._to_fine @ [np.log(fit.state.sigma) - fit.state.log_ratio for fit in fits])
        evidence = _evidence_curve(null, fits)(_log_total_variance(fine, null.data))
        self._log_weights = evidence + [null.data.sigma_prior(sigma)[0] for sigma in sigmas]
        self._log_weights -= np.logaddexp.reduce(self._log_weights)

    def modes(self, genotypes: np.ndarray, least_information: float) -> np.ndarray:
        """The likelihood's modes at the null's variance, for centred [variants, people] genotypes; NaN without one."""
        peaks = _peaks(self._central, genotypes, 0.0)
        return np.array([peak.mode if peak and peak.sd**-2 > least_information else np.nan for peak in peaks])

    def posteriors(self, genotypes: np.ndarray) -> np.ndarray:
        """The rows of a `Posterior`; NaN where it has no clear peak."""
        by_node = [_peaks(profile, genotypes, self._prior_precision) for profile in self._profiles]
        missing = Posterior(*[np.nan] * len(Posterior._fields))
        found = []
        for row, peaks in zip(genotypes, zip(*by_node, strict=True), strict=True):
            if self._is_overwhelming(row, peaks[len(peaks) // 2]):
                peaks = tuple(
                    self._propagate_with(row, profile.fit, self._prior_precision) for profile in self._profiles
                )
            found.append(self._mix(peaks) if all(peaks) else missing)
        return np.array(found).T

    def log_likelihood(self, genotypes: np.ndarray, places: np.ndarray, unit: float) -> np.ndarray:
        """One variant's log likelihood ratio at the ascending effects `unit sinh(places)`, with NaN if that fails."""
        count = _LEVEL_KNOTS if self._data.level_count else len(places)
        knots = places[0] + (places[-1] - places[0]) * (chebyshev.chebpts2(count) + 1) / 2
        effects = unit * np.sinh(knots if self._data.level_count else places)
        weighted = [profile.fit.precision.blocks @ genotypes for profile in self._profiles]
        middle = len(weighted) // 2
        may_overwhelm = self._data.level_count and middle
        is_overwhelming = may_overwhelm and self._is_overwhelming(
            genotypes, self._profiles[middle].peak(genotypes, weighted[middle], 0.0)
        )
        rows = []
        for profile, product in zip(self._profiles, weighted, strict=True):
            across = upward = 1.0
            if is_overwhelming and (frozen := profile.peak(genotypes, product, 0.0)):
                # The curve keeps its shape, and is stretched to the peak that refitted sites give.
                refitted = self._propagate_with(genotypes, profile.fit, 0.0)
                across, upward = refitted.mode / frozen.mode, refitted.height / frozen.height
            rows.append(upward * profile.heights(genotypes, product, effects / across))
        heights = np.array(rows)
        if not np.isfinite(heights).all():
            return np.full(len(places), np.nan)
        if self._data.level_count:
            from scipy.interpolate import BarycentricInterpolator

            heights = BarycentricInterpolator(knots, heights, axis=1, wi=_KNOT_WEIGHTS)(places)
        return self._average(heights)

    def rare_log_likelihood(self, genotypes: np.ndarray, few: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """The same for a trait with levels and an allele with these few carriers, at effects that lead from zero."""
        return self._average(self._of_carriers.heights(genotypes, few, effects))

    @cached_property
    def _of_carriers(self) -> CarrierProfiles:
        return CarrierProfiles([profile.fit for profile in self._profiles])

    def _average(self, heights: np.ndarray) -> np.ndarray:
        """Over the genetic variance, from [profiles, effects] log likelihood ratios."""
        heights = self._to_fine @ heights + self._log_weights[:, None]
        highest = heights.max(axis=0)
        return highest + np.log(np.exp(heights - highest).sum(axis=0))

    def _is_overwhelming(self, genotypes: np.ndarray, peak: Peak | None) -> bool:
        if not self._data.level_count or len(self._profiles) == 1 or peak is None:
            return False
        stretch = likelihood.stretch(self._profiles[len(self._profiles) // 2].fit.state.sigma ** 2)
        return np.sqrt(2 * max(peak.height, 0)) * (peak.mode / stretch) ** 2 * genotypes.var() > _OVERWHELMING

    def _propagate_with(self, genotypes: np.ndarray, null: Fit, prior_precision: float) -> Peak:
        """EP with the variant in the model."""
        variance = 1 / max(prior_precision, 1 / _WIDEST_PRIOR)
        data = replace(self._data, design=np.c_[self._data.design, genotypes], effect_variance=variance)
        fit = fit_at(data, null.state.log_ratio, null.state)
        sd = float(np.linalg.norm(fit.precision.root_covariance[-1]))
        height = fit.log_posterior - null.log_posterior + np.log(np.sqrt(variance) / sd)
        return Peak(fit.coefficients[-1], sd, height, height - KNOTS**2 / 2)

    def _mix(self, peaks: tuple[Peak, ...]) -> Posterior:
        modes, sds, heights, at_knots = (np.array(field) for field in zip(*peaks, strict=True))
        # The signed root of twice the fall in height is nearly a straight line.
        falls = np.nan_to_num(heights[:, None] - at_knots, nan=KNOTS**2).clip(1e-3)
        shapes = (np.sqrt(2 * falls) / np.abs(KNOTS) - 1) @ _SHAPE_FIT.T

        heights = self._to_fine @ heights + self._log_weights
        weighty = heights > heights.max() - 10
        to_fine, heights = self._to_fine[weighty], heights[weighty, None]
        modes, sds, shapes = to_fine @ modes[:, None], np.exp(to_fine @ np.log(sds)[:, None]), to_fine @ shapes

        def log_density(effects: np.ndarray) -> np.ndarray:
            distance = (effects - modes) / sds
            bent = np.polynomial.polynomial.polyval(
                distance.clip(KNOTS[0], KNOTS[-1]), np.c_[np.ones(len(shapes)), shapes].T[..., None], False
            )
            return np.logaddexp.reduce(heights - (distance * bent) ** 2 / 2)

        rough = np.linspace((modes - 9 * sds).min(), (modes + 9 * sds).max(), 2 * posterior.GRID)
        logs = log_density(rough)
        first, last = np.flatnonzero(logs > logs.max() - 11)[[0, -1]]
        effects, step = np.linspace(
            rough[max(first - 1, 0)], rough[min(last + 1, len(rough) - 1)], posterior.GRID, retstep=True
        )
        logs = log_density(effects)
        density = np.exp((logs - logs.max()).clip(-60)).astype(np.float32)
        mean, sd, lower, upper = step * np.array(
            posterior.describe(density, *np.empty((2, posterior.GRID), np.float32))
        )
        return Posterior(
            effects[0] + mean, sd, effects[0] + lower, effects[0] + upper, logs.max() + np.log(density.sum() * step)
        )


def _peaks(profile: LevelProfile | ScaleProfile, genotypes: np.ndarray, prior_precision: float) -> list[Peak | None]:
    weighted = (profile.fit.precision.blocks @ genotypes.T).T
    return [profile.peak(*pair, prior_precision) for pair in zip(genotypes, weighted, strict=True)]


def _log_total_variance(log_ratio: Any, data: Data) -> np.ndarray:
    """In units of the residual variance."""
    return np.log1p(np.exp(2 * log_ratio) / residual_variance(data))


def _evidence_curve(null: NullModel, fits: list[Fit]) -> Callable[[np.ndarray], np.ndarray]:
    """The null's evidence by log total variance: from its own grid as far as that goes, and from `fits` beyond."""
    low, high = null.grid[0].state.log_ratio - 0.02, null.grid[-1].state.log_ratio + 0.02
    points: list[Fit | Node] = [*null.grid, *(fit for fit in fits if not low < fit.state.log_ratio < high)]
    points.sort(key=lambda point: point.state.log_ratio)
    places = [_log_total_variance(point.state.log_ratio, null.data) for point in points]
    return _spline(places, [point.log_posterior - null.data.sigma_prior(point.state.sigma)[0] for point in points])


def _spline(places: list[np.ndarray], values: list[float]) -> Callable[[np.ndarray], np.ndarray]:
    """The not-a-knot cubic through a few ascending points. Importing SciPy's would add a tenth to a small run."""
    knots = np.array(places)

    def basis(x: np.ndarray) -> np.ndarray:
        return np.c_[np.vander(x - knots.mean(), min(len(knots), 4)), np.maximum(x[:, None] - knots[2:-2], 0) ** 3]

    weights = np.linalg.solve(basis(knots), values)
    return lambda x: basis(x) @ weights
