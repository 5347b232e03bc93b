"""The null model's parameters in the user's units, averaged over the variance grid."""

from typing import NamedTuple

import numpy as np
from scipy import special

from kinlocus.mixed import likelihood
from kinlocus.mixed.null import NullModel, heritability

_TAILS = (0.025, 0.975)


class Estimate(NamedTuple):
    """A posterior mean and SD, and the central 95% interval."""

    mean: float
    sd: float
    lower: float
    upper: float


class NullSummary(NamedTuple):
    baseline: list[Estimate]
    """With every covariate at zero: the cut points, or a quantitative trait's intercept."""
    covariates: list[Estimate]
    variances: dict[str, Estimate]
    """Those of `sigma`, `sigma_e` and `heritability` that the model has."""


def summarise_null(null: NullModel) -> NullSummary:
    levels, covariates = null.data.level_count, len(null.covariate_sd)
    slopes = np.eye(covariates, 1 + covariates + max(levels - 2, 0), 1) / null.covariate_sd[:, None]
    intercept = np.eye(1, slopes.shape[1]) - null.covariate_mean @ slopes
    baseline = (
        np.pad(likelihood.cuts_from_gaps(levels), ((0, 0), (1 + covariates, 0))) - intercept if levels else intercept
    )

    log_weights = np.array([node.log_posterior for node in null.grid])
    weights = np.exp(log_weights - np.logaddexp.reduce(log_weights))

    def linear(row: np.ndarray, offset: float = 0.0) -> Estimate:
        means = np.array([row @ node.parameters for node in null.grid]) * null.response_sd + offset
        sds = np.sqrt([row @ node.covariance @ row for node in null.grid]) * null.response_sd
        points = np.linspace((means - 4 * sds).min(), (means + 4 * sds).max(), 2000)
        below = special.ndtr((points[:, None] - means) / sds) @ weights
        mean = weights @ means
        return _estimate(mean, weights @ (sds**2 + (means - mean) ** 2), below, points)

    return NullSummary(
        [linear(row, null.response_mean) for row in baseline], [linear(row) for row in slopes], _variances(null)
    )


def _variances(null: NullModel) -> dict[str, Estimate]:
    residual_sds = np.array([np.sqrt(node.state.noise[0]) for node in null.grid])
    # The common scale of a quantitative trait varies about each node as a sample SD does.
    scale_spread = 0.0 if null.data.level_count else (2 * (len(null.order) - null.data.design.shape[1])) ** -0.5
    if not null.has_random_effect:
        only = np.log(residual_sds * null.response_sd)
        return {} if null.data.level_count else {"sigma_e": _from_logs(only, np.ones(1), scale_spread)}

    nodes = np.array([node.state.log_ratio for node in null.grid])
    step = nodes[1] - nodes[0]
    ratios = np.linspace(nodes[0] - step, nodes[-1] + step, 400)
    slopes = np.interp(ratios, nodes, [node.slope for node in null.grid])
    rough = (np.cumsum(slopes) - slopes / 2) * (ratios[1] - ratios[0])
    misses = np.array([node.log_posterior for node in null.grid]) - np.interp(nodes, ratios, rough)
    weights = special.softmax(rough + np.interp(ratios, nodes, misses))

    shares = heritability(ratios, null.data)
    found = {"heritability": _from_points(shares, weights)}
    if null.data.level_count:
        return {"sigma": _from_points(np.exp(ratios), weights), **found}
    log_totals = np.log(np.hypot(residual_sds, [node.state.sigma for node in null.grid]) * null.response_sd)
    totals = np.interp(ratios, nodes, log_totals)
    return {
        "sigma": _from_logs(totals + np.log(shares) / 2, weights, scale_spread),
        "sigma_e": _from_logs(totals + np.log1p(-shares) / 2, weights, scale_spread),
        **found,
    }


def _from_logs(logs: np.ndarray, weights: np.ndarray, spread: float) -> Estimate:
    deviates = special.ndtri((np.arange(200) + 0.5) / 200)
    return _from_points(np.exp(logs[:, None] + spread * deviates).ravel(), np.repeat(weights, 200) / 200)


def _from_points(values: np.ndarray, weights: np.ndarray) -> Estimate:
    order, mean = np.argsort(values), weights @ values
    return _estimate(
        mean, weights @ (values - mean) ** 2, np.cumsum(weights[order]) - weights[order] / 2, values[order]
    )


def _estimate(mean: float, variance: float, below: np.ndarray, points: np.ndarray) -> Estimate:
    return Estimate(float(mean), float(np.sqrt(variance)), *np.interp(_TAILS, below, points).tolist())
