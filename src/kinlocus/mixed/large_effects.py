"""The full form, for variants whose effect is large enough to move the rest of the model.

The covariates, cut points and residual scale are refitted with the variant, at several genetic variances down to
zero. Only the Gaussian sites through which relatives inform one another stay as the null fit left them, so without
kinship this is the exact profile likelihood. For an overwhelming effect the sites are refitted too.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from kinlocus.kernels import posterior
from kinlocus.mixed import likelihood
from kinlocus.mixed.conditional import Data, Fit, cavity, fit_at, scale_freedom, sd_prior
from kinlocus.mixed.null import Node, NullModel, residual_variance

_NODES = 6
_FINE_NODES = 240
# Frozen sites err by about 0.015 SD for each unit of z times the latent variance that the variant explains.
_OVERWHELMING = 7.0
_WIDEST_PRIOR = 1e4
# A peak's shape is measured at these distances, in SDs.
_KNOTS = np.array([-6.5, -4.0, -2.0, 2.0, 4.0, 6.5])
_SHAPE_FIT = np.linalg.pinv(_KNOTS[:, None] ** np.arange(1, 5))


class Peak(NamedTuple):
    """A log likelihood ratio, less the prior's penalty, around its mode."""

    mode: float
    sd: float
    height: float
    heights_at_knots: np.ndarray


class Posterior(NamedTuple):
    mean: float
    sd: float
    lower: float
    upper: float
    log_mass: float


class _LevelProfile:
    """The likelihood in the effect, the coefficients and the gaps, for a trait with levels at one variance."""

    def __init__(self, data: Data, fit: Fit) -> None:
        self.fit, self._own = fit, fit.precision.blocks.diagonal()
        mean, self._variance = cavity(fit.state.noise, fit.state.working, fit.residual, self._own)
        self._edges = np.array(likelihood.level_edges(data.response, fit.state.cuts)) - mean
        self._at_rest = likelihood.log_likelihood(self._edges[0], self._edges[1], self._variance)

        self._offsets = np.c_[data.design, -fit.gap_shift]
        weighted = fit.precision.blocks @ self._offsets
        self._shifts = weighted / self._own[:, None]
        gap_moves = np.array(likelihood.edge_slopes(data.response, data.level_count)) - fit.gap_shift
        self._moves = np.pad(gap_moves, ((0, 0), (0, 0), (data.design.shape[1], 0))) - self._shifts
        prior = np.diag(np.r_[1 / fit.precision.prior_variance, fit.state.gaps**-2.0])
        self._curvature = (self._offsets - self._shifts).T @ weighted + prior

    def peak(self, genotypes: np.ndarray, weighted: np.ndarray, prior_precision: float) -> Peak | None:
        shifts = weighted / self._own
        moves = np.concatenate([np.broadcast_to(-shifts[:, None], (2, len(shifts), 1)), self._moves], axis=2)
        border = np.r_[(genotypes - shifts) @ weighted + prior_precision, weighted @ (self._offsets - self._shifts)]
        curvature = np.block([[border], [border[1:, None], self._curvature]])
        # At the null fit only the effect has a slope.
        tilt = -self._at_rest.gradient(*moves)
        tilt[0] += genotypes @ self.fit.residual

        def evaluate(points: np.ndarray) -> tuple[np.ndarray, likelihood.LogLikelihood]:
            lower, upper = (edge + points @ move.T for edge, move in zip(self._edges, moves, strict=True))
            terms = likelihood.log_likelihood(lower, upper, self._variance)
            rest = ((tilt - points @ curvature / 2) * points).sum(axis=-1)
            return (terms.value - self._at_rest.value).sum(axis=-1) + rest, terms

        point, height, terms = np.zeros(len(tilt)), np.zeros(()), self._at_rest
        for _ in range(40):
            covariance = np.linalg.inv(curvature - terms.hessian(*moves))
            gradient = terms.gradient(*moves) + tilt - curvature @ point
            step = covariance @ gradient
            if not (covariance[0, 0] > 0 and gradient @ step >= 0):
                return None
            if gradient @ step < 1e-3:
                point, height, sd = point + step, height + gradient @ step / 2, np.sqrt(covariance[0, 0])
                return Peak(point[0], sd, float(height), evaluate(point + np.outer(_KNOTS, covariance[0] / sd))[0])
            step /= max(1, np.abs(moves @ step).max() / (3 + self.fit.state.sigma))
            while not (trial := evaluate(point + step))[0] >= height - 1e-6:
                step /= 2
            point, (height, terms) = point + step, trial
        return None


class _ScaleProfile:
    """The same for a quantitative trait, where the residual scale integrates out."""

    def __init__(self, data: Data, fit: Fit) -> None:
        self.fit, self._freedom = fit, scale_freedom(fit)

    def peak(self, genotypes: np.ndarray, weighted: np.ndarray, prior_precision: float) -> Peak | None:
        score = genotypes @ self.fit.residual
        information = genotypes @ weighted - np.square(genotypes @ self.fit.precision.low_rank).sum()

        def variance_left(effect: np.ndarray) -> np.ndarray:
            return 1 - effect * (2 * score - information * effect) / self._freedom

        def height(effect: np.ndarray) -> np.ndarray:
            return -(self._freedom * np.log(variance_left(effect)) + prior_precision * effect**2) / 2

        mode = score / information
        for _ in range(5):
            mode = score / (information + prior_precision * variance_left(mode))
        sd = (information / variance_left(mode) + prior_precision) ** -0.5
        return Peak(mode, sd, float(height(mode)), height(mode + sd * _KNOTS))


class LargeEffects:
    def __init__(self, null: NullModel, prior_precision: float) -> None:
        self._data, self._prior_precision = null.data, prior_precision
        profile: Callable[[Data, Fit], _LevelProfile | _ScaleProfile] = (
            _LevelProfile if null.data.level_count else _ScaleProfile
        )
        self._central = profile(null.data, null.fit)
        self._profiles, self._to_fine, self._log_weights = [self._central], np.ones((1, 1)), np.zeros(1)
        if not null.has_random_effect:
            return

        # The likelihood is smooth in the log total variance, down to zero. The prior is not, so it is set aside.
        top = max(null.grid[-1].state.log_ratio + 0.2, null.fit.state.log_ratio + 0.4)
        span = _log_total_variance(top, null.data)
        nodes = chebyshev.chebpts1(_NODES)
        fits = []
        for log_ratio in np.log(np.expm1((nodes + 1) * span / 2) * residual_variance(null.data)) / 2:
            nearest = min(null.grid, key=lambda node: abs(node.state.log_ratio - log_ratio))
            fits.append(fit_at(null.data, log_ratio, nearest.state))
        self._profiles = [profile(null.data, fit) for fit in fits]

        fine = np.linspace(min(null.grid[0].state.log_ratio, -2.5), top, _FINE_NODES)
        places = 2 * _log_total_variance(fine, null.data) / span - 1
        self._to_fine = chebyshev.chebvander(places, _NODES - 1) @ np.linalg.inv(
            chebyshev.chebvander(nodes, _NODES - 1)
        )
        sigmas = np.exp(fine + self._to_fine @ [np.log(fit.state.sigma) - fit.state.log_ratio for fit in fits])
        evidence = _evidence_curve(null, fits)(_log_total_variance(fine, null.data))
        self._log_weights = evidence + [sd_prior(sigma)[0] for sigma in sigmas]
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
                peaks = tuple(self._propagate_with(row, profile.fit) for profile in self._profiles)
            found.append(self._mix(peaks) if all(peaks) else missing)
        return np.array(found).T

    def _is_overwhelming(self, genotypes: np.ndarray, peak: Peak | None) -> bool:
        if not self._data.level_count or len(self._profiles) == 1 or peak is None:
            return False
        stretch = likelihood.stretch(self._profiles[len(self._profiles) // 2].fit.state.sigma ** 2)
        return np.sqrt(2 * max(peak.height, 0)) * (peak.mode / stretch) ** 2 * genotypes.var() > _OVERWHELMING

    def _propagate_with(self, genotypes: np.ndarray, null: Fit) -> Peak:
        """EP with the variant in the model."""
        variance = 1 / max(self._prior_precision, 1 / _WIDEST_PRIOR)
        data = replace(self._data, design=np.c_[self._data.design, genotypes], effect_variance=variance)
        fit = fit_at(data, null.state.log_ratio, null.state)
        sd = float(np.linalg.norm(fit.precision.root_covariance[-1]))
        height = fit.log_posterior - null.log_posterior + np.log(np.sqrt(variance) / sd)
        return Peak(fit.coefficients[-1], sd, height, height - _KNOTS**2 / 2)

    def _mix(self, peaks: tuple[Peak, ...]) -> Posterior:
        modes, sds, heights, at_knots = (np.array(field) for field in zip(*peaks, strict=True))
        # The signed root of twice the fall in height is nearly a straight line.
        falls = np.nan_to_num(heights[:, None] - at_knots, nan=_KNOTS**2).clip(1e-3)
        shapes = (np.sqrt(2 * falls) / np.abs(_KNOTS) - 1) @ _SHAPE_FIT.T

        heights = self._to_fine @ heights + self._log_weights
        weighty = heights > heights.max() - 10
        to_fine, heights = self._to_fine[weighty], heights[weighty, None]
        modes, sds, shapes = to_fine @ modes[:, None], np.exp(to_fine @ np.log(sds)[:, None]), to_fine @ shapes

        def log_density(effects: np.ndarray) -> np.ndarray:
            distance = (effects - modes) / sds
            bent = np.polynomial.polynomial.polyval(
                distance.clip(_KNOTS[0], _KNOTS[-1]), np.c_[np.ones(len(shapes)), shapes].T[..., None], False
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


def _peaks(profile: _LevelProfile | _ScaleProfile, genotypes: np.ndarray, prior_precision: float) -> list[Peak | None]:
    weighted = (profile.fit.precision.blocks @ genotypes.T).T
    return [profile.peak(*pair, prior_precision) for pair in zip(genotypes, weighted, strict=True)]


def _log_total_variance(log_ratio: Any, data: Data) -> np.ndarray:
    """In units of the residual variance."""
    return np.log1p(np.exp(2 * log_ratio) / residual_variance(data))


def _evidence_curve(null: NullModel, fits: list[Fit]) -> Callable[[np.ndarray], np.ndarray]:
    """The null's evidence by log total variance: from its own grid as far as that goes, and from `fits` beyond."""
    from scipy.interpolate import CubicSpline

    low, high = null.grid[0].state.log_ratio - 0.02, null.grid[-1].state.log_ratio + 0.02
    points: list[Fit | Node] = [*null.grid, *(fit for fit in fits if not low < fit.state.log_ratio < high)]
    points.sort(key=lambda point: point.state.log_ratio)
    places = [_log_total_variance(point.state.log_ratio, null.data) for point in points]
    return CubicSpline(places, [point.log_posterior - sd_prior(point.state.sigma)[0] for point in points])
