"""The null model's parameters in the user's units, averaged over the variance grid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from kinlocus.mixed import likelihood
from kinlocus.mixed.components import Component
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
    """Those of `sigma`, `sigma_e` and `heritability` that the model has; with components, see `summarise_sds`."""


class Draws(NamedTuple):
    """Equally likely values of the parameters in the user's units, each [draws, any]."""

    baseline: np.ndarray
    covariates: np.ndarray
    sigma: np.ndarray
    """The SD of all random effects together."""


class _Normals(NamedTuple):
    """The baseline and the covariates' effects, as a mixture of normals."""

    weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray
    sigmas: np.ndarray
    central_covariance: np.ndarray


def _normals(null: NullModel, basis: np.ndarray | None) -> _Normals:
    levels, covariates, columns = null.data.level_count, len(null.covariate_sd), null.data.design.shape[1]
    slopes = np.eye(covariates, columns + max(levels - 2, 0), 1) / null.covariate_sd[:, None]
    intercept = np.eye(1, slopes.shape[1]) - null.covariate_mean @ slopes
    baseline = np.pad(likelihood.cuts_from_gaps(levels), ((0, 0), (columns, 0))) - intercept if levels else intercept
    rows = np.r_[baseline, slopes if basis is None else basis @ slopes] * null.response_sd

    if null.joint:
        nodes, from_nodes = null.joint.nodes, null.joint.from_nodes
        weights = np.full(len(from_nodes), 1 / len(from_nodes))
    else:
        nodes, from_nodes = list(null.grid), np.eye(len(null.grid))
        weights = special.softmax([node.log_posterior for node in nodes])
    means = from_nodes @ [rows @ node.parameters for node in nodes]
    means[:, : len(baseline)] += null.response_mean
    sds = np.exp(from_nodes @ np.log([np.einsum("ij,ij->i", rows @ node.covariance, rows) for node in nodes]) / 2)
    sigmas = from_nodes @ [node.state.sigma for node in nodes] * null.response_sd
    return _Normals(weights, means, sds, sigmas, rows @ null.grid[null.centre].covariance @ rows.T)


def summarise_null(null: NullModel, basis: np.ndarray | None = None) -> NullSummary:
    """`basis` turns the coefficients of the fitted columns into those to report."""
    normals, estimates = _normals(null, basis), []
    for means, sds in zip(normals.means.T, normals.sds.T, strict=True):
        points = np.linspace((means - 4 * sds).min(), (means + 4 * sds).max(), 400 if null.joint else 2000)
        below = special.ndtr((points[:, None] - means) / sds) @ normals.weights
        mean = normals.weights @ means
        estimates.append(_estimate(mean, normals.weights @ (sds**2 + (means - mean) ** 2), below, points))
    if null.mixture and null.joint:
        residual_sds = None if null.data.level_count else null.joint.residual_sds * null.response_sd
        sds = null.joint.sds * null.response_sd
        variances = summarise_sds(null.mixture.components, sds, residual_sds, null.joint.weights)
    else:
        variances = _variances(null)
    split = len(estimates) - len(null.covariate_sd)
    return NullSummary(estimates[:split], estimates[split:], variances)


def draw_parameters(null: NullModel, basis: np.ndarray | None, pairs: int, seed: int) -> Draws:
    """Mirrored pairs of draws, whose means have next to no sampling error."""
    normals = _normals(null, basis)
    chosen = np.tile(np.searchsorted(np.cumsum(normals.weights), (np.arange(pairs) + 0.5) / pairs), 2)
    scale = np.sqrt(normals.central_covariance.diagonal())
    values, axes = np.linalg.eigh(normals.central_covariance / np.outer(scale, scale))
    deviates = np.random.default_rng(seed).standard_normal((pairs, len(scale))) @ (axes * np.sqrt(values.clip(0))).T
    drawn = normals.means[chosen] + normals.sds[chosen] * np.r_[deviates, -deviates]
    baseline, covariates = np.hsplit(drawn, [len(scale) - len(null.covariate_sd)])
    return Draws(baseline, covariates, normals.sigmas[chosen])


def summarise_sds(
    components: Sequence[Component], sds: np.ndarray, residual_sds: np.ndarray | None, weights: np.ndarray
) -> dict[str, Estimate]:
    """From samples of each component's SD. A trait with levels has no `residual_sds`.

    Several components each get `sigma[NAME]` and their `share[NAME]` of the variance that the covariates leave.
    """
    total = np.square(sds).sum(axis=1) + (np.pi**2 / 3 if residual_sds is None else residual_sds**2)
    shares = sds**2 / total[:, None]
    is_kinship = [component.matrix is not None for component in components]
    if is_kinship == [True]:
        samples = {"sigma": sds[:, 0]}
    else:
        samples = {f"sigma[{one.name}]": sds[:, at] for at, one in enumerate(components)}
        samples |= {f"share[{one.name}]": shares[:, at] for at, one in enumerate(components)}
    if residual_sds is not None:
        samples["sigma_e"] = residual_sds
    if any(is_kinship):
        samples["heritability"] = shares[:, is_kinship].sum(axis=1)
    return {name: from_points(values, weights) for name, values in samples.items()}


def _variances(null: NullModel) -> dict[str, Estimate]:
    residual_sds = np.array([np.sqrt(node.state.noise[0]) for node in null.grid])
    # The common scale of a quantitative trait varies about each node as a sample SD does.
    scale_spread = 0.0 if null.data.level_count else (2 * (len(null.order) - null.data.fixed_count)) ** -0.5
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
    found = {"heritability": from_points(shares, weights)}
    if null.data.level_count:
        return {"sigma": from_points(np.exp(ratios), weights), **found}
    log_totals = np.log(np.hypot(residual_sds, [node.state.sigma for node in null.grid]) * null.response_sd)
    totals = np.interp(ratios, nodes, log_totals)
    return {
        "sigma": _from_logs(totals + np.log(shares) / 2, weights, scale_spread),
        "sigma_e": _from_logs(totals + np.log1p(-shares) / 2, weights, scale_spread),
        **found,
    }


def _from_logs(logs: np.ndarray, weights: np.ndarray, spread: float) -> Estimate:
    deviates = special.ndtri((np.arange(200) + 0.5) / 200)
    return from_points(np.exp(logs[:, None] + spread * deviates).ravel(), np.repeat(weights, 200) / 200)


def from_points(values: np.ndarray, weights: np.ndarray) -> Estimate:
    order, mean = np.argsort(values), weights @ values
    return _estimate(
        mean, weights @ (values - mean) ** 2, np.cumsum(weights[order]) - weights[order] / 2, values[order]
    )


def _estimate(mean: float, variance: float, below: np.ndarray, points: np.ndarray) -> Estimate:
    return Estimate(float(mean), float(np.sqrt(variance)), *np.interp(_TAILS, below, points).tolist())
