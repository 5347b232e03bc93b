"""The model without a variant, fitted at one value of the genetic variance.

Each person is replaced by a Gaussian site: a working response with its own noise. For a quantitative trait the sites
are the data. For the others expectation propagation (EP) finds them, by matching each site to the person's likelihood
under the cavity, the distribution of their linear predictor given everybody else.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kinlocus.errors import FitError
from kinlocus.mixed import likelihood
from kinlocus.mixed.blocks import BlockDiagonal
from kinlocus.mixed.precision import Precision
from kinlocus.mixed.sites import LEAST_SITE_PRECISION, MOST_SITE_PRECISION, State, foresee

CUT_PRIOR_SD = 5.0
_SITE_TOLERANCE = 1e-6
_PRECISION_TOLERANCE = 2e-3
_MOST_FACTORISATIONS = 60
_MOST_SWEEPS = 25


@dataclass(frozen=True)
class Data:
    """One trait's people in block order."""

    response: np.ndarray
    """Level codes from 0, or standardised values."""
    level_count: int
    """0 for a quantitative trait."""
    design: np.ndarray
    """The intercept, then the standardised covariates, then a column for each level of some random intercepts."""
    kinship: BlockDiagonal
    """With several variance components, the sum of those in the blocks, each times its share."""
    shares: np.ndarray = field(default_factory=lambda: np.ones(1))
    """Each component's part of sigma squared."""
    column_shares: np.ndarray = field(default_factory=lambda: np.empty(0))
    """For each column of a random intercept, the share of its component."""
    typical: BlockDiagonal | None = None
    """How genotypes vary between the rows, where `kinship` does not say."""
    effect_variance: float | None = None
    """If given, the design's last column is a variant's centred genotypes, and this is the prior on its effect.
    A fit's `slope` does not allow for that."""

    @property
    def fixed_count(self) -> int:
        """The columns of the intercept and covariates."""
        return self.design.shape[1] - len(self.column_shares)

    def inverse_sds(self, sigma: float) -> float:
        """The sum of one over each component's SD."""
        return float(np.sum(self.shares**-0.5)) / sigma if sigma else 0.0

    def sigma_prior(self, sigma: float) -> tuple[float, float]:
        """The sum of every component's `sd_prior`, and its slope in log sigma."""
        value, slope = np.sum([sd_prior(sigma * share**0.5) for share in self.shares], axis=0)
        return value, slope


@dataclass(frozen=True)
class Fit:
    data: Data
    state: State
    precision: Precision
    residual: np.ndarray
    """P times the working responses. A variant's score is its product with the genotypes."""
    log_posterior: float
    slope: float
    """The derivative of `log_posterior` in `log_ratio`."""
    gap_shift: np.ndarray
    """How the working responses move with the gaps: [people, gaps]."""
    gap_information: np.ndarray

    @property
    def cavity(self) -> tuple[np.ndarray, np.ndarray]:
        return cavity(self.state.noise, self.state.working, self.residual, self.precision.diagonal)

    @property
    def coefficients(self) -> np.ndarray:
        return self.precision.coefficients(self.state.working)


def cavity(
    noise: np.ndarray, working: np.ndarray, residual: np.ndarray, diagonal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each linear predictor, given everybody else."""
    return working - residual / diagonal, np.maximum(1 / diagonal - noise, 0)


def fit_at(data: Data, log_ratio: float, start: State | None = None, *others: State) -> Fit:
    """`start` and `others` are states of earlier fits to the same people, in any order."""
    if data.level_count:
        return _propagate(data, log_ratio, foresee([start, *others], log_ratio) if start else _observed_shares(data))
    return _fit_gaussian(data, log_ratio)


class _ScaleSlopes(NamedTuple):
    """Derivatives of the evidence in the log SD of the kinship term and of the coefficients' prior."""

    kinship: float
    coefficients: float


def _scale_slopes(
    data: Data, precision: Precision, noise: np.ndarray, working: np.ndarray, residual: np.ndarray
) -> _ScaleSlopes:
    # Scaling all three variance terms at once has slope r'z - n, so the kinship's is what the other two leave.
    by_column = precision.coefficients(working) ** 2 / precision.prior_variance - precision.column_shares
    coefficients = by_column[: data.fixed_count].sum()
    of_noise = (residual**2 - precision.diagonal) @ noise
    return _ScaleSlopes(residual @ working - len(noise) - of_noise - coefficients, coefficients)


def sd_prior(sd: float) -> tuple[float, float]:
    """The log density of an inverse gamma (2, 1) SD on the log scale, and its slope."""
    return (-2 * np.log(sd) - 1 / sd, 1 / sd - 2) if sd else (0.0, 0.0)


def _fit_gaussian(data: Data, log_ratio: float) -> Fit:
    people, ratio = len(data.response), float(np.exp(log_ratio))
    fixed, of_fixed = data.fixed_count, np.r_[CUT_PRIOR_SD**2, np.ones(data.fixed_count - 1)]
    of_levels = ratio**2 * data.column_shares
    unit_blocks, unit_log_determinant = data.kinship.inverse_with(ratio**2, np.ones(people))

    # With the ratio fixed, the common scale only multiplies the blocks: no further factorisation is needed.
    inverse_sds = 1 + data.inverse_sds(ratio)
    scale = 1 / np.sqrt(1 + ratio**2)
    columns = np.c_[data.design, data.response]
    weighted = unit_blocks @ columns
    products = columns.T @ weighted
    for _ in range(_MOST_FACTORISATIONS):
        prior_precision = 1 / np.r_[of_fixed / scale**2, of_levels]
        covariance = np.linalg.inv(products[:-1, :-1] + np.diag(prior_precision))
        coefficients = covariance @ products[:-1, -1]
        misfit = np.r_[-coefficients, 1]
        squares = (columns @ misfit) @ (weighted @ misfit) + coefficients[fixed:] ** 2 @ prior_precision[fixed:]
        freedom = people - fixed + covariance.diagonal()[:fixed] @ prior_precision[:fixed]
        freedom += 2 + (2 * len(data.shares) if ratio else 0)
        root = np.sqrt(inverse_sds**2 + 4 * freedom * squares)
        scale, previous = (inverse_sds + root) / (2 * freedom), scale
        if abs(scale / previous - 1) < _SITE_TOLERANCE:
            break

    log_determinant = unit_log_determinant + 2 * people * np.log(scale)
    prior_variance = np.r_[of_fixed, of_levels * scale**2]
    blocks, weighted = unit_blocks.scaled(scale**-2), weighted / scale**2
    precision = Precision.build(blocks, log_determinant, data.design, prior_variance, weighted[:, :-1])
    state = State(log_ratio, np.full(people, scale**2), data.response, np.empty(0), ratio * scale)
    residual = weighted[:, -1] - precision.low_rank @ (precision.low_rank.T @ data.response)
    prior, prior_slope = data.sigma_prior(state.sigma)
    log_posterior = -(precision.log_determinant + residual @ data.response) / 2 + prior + sd_prior(scale)[0]
    slope = _scale_slopes(data, precision, state.noise, data.response, residual).kinship + prior_slope
    return Fit(data, state, precision, residual, log_posterior, slope, np.empty((people, 0)), np.empty((0, 0)))


def _observed_shares(data: Data) -> State:
    """Sites from the model with cut points alone."""
    below = np.cumsum(np.bincount(data.response))[:-1] / len(data.response)
    cuts = np.log(below / (1 - below))
    terms = likelihood.log_likelihood(*likelihood.level_edges(data.response, cuts), np.zeros(len(data.response)))
    noise = 1 / terms.information
    return State(-np.inf, noise, terms.slope * noise - cuts.mean(), np.diff(cuts), 0.0)


def _propagate(data: Data, log_ratio: float, start: State) -> Fit:
    sigma = float(np.exp(log_ratio))
    stretch = likelihood.stretch(sigma**2)
    of_fixed = np.r_[CUT_PRIOR_SD**2 / (data.level_count - 1), np.ones(data.fixed_count - 1)]
    prior_variance = np.r_[stretch**2 * of_fixed, sigma**2 * data.column_shares]
    if data.effect_variance is not None:
        prior_variance[-1] = data.effect_variance
    widening = stretch / likelihood.stretch(start.sigma**2)
    state = State(log_ratio, start.noise, start.working * widening, start.gaps * widening, sigma)

    # New site variances cost a factorisation, while new site means cost only a product: so settle the means between.
    damping, last_change = 1.0, np.inf
    # A large cohort's grid is so fine that its nodes differ by less than the usual tolerance.
    tolerance = min(_PRECISION_TOLERANCE, max(2 / len(data.response), 20 * _SITE_TOLERANCE))
    for _ in range(_MOST_FACTORISATIONS):
        blocks, log_determinant = data.kinship.inverse_with(sigma**2, state.noise)
        precision = Precision.build(blocks, log_determinant, data.design, prior_variance)
        near_enough = np.clip(last_change / 30, _SITE_TOLERANCE, _PRECISION_TOLERANCE / 2)
        fit, terms, imbalance = _settle_means(data, state, precision, near_enough)
        mean, variance = fit.cavity
        wanted = terms.information / np.maximum(1 - variance * terms.information, 1e-3)
        wanted = wanted.clip(LEAST_SITE_PRECISION, MOST_SITE_PRECISION)
        change = float(np.abs(wanted - 1 / state.noise).max() / wanted.max())
        if np.isnan(change):
            break
        if max(change, imbalance) < tolerance:
            fit, _, imbalance = _settle_means(data, fit.state, precision, _SITE_TOLERANCE)
            if imbalance < _PRECISION_TOLERANCE:
                return fit
        if change > 0.9 * last_change:
            damping = max(damping * 0.7, 0.2)
        noise, last_change = 1 / (damping * wanted + (1 - damping) / state.noise), change
        # With these means the new sites give the same fit, so that every step is one that can be taken back.
        state = State(log_ratio, noise, mean + fit.residual * (variance + noise), fit.state.gaps, sigma)
    raise FitError(f"The null model did not converge at sigma = {sigma:.3g}. Check the covariates and rare levels.")


def _settle_means(
    data: Data, state: State, precision: Precision, tolerance: float
) -> tuple[Fit, likelihood.LogLikelihood, float]:
    """Update the site means and the gaps under fixed site variances. Also returns the imbalance that is left."""
    to_cuts = likelihood.cuts_from_gaps(data.level_count)
    d_lower, d_upper = likelihood.edge_slopes(data.response, data.level_count)
    stretch = likelihood.stretch(state.sigma**2)
    cut_precision = (CUT_PRIOR_SD * stretch) ** -2
    diagonal, working, gaps = precision.diagonal, state.working, state.gaps

    last_working, last_gaps, last_distance, has_overshot = working, gaps, np.inf, False
    for sweep in range(_MOST_SWEEPS + 1):
        cuts, residual = to_cuts @ gaps, precision @ working
        mean, variance = cavity(state.noise, working, residual, diagonal)
        lower, upper = likelihood.level_edges(data.response, cuts)
        terms = likelihood.log_likelihood(lower - mean, upper - mean, variance)
        if sweep == 0:
            gap_shift = edge_shift(terms, d_lower, d_upper)
            weighted_shift = precision @ gap_shift
            gap_information = gap_shift.T @ (weighted_shift - terms.information[:, None] * gap_shift)
            gap_information += (
                np.diag(gaps**-2.0) + cut_precision * to_cuts.T @ to_cuts - terms.hessian(d_lower, d_upper)
            )

        correction = (terms.slope - residual) / diagonal
        gradient = terms.gradient(d_lower, d_upper) + 1 / gaps - cut_precision * cuts @ to_cuts
        gradient -= correction @ (weighted_shift - diagonal[:, None] * gap_shift)
        step = np.linalg.solve(gap_information, gradient)
        imbalance = max(np.abs(terms.slope - residual).max() * stretch, np.abs(step).max(initial=0))
        # Under site variances that are far too large a step overshoots. It is halved, and then they are renewed.
        distance = correction @ (terms.slope - residual) + abs(step @ gradient)
        if imbalance < tolerance or sweep == _MOST_SWEEPS or (has_overshot and distance < last_distance):
            break
        if sweep and not distance < last_distance:
            working, gaps, has_overshot = (working + last_working) / 2, (gaps + last_gaps) / 2, True
            continue
        last_working, last_gaps, last_distance = working, gaps, distance
        step = np.clip(step, -gaps / 2, stretch)
        working, gaps = working + correction + gap_shift @ step, gaps + step

    evidence = terms.value.sum() - precision.log_determinant / 2
    evidence += (residual**2 / diagonal - working * residual - np.log(diagonal)).sum() / 2
    prior, slope = data.sigma_prior(state.sigma)
    prior += np.log(gaps / stretch).sum() - cut_precision * cuts @ cuts / 2
    slopes = _scale_slopes(data, precision, state.noise, working, residual)
    slope += slopes.kinship + (slopes.coefficients + cut_precision * cuts @ cuts - len(gaps)) * (1 - stretch**-2)
    settled = State(state.log_ratio, state.noise, working, gaps, state.sigma)
    fit = Fit(data, settled, precision, residual, evidence + prior, slope, gap_shift, gap_information)
    return fit, terms, imbalance


def edge_shift(terms: likelihood.LogLikelihood, d_lower: np.ndarray, d_upper: np.ndarray) -> np.ndarray:
    """To a person's site, moving the edges is nearly a shift: their mean move, weighted by the information of each."""
    lower_weight, upper_weight = -terms.lower_lower - terms.lower_upper, -terms.upper_upper - terms.lower_upper
    share = np.clip(lower_weight / np.maximum(lower_weight + upper_weight, 1e-300), 0, 1)[:, None]
    return share * d_lower + (1 - share) * d_upper


def scale_freedom(fit: Fit) -> float:
    """The degrees of freedom with which a quantitative trait's scale follows its residuals, priors included."""
    inverse_sds = fit.state.noise[0] ** -0.5 + fit.data.inverse_sds(fit.state.sigma)
    return float(squared_residuals(fit) + inverse_sds / 2)


def squared_residuals(fit: Fit) -> float:
    """The generalised residual sum of squares."""
    penalties = fit.coefficients**2 / fit.precision.prior_variance
    return float(fit.residual @ fit.state.working - penalties[: fit.data.fixed_count].sum())
