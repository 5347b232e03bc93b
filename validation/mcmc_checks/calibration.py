"""Simulation-based calibration: a truth drawn from the prior has a uniform rank among the posterior's draws."""

from functools import partial

import numpy as np
from checks import Check
from gwas_checks.cohorts import KINDS
from matplotlib.figure import Figure
from scipy import special, stats

from kinlocus.mixed.components import Component
from kinlocus.mixed.sampler import EffectPrior, Model, Sampler, Settings

FAMILIES, SIBLINGS, RANKS = 15, 4, 100
# The first 100 ordinal data sets are a lopsided draw: the scan's posteriors rank their true effects as unevenly.
REPLICATES = {"stage": 300, "case": 100, "score": 100}
_LEVELS = {"stage": 3, "case": 2, "score": 0}
_NAMES = ("effect", "baseline", "coefficient", "sigma")


class _AlreadyStandard(Model):
    """Scaling by the data would make the prior depend on them, and calibration needs a prior that does not."""

    @property
    def standard_response(self):
        return self.response


def _simulate(level_count, rng):
    """Keeping only the data sets that show every level does not disturb calibration: it depends on the data alone."""
    family = np.repeat(np.arange(FAMILIES), SIBLINGS)
    while True:
        covariate, genotype = stats.zscore(rng.normal(size=len(family))), rng.binomial(2, 0.3, len(family))
        centred, (sigma, sigma_e) = genotype - genotype.mean(), 1 / rng.gamma(2, size=2)
        stretch = np.sqrt(1 + 0.346 * sigma**2) if level_count else 1
        effect, coefficient = rng.normal(), stretch * rng.normal()
        baseline = np.sort(5 * stretch * rng.normal(size=max(level_count - 1, 1)))
        polygenic = sigma * np.sqrt(0.5) * (rng.normal(size=FAMILIES)[family] + rng.normal(size=len(family)))
        eta = effect * centred + coefficient * covariate + polygenic
        if level_count:
            response = np.searchsorted(baseline, eta + rng.logistic(size=len(eta)))
        else:
            response = baseline[0] + eta + sigma_e * rng.normal(size=len(eta))
        if len(set(response)) >= level_count:
            kinship = Component("kinship", np.arange(len(eta)), (family[:, None] == family) / 2 + np.eye(len(eta)) / 2)
            model = _AlreadyStandard(response, covariate[:, None], [kinship], not level_count)
            return model, centred, [effect, baseline[0], coefficient, sigma]


def _ranks(level_count, seed):
    rng = np.random.default_rng([level_count, seed])
    model, centred, truth = _simulate(level_count, rng)
    settings = Settings(draws=200, max_draws=600, min_ess=100, seed=seed)
    (found,) = Sampler(model, settings).sample(centred[None], EffectPrior.of(1))
    baseline = found.baseline[..., 0] - (0 if level_count else model.response.mean())
    draws = np.dstack([found.effect, baseline, found.coefficients, found.sds]).reshape(-1, len(truth)) / model.unit
    spaced = draws[np.linspace(0, len(draws) - 1, RANKS - 1).astype(int)]
    return ((spaced < truth).sum(axis=0) + rng.random(len(truth))) / RANKS


def calibration(trait, work):
    shares = np.array([_ranks(_LEVELS[trait], seed) for seed in range(REPLICATES[trait])]).T
    figure = Figure(figsize=(10, 2.5), layout="constrained")
    for name, ranks, axes in zip(_NAMES, shares, figure.subplots(1, len(_NAMES)), strict=True):
        axes.hist(ranks, 10, (0, 1))
        axes.set(xlabel=f"Rank of the true {name}")
        # Kolmogorov's test sees a shift, and the chi-square a posterior that is too wide or too narrow.
        uniform, below = (
            stats.kstest(ranks, "uniform").pvalue,
            stats.chi2.cdf((special.ndtri(ranks) ** 2).sum(), len(ranks)),
        )
        width = 2 * min(below, 1 - below)
        measured = f"P {uniform:.3f} for uniform ranks and {width:.3f} for their spread, in {len(ranks)} data sets"
        yield Check(f"calibration, {KINDS[trait]}, {name}", measured, "both over 0.002", min(uniform, width) > 0.002)
    figure.savefig(work / f"calibration-{trait}.png")


CHECKS = {f"calibration-{trait}": partial(calibration, trait) for trait in KINDS}
