"""A variant's likelihood at one genetic variance, with the covariates, cut points and residual scale refitted."""

from typing import NamedTuple

import numpy as np

from kinlocus.mixed import likelihood
from kinlocus.mixed.blocks import weighted_products
from kinlocus.mixed.conditional import Data, Fit, cavity, scale_freedom

# A peak's shape is measured at these distances, in SDs.
KNOTS = np.array([-6.5, -4.0, -2.0, 2.0, 4.0, 6.5])
_SLIGHT_MOVE = 0.05


class Peak(NamedTuple):
    """A log likelihood ratio, less the prior's penalty, around its mode."""

    mode: float
    sd: float
    height: float
    heights_at_knots: np.ndarray


class LevelProfile:
    """The likelihood in the effect, the coefficients and the gaps, for a trait with levels at one variance."""

    def __init__(self, data: Data, fit: Fit) -> None:
        self.fit, self._own = fit, fit.precision.blocks.diagonal()
        mean, self._variance = cavity(fit.state.noise, fit.state.working, fit.residual, self._own)
        self._edges = np.array(likelihood.level_edges(data.response, fit.state.cuts)) - mean
        self._at_rest = likelihood.log_likelihood(self._edges[0], self._edges[1], self._variance)

        # The coefficients are taken along the axes of `low_rank`, so that a large cohort needs no further matrix.
        low_rank, offsets = fit.precision.low_rank, -fit.gap_shift
        weighted = fit.precision.blocks @ offsets
        self._unshifted = offsets - weighted / self._own[:, None]
        self._gap_moves = np.array(likelihood.edge_slopes(data.response, data.level_count)) + self._unshifted
        of_gaps = self._unshifted.T @ weighted + np.diag(fit.state.gaps**-2.0)
        of_both = self._unshifted.T @ low_rank
        of_coefficients = np.eye(low_rank.shape[1]) - weighted_products(low_rank, 1 / self._own)
        self._curvature = np.block([[of_gaps, of_both], [of_both.T, of_coefficients]])

    def peak(self, genotypes: np.ndarray, weighted: np.ndarray, prior_precision: float) -> Peak | None:
        surface = self._surface(genotypes, weighted, prior_precision)
        top = surface.climb(np.zeros(len(surface.tilt)), 0, (np.zeros(()), self._at_rest))
        if top is None:
            return None
        sd = np.sqrt(top.covariance[0, 0])
        if sd * np.ptp(genotypes) < 0.15:  # No person moves far within so narrow a peak, so it is normal.
            return Peak(top.point[0], sd, top.height, top.height - KNOTS**2 / 2)
        at_knots = surface.evaluate(top.point + np.outer(KNOTS, top.covariance[0] / sd))[0]
        return Peak(top.point[0], sd, top.height, at_knots)

    def heights(self, genotypes: np.ndarray, weighted: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """The log likelihood ratio at ascending effects; NaN where the other parameters find no peak."""
        surface, heights = self._surface(genotypes, weighted, 0.0), np.full(len(effects), np.nan)
        at_rest = surface.curvature - surface.moves.hessian(self._at_rest)
        for outward in (np.flatnonzero(effects >= 0), np.flatnonzero(effects < 0)[::-1]):
            point, hessian = np.zeros(len(surface.tilt)), at_rest
            for index in outward:
                follow = np.r_[1, -np.linalg.solve(hessian[1:, 1:], hessian[1:, 0])]
                start = point + (effects[index] - point[0]) * follow
                if (top := surface.climb(start, 1, surface.evaluate(start))) is None:
                    break
                point, hessian, heights[index] = top.point, top.hessian, top.height
        return heights

    def _surface(self, genotypes: np.ndarray, weighted: np.ndarray, prior_precision: float) -> _Surface:
        shifts = weighted / self._own
        low_rank, unshifted = self.fit.precision.low_rank, genotypes - shifts
        own_moves = np.concatenate([np.broadcast_to(-shifts[:, None], (2, len(shifts), 1)), self._gap_moves], axis=2)
        moves = _Moves(own_moves, low_rank, -1 / self._own)
        border = np.r_[unshifted @ weighted + prior_precision, weighted @ self._unshifted, unshifted @ low_rank]
        curvature = np.block([[border], [border[1:, None], self._curvature]])
        # At the null fit only the effect has a slope.
        tilt = -moves.gradient(self._at_rest)
        tilt[0] += genotypes @ self.fit.residual
        return _Surface(self._edges, self._variance, self._at_rest.value, moves, curvature, tilt, self.fit.state.sigma)


class _Moves(NamedTuple):
    """How the parameters move each person's two edges: first the effect and the gaps, and then the coefficients."""

    apart: np.ndarray
    """[edges, people, effect and gaps]."""
    together: np.ndarray
    """[people, coefficients], to be multiplied by each person's `scale`."""
    scale: np.ndarray

    def at(self, points: np.ndarray) -> list[np.ndarray]:
        first = self.apart.shape[2]
        common = points[..., first:] @ self.together.T * self.scale
        return [common + points[..., :first] @ edge.T for edge in self.apart]

    def gradient(self, terms: likelihood.LogLikelihood) -> np.ndarray:
        return np.r_[terms.gradient(*self.apart), -(terms.slope * self.scale) @ self.together]

    def hessian(self, terms: likelihood.LogLikelihood) -> np.ndarray:
        weights = terms.lower_lower + terms.lower_upper, terms.upper_upper + terms.lower_upper
        across = ((weights[0] * self.apart[0].T + weights[1] * self.apart[1].T) * self.scale) @ self.together
        within = -weighted_products(self.together, terms.information * self.scale**2)
        return np.block([[terms.hessian(*self.apart), across], [across.T, within]])


class _Top(NamedTuple):
    point: np.ndarray
    height: float
    hessian: np.ndarray
    """Negated, in every parameter."""
    covariance: np.ndarray
    """Of the parameters that were free."""


class _Surface(NamedTuple):
    """One variant's log likelihood ratio. A point is the effect, and then the moves of the other parameters."""

    edges: np.ndarray
    variance: np.ndarray
    at_rest: np.ndarray
    moves: _Moves
    curvature: np.ndarray
    tilt: np.ndarray
    sigma: float

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, likelihood.LogLikelihood]:
        lower, upper = (edge + move for edge, move in zip(self.edges, self.moves.at(points), strict=True))
        terms = likelihood.log_likelihood(lower, upper, self.variance)
        rest = ((self.tilt - points @ self.curvature / 2) * points).sum(axis=-1)
        return (terms.value - self.at_rest).sum(axis=-1) + rest, terms

    def climb(self, point: np.ndarray, held: int, there: tuple[np.ndarray, likelihood.LogLikelihood]) -> _Top | None:
        """Newton's method in all but the first `held` parameters."""
        height, terms = there
        for _ in range(40 if np.isfinite(height) else 0):
            hessian = self.curvature - self.moves.hessian(terms)
            covariance = np.linalg.inv(hessian[held:, held:])
            gradient = self.moves.gradient(terms) + self.tilt - self.curvature @ point
            step = np.r_[np.zeros(held), covariance @ gradient[held:]]
            if not (covariance[0, 0] > 0 and gradient @ step >= 0):
                return None
            gain, furthest = gradient @ step, np.abs(self.moves.at(step)).max()
            # In a large cohort a step can be half an SD long and yet move nobody enough to change the curvature.
            if gain < (0.05 if held else 1e-3) or (gain < 0.25 and furthest < _SLIGHT_MOVE):
                return _Top(point + step, float(height + gain / 2), hessian, covariance)
            step /= max(1, furthest / (3 + self.sigma))
            while not (trial := self.evaluate(point + step))[0] >= height - 1e-6:
                step /= 2
            point, (height, terms) = point + step, trial
        return None


class ScaleProfile:
    """The same for a quantitative trait, where the residual scale integrates out."""

    def __init__(self, data: Data, fit: Fit) -> None:
        self.fit, self._freedom = fit, scale_freedom(fit)

    def peak(self, genotypes: np.ndarray, weighted: np.ndarray, prior_precision: float) -> Peak | None:
        score, information = self._quadratic(genotypes, weighted)

        def variance_left(effect: np.ndarray) -> np.ndarray:
            return 1 - effect * (2 * score - information * effect) / self._freedom

        def height(effect: np.ndarray) -> np.ndarray:
            return -(self._freedom * np.log(variance_left(effect)) + prior_precision * effect**2) / 2

        mode = score / information
        for _ in range(5):
            mode = score / (information + prior_precision * variance_left(mode))
        sd = (information / variance_left(mode) + prior_precision) ** -0.5
        return Peak(mode, sd, float(height(mode)), height(mode + sd * KNOTS))

    def heights(self, genotypes: np.ndarray, weighted: np.ndarray, effects: np.ndarray) -> np.ndarray:
        score, information = self._quadratic(genotypes, weighted)
        return -self._freedom / 2 * np.log1p(-effects * (2 * score - information * effects) / self._freedom)

    def _quadratic(self, genotypes: np.ndarray, weighted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        explained = np.square(genotypes @ self.fit.precision.low_rank).sum()
        return genotypes @ self.fit.residual, genotypes @ weighted - explained
