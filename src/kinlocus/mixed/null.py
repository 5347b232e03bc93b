"""The model without a variant, over the whole posterior of the genetic variance."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kinlocus.kernels.symmetric import submatrix
from kinlocus.mixed.blocks import BlockDiagonal, into_blocks
from kinlocus.mixed.components import Component, Mixture, estimable, is_related
from kinlocus.mixed.components_posterior import JointPosterior, explore, find_mode
from kinlocus.mixed.conditional import Data, Fit, fit_at
from kinlocus.mixed.sites import State
from kinlocus.parallel import ordered_map

LOG_RATIO_RANGE = (-5.0, 3.5)
_GRID_STEP_IN_SDS = 1.4
_LONGEST_GRID_STEP = 0.55
_CLEAR_FALL = 0.06
# How far the log posterior falls within the grid. Toward large variances it falls slowly while effects keep growing.
_DEPTH_BELOW, _DEPTH_ABOVE = 3.7, 6.0
# How far another matrix may move the mode, the log posterior and the residuals before the grid is made again.
_MODE_MOVE_IN_SDS, _EVIDENCE_MOVE, _RESIDUAL_MOVE = 0.6, 3.0, 0.1


@dataclass(frozen=True)
class Node:
    """What is kept of the fit at one point of the grid."""

    state: State
    log_posterior: float
    slope: float
    residual: np.ndarray
    typical_information: float
    """trace(P K): the information of a variant that varies as the kinship does."""
    parameters: np.ndarray
    """The coefficients, then the gaps."""
    covariance: np.ndarray


@dataclass(frozen=True)
class NullModel:
    data: Data
    order: np.ndarray
    """The input row of each person in `data`."""
    fit: Fit
    """At the posterior mode."""
    grid: tuple[Node, ...]
    """Evenly spaced in the log ratio. One node where kinship is left out."""
    centre: int
    """The grid's node at the mode."""
    covariate_mean: np.ndarray
    covariate_sd: np.ndarray
    response_mean: float
    response_sd: float
    mixture: Mixture | None = None
    """The components, unless the model has only a kinship matrix. The grid holds their shares at the joint mode."""
    joint: JointPosterior | None = None

    @property
    def has_random_effect(self) -> bool:
        return self.fit.state.sigma > 0

    def with_kinship(self, kinship: Any) -> NullModel:
        """The same people under a similar matrix, such as one without a chromosome.

        The grid is only weighted anew, unless the variance moves far, as it does when a major locus is left out.
        """
        if not self.has_random_effect:
            return self
        if self.mixture:
            data = self.mixture.with_first_matrix(kinship).weighted(self.data, self.data.shares)
        else:
            whole = submatrix(np.asarray(kinship, float), self.order)
            data = replace(self.data, kinship=BlockDiagonal((whole[None],)))
        fit = fit_at(data, self.fit.state.log_ratio, self.fit.state)
        if len(self.grid) == 1:
            return replace(self, data=data, fit=fit)
        below, above = self.grid[self.centre - 1], self.grid[self.centre + 1]
        curvature = (below.slope - above.slope) / (above.state.log_ratio - below.state.log_ratio)
        if (
            (fit.slope - self.fit.slope) ** 2 <= _MODE_MOVE_IN_SDS**2 * curvature
            and abs(fit.log_posterior - self.fit.log_posterior) <= _EVIDENCE_MOVE
            and np.linalg.norm(fit.residual - self.fit.residual) <= _RESIDUAL_MOVE * np.linalg.norm(self.fit.residual)
        ):
            return replace(self, data=data, fit=fit, grid=_reweighted(self.grid, self.fit, fit))
        fit, sd, visited = _find_mode(fit, curvature if curvature > 0 else None)
        grid, centre = _grid_about(fit, sd, visited, 1)
        return replace(self, data=data, fit=fit, grid=grid, centre=centre)


def fit_null(
    response: np.ndarray, covariates: np.ndarray, kinship: Any = None, *, quantitative: bool, threads: int = 1
) -> NullModel:
    """Fit one trait.

    `response` holds level codes from 0, each of them observed, or the values of a quantitative trait. `covariates`
    has no intercept and no constant column. `kinship` is a positive semi-definite array or sparse matrix, a list of
    `Component`, or None. With two `threads` the grid's sides are fitted at once, to the same result.
    """
    people, mixture, joint = len(response), None, None
    if isinstance(kinship, list):
        components, kinship = estimable(kinship, quantitative=quantitative), None
        if len(components) == 1 and _is_plain_kinship(components[0]):
            kinship = components[0].matrix
        elif components:
            mixture = Mixture.of(components)
    blocks, order = (BlockDiagonal.zeros(people), np.arange(people)) if kinship is None else into_blocks(kinship)
    related = is_related(blocks.off_diagonal_squares(), people, quantitative=quantitative)
    if not related:
        blocks = BlockDiagonal.zeros(people)
    if mixture:
        order = mixture.order

    covariate_mean, covariate_sd = covariates.mean(axis=0), covariates.std(axis=0)
    design = np.c_[np.ones(people), (covariates - covariate_mean) / covariate_sd][order]
    response_mean, response_sd = (float(response.mean()), float(response.std())) if quantitative else (0.0, 1.0)
    if quantitative:
        data = Data((response[order] - response_mean) / response_sd, 0, design, blocks)
    else:
        data = Data(response[order].astype(np.intp), int(response.max()) + 1, design, blocks)

    if mixture:
        mode, fit, curvature = find_mode(mixture, replace(data, design=np.c_[design, mixture.indicators]))
        data, sd, joint = fit.data, curvature.sum() ** -0.5, explore(mixture, mode, fit, curvature, _node)
        visited = [fit.state]
    else:
        fit, sd, visited = _find_mode(fit_at(data, 0.0)) if related else (fit_at(data, -np.inf), 0.0, [])
    grid, centre = _grid_about(fit, sd, visited, threads)
    return NullModel(
        data, order, fit, grid, centre, covariate_mean, covariate_sd, response_mean, response_sd, mixture, joint
    )


def _is_plain_kinship(component: Component) -> bool:
    return component.matrix is not None and np.array_equal(component.levels, np.arange(len(component.levels)))


def heritability(log_ratio: np.ndarray, data: Data) -> np.ndarray:
    """The genetic share of the variance left by the covariates; on the latent scale for a trait with levels."""
    genetic = np.exp(2 * log_ratio)
    return genetic / (genetic + residual_variance(data))


def residual_variance(data: Data) -> float:
    """In the units in which the log ratio measures sigma."""
    return np.pi**2 / 3 if data.level_count else 1.0


def _find_mode(fit: Fit, curvature: float | None = None) -> tuple[Fit, float, list[State]]:
    """Secant steps on the slope, kept short and inside the bracket.

    Also returns the posterior SD of the log ratio, and the states on the way.
    """
    low, high = LOG_RATIO_RANGE
    data, visited, slopes = fit.data, [fit.state], [fit.slope]
    curvature = curvature or 2 + data.kinship.off_diagonal_squares() / 20
    for attempt in range(40):
        here, slope = fit.state.log_ratio, fit.slope
        low, high = (here, high) if slope > 0 else (low, here)
        if attempt and (abs(slope) < 0.02 * np.sqrt(curvature) or high - low < 1e-3):
            break
        # The first step is long enough to measure the curvature.
        step = np.sign(slope) * np.clip(abs(slope) / curvature, 0 if attempt else max(0.05, 0.3 * curvature**-0.5), 0.8)
        target = here + step if low < here + step < high else (low + high) / 2
        fit = fit_at(data, target, *visited)
        visited.append(fit.state)
        slopes.append(fit.slope)
        measured = (slope - fit.slope) / (target - here)
        curvature = measured if measured > 0 else curvature / 4
    # The last steps are so short that their slopes differ mostly by what the fits left unsettled.
    steps = np.array([state.log_ratio - fit.state.log_ratio for state in visited])
    falls = (fit.slope - np.array(slopes)) * steps
    if (clear := np.flatnonzero(falls > min(_CLEAR_FALL, falls.max() / 2))).size:
        nearest = clear[np.abs(steps[clear]).argmin()]
        curvature = falls[nearest] / steps[nearest] ** 2
    return fit, float(curvature**-0.5), visited


def _grid_about(mode: Fit, sd: float, visited: list[State], threads: int) -> tuple[tuple[Node, ...], int]:
    """The nodes, and which of them is the mode's."""
    step = min(_GRID_STEP_IN_SDS * sd, _LONGEST_GRID_STEP)
    walk, steps = partial(_walk, mode, visited), (-step, step)
    below, above = ordered_map(walk, steps, 2) if threads > 1 else map(walk, steps)
    return (*reversed(below), _node(mode), *above), len(below)


def _reweighted(grid: tuple[Node, ...], old: Fit, new: Fit) -> tuple[Node, ...]:
    """The grid's log posteriors under another matrix, from two fits at its centre.

    Their change is taken to be quadratic in heritability. It is 0 at 0, where the matrix does not matter.
    """
    centre = heritability(np.array(old.state.log_ratio), old.data)
    change, slope = new.log_posterior - old.log_posterior, (new.slope - old.slope) / (2 * centre * (1 - centre))
    bend, nodes = (slope * centre - change) / centre**2, []
    for node in grid:
        share = heritability(np.array(node.state.log_ratio), old.data)
        height = node.log_posterior + change + (share - centre) * (slope + bend * (share - centre))
        tilt = 2 * share * (1 - share) * (slope + 2 * bend * (share - centre))
        nodes.append(replace(node, log_posterior=float(height), slope=float(node.slope + tilt)))
    return tuple(nodes)


def _walk(mode: Fit, visited: list[State], step: float) -> list[Node]:
    """Nodes outward from the mode until the posterior has fallen away."""
    depth = _DEPTH_ABOVE if step > 0 else _DEPTH_BELOW
    nodes = [_node(fit_at(mode.data, mode.state.log_ratio + step, *visited))] if step else []
    while 0 < len(nodes) < 12 and mode.log_posterior - nodes[-1].log_posterior < depth:
        log_ratio = nodes[-1].state.log_ratio + step
        if not LOG_RATIO_RANGE[0] <= log_ratio <= LOG_RATIO_RANGE[1]:
            break
        nodes.append(_node(fit_at(mode.data, log_ratio, *visited, *(node.state for node in nodes))))
    return nodes


def _node(fit: Fit) -> Node:
    precision, state = fit.precision, fit.state
    unexplained = len(state.noise) - precision.diagonal @ state.noise - precision.data_share.sum()
    moves = np.r_[precision.coefficients(fit.gap_shift), np.eye(len(state.gaps))]
    covariance = moves @ np.linalg.solve(fit.gap_information, moves.T)
    columns = len(precision.root_covariance)
    covariance[:columns, :columns] += precision.root_covariance @ precision.root_covariance.T
    information = unexplained / state.sigma**2 if state.sigma else 1.0
    if fit.data.typical:
        information = precision.trace_with(fit.data.typical)
    parameters = np.r_[fit.coefficients, state.gaps]
    return Node(state, fit.log_posterior, fit.slope, fit.residual, information, parameters, covariance)
