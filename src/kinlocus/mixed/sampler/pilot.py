"""A short run without any variant, which finds the sites that whiten the model and a start for every chain."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import special

from kinlocus.kernels.device import placed_on
from kinlocus.mixed import likelihood
from kinlocus.mixed.conditional import CUT_PRIOR_SD
from kinlocus.mixed.sampler.chains import Chains, Runner
from kinlocus.mixed.sampler.density import Target, Variants, white_size
from kinlocus.mixed.sampler.model import Model, stretch
from kinlocus.mixed.sampler.prior import EffectPrior
from kinlocus.mixed.sampler.rough import Rough
from kinlocus.mixed.sampler.whitening import find_bases, order_terms, project

_MOST_WINDOWS = 16
_PREDICTORS_FOR_SITES = 192
_LEAST_INFORMATION = 1e-4


class Sites(NamedTuple):
    """A Gaussian stand-in for each row's likelihood, in the order of the model's input."""

    variance: np.ndarray
    columns: np.ndarray
    """As `Target.sites`."""
    widening: float


@dataclass(frozen=True)
class Pilot:
    """The posterior of the head, roughly. Its first element, the effect, is standard normal."""

    sites: Sites
    centre: np.ndarray
    scale: np.ndarray
    steps: float
    safe_steps: float = 0.0


class Layout:
    """A model in whitened coordinates."""

    def __init__(self, model: Model, pilot: Pilot, device: str) -> None:
        self.model, self.pilot = model, pilot
        parts = model.split(pilot.centre)
        self._sds, residual_sd = np.exp(parts.log_sds), float(np.exp(parts.log_residual_sd.sum()))
        terms, self.rows = order_terms(list(model.components), len(model.response))
        self._variance, self._sites = pilot.sites.variance[self.rows], pilot.sites.columns[self.rows]
        self._bases = find_bases(terms, self._variance, residual_sd, self._sds)
        self._first_sd = self._sds[terms[0].component] if terms else 0.0
        self._projected_sites = self._project(self._sites)
        levels = np.zeros((len(self.rows), 0)) if model.quantitative else np.eye(model.level_count)[model.response]
        target = Target(
            model.design[self.rows],
            levels[self.rows],
            self._sites,
            tuple(self._bases),
            self._projected_sites,
            np.array([term.component for term in terms], np.int32),
            pilot.sites.widening,
        )
        self.target = jax.tree.map(_narrowed, target)
        if device != "core":  # Each core takes its own copy.
            with placed_on(device):
                self.target = jax.device_put(self.target)

    def variants(self, centred: np.ndarray, prior: EffectPrior) -> list[Variants]:
        """From [variants, rows] genotypes, and a prior whose fields have one number a variant."""
        genotypes = centred.T[self.rows]
        stacked = Variants(genotypes.T, self._project(genotypes).T, prior)
        return [jax.tree.map(lambda part, row=row: _narrowed(part[row]), stacked) for row in range(len(centred))]

    def glance(self, variant: Variants) -> tuple[Rough, np.ndarray]:
        """By the sites alone: the effect's posterior, and how the head moves with the effect."""
        parts = self.model.split(self.pilot.centre)
        widening, columns = _widening(self.model, self.pilot.centre), len(parts.coefficients)
        mix = np.zeros((self._sites.shape[1], 1 + columns))
        mix[:, 0] = np.r_[1, widening * parts.coefficients, widening * np.exp(parts.log_gaps)]
        mix[1 : 1 + columns, 1:] = -np.eye(columns)
        vectors = np.c_[variant.genotypes, self._sites @ mix]
        projected = np.c_[variant.projected, self._projected_sites @ mix]
        weights = self._bases[0].weights if self._bases else 1 / self._variance
        products = vectors.T * weights @ vectors
        if self._bases:
            products -= projected.T / (self._first_sd**-2 + self._bases[0].information) @ projected
        shift = np.linalg.solve(products[2:, 2:] + np.eye(columns) / widening**2, products[2:, 0])
        information = max(products[0, 0] - products[0, 2:] @ shift, _LEAST_INFORMATION)
        direction = np.zeros(len(self.pilot.centre))
        direction[: 1 + columns] = np.r_[1, -shift / widening]
        mode = (products[0, 1] - products[1, 2:] @ shift) / information
        return Rough(mode, information**-0.5, variant.prior), direction

    def _project(self, values: np.ndarray) -> np.ndarray:
        return project(self._bases[0], values) if self._bases else values[:0]


def _narrowed(values: Any) -> np.ndarray:
    values = np.asarray(values)
    return values.astype(np.int32 if values.dtype.kind == "i" else np.float32)


def _widening(model: Model, head: np.ndarray) -> float:
    return 1.0 if model.quantitative else stretch(np.exp(2 * model.split(head).log_sds).sum())


def run_pilot(
    model: Model, standard_prior: EffectPrior, device: str, chain_count: int, rng: np.random.Generator
) -> Layout:
    """The chains run as one batch."""
    layout = Layout(model, first_guess(model), device)
    size, rows = len(layout.pilot.centre), len(model.response)
    (variant,) = layout.variants(np.zeros((1, rows)), standard_prior)
    chains = Chains(
        variant,
        layout.pilot.centre,
        layout.pilot.scale,
        rng.standard_normal((size, chain_count)),
        rng.standard_normal((white_size(layout.target), chain_count)),
        layout.pilot.steps,
        Rough(0, 1e3, variant.prior).knots(),
    )
    iterations, settled_windows = max(12, -(-max(240, 30 * size) // chain_count)), 0
    for window in range(_MOST_WINDOWS):
        runner = Runner(layout.target, (1, 1), rng, 1, device)
        runner.run([chains], iterations + 6)
        is_settled = chains.tune_steps() & chains.tune_scale(chains.trace.head[6:], 1)
        settled_windows = settled_windows + 1 if is_settled else 0
        if settled_windows >= 2 and window > 3:
            break
        moved = np.abs(model.split(chains.centre - layout.pilot.centre).log_sds).max(initial=0)
        if model.components and (window in (1, 3) or (window > 3 and moved > 0.2)):
            sites = _sites(model, chains.centre, _predictors(runner, chains, model)[np.argsort(layout.rows)])
            layout = Layout(model, Pilot(sites, chains.centre, chains.scale, chains.steps), device)
            chains.white, chains.safe_steps = rng.standard_normal(chains.white.shape), 0
    scale = chains.scale.copy()
    scale[:, 0] = np.eye(size)[0]
    pilot = Pilot(layout.pilot.sites, np.r_[0, chains.centre[1:]], scale, chains.steps, chains.safe_steps)
    return Layout(model, pilot, device)


def _predictors(runner: Runner, chains: Chains, model: Model) -> np.ndarray:
    """[rows, draws]. A quantitative trait's sites do not depend on them."""
    if not model.quantitative:
        runner.run([chains], 2 * -(-_PREDICTORS_FOR_SITES // chains.position.shape[1]), pause_every=2)
    return chains.predictors.reshape(len(chains.predictors), -1).astype(float)


def _sites(model: Model, head: np.ndarray, predictors: np.ndarray) -> Sites:
    """The quadratic whose slope and curvature are the likelihood's, on average over [rows, draws] predictors."""
    parts = model.split(head)
    if model.quantitative:
        variance = np.full(len(predictors), np.exp(2 * parts.log_residual_sd[0]))
        return Sites(variance, np.c_[model.standard_response, -model.design], 1.0)
    gaps = _widening(model, head) * np.exp(parts.log_gaps)
    edges = likelihood.level_edges(model.response, likelihood.cuts_from_gaps(model.level_count) @ gaps)
    below, above = (special.expit(edge[:, None] - predictors) for edge in edges)
    lower, upper = ((share * (1 - share)).mean(axis=1, keepdims=True) for share in (below, above))
    information = lower + upper + _LEAST_INFORMATION
    means = (predictors + (below + above - 1) / information).mean(axis=1)
    # To a site, moving its two edges is nearly a shift.
    d_lower, d_upper = likelihood.edge_slopes(model.response, model.level_count)
    shifts = (lower * d_lower + upper * d_upper) / information
    return Sites(1 / information[:, 0], np.c_[means - shifts @ gaps, -model.design, shifts], _widening(model, head))


def first_guess(model: Model) -> Pilot:
    """From the level shares or least squares. The scale errs on the small side, which is the stable one."""
    design, rows, components = model.design, len(model.response), len(model.components)
    if model.quantitative:
        coefficients = np.linalg.lstsq(design, model.standard_response)[0]
        variance = max((model.standard_response - design @ coefficients).var(), 1e-6) / (components + 1)
        centre, information = np.r_[0, coefficients, np.full(components + 1, np.log(variance) / 2)], 1 / variance
        spreads = np.full(components + 1, rows**-0.5)
    else:
        counts = np.bincount(model.response)
        cuts = special.logit(np.cumsum(counts)[:-1] / rows)
        log_sds = np.full(components, -np.log(max(components, 1)) / 2)
        centre = np.r_[0, -cuts.mean(), np.zeros(design.shape[1] - 1), np.log(np.diff(cuts)), log_sds]
        information = (1 - ((counts / rows) ** 3).sum()) / 3
        spreads = np.r_[counts[1:-1] ** -0.5, np.full(components, min(3 * rows**-0.5, 0.3))]
    scale = np.diag(np.r_[1, np.ones(design.shape[1]), spreads])
    linear = slice(1, 1 + design.shape[1])
    prior = np.diag(np.r_[CUT_PRIOR_SD**-2, np.ones(design.shape[1] - 1)])
    scale[linear, linear] = np.linalg.cholesky(np.linalg.inv(information * design.T @ design + prior))
    predictor = design @ centre[linear] * _widening(model, centre)
    spread = np.array([-1.0, 1.0]) * bool(components)
    return Pilot(_sites(model, centre, predictor[:, None] + spread), centre, scale, 6.0)
