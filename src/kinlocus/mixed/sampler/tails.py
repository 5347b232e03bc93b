"""The posterior mass on the far side of zero, however small.

Where few draws lie there, the effect is held still at points on the way from the posterior's median to beyond zero.
At each, the mean slope of the joint log density is the slope of the effect's marginal log density. Integrating the
slopes (thermodynamic integration) gives the density far outside the draws' reach, with no assumption of normality.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from kinlocus.mixed.sampler import diagnostics
from kinlocus.mixed.sampler.chains import Chains, Runner
from kinlocus.mixed.sampler.rough import Rough

FEWEST_DRAWS_TO_COUNT = 50
_FEWEST_POINTS, _DEGREE = 12, 5
_SETTLING, _ITERATIONS, _MOST_TRIES = 15, 60, 6


class Tail(NamedTuple):
    log_probability: float
    """Of twice the mass."""
    error: float
    """The Monte Carlo error of that logarithm."""
    is_counted: bool


class Posterior(NamedTuple):
    chains: Chains
    effects: np.ndarray
    """[chains, draws]."""
    rough: Rough


def tail_probabilities(runner: Runner, posteriors: list[Posterior]) -> list[Tail]:
    tails = [_count(posterior.effects) for posterior in posteriors]
    paths = {index: _Path(posteriors[index]) for index, tail in enumerate(tails) if tail is None}
    while pending := [path for path in paths.values() if path.move_on()]:
        runner.run([path.chains for path in pending], _SETTLING + _ITERATIONS)
        for path in pending:
            path.record()
    return [tail or paths[index].integrate() for index, tail in enumerate(tails)]


def _count(effects: np.ndarray) -> Tail | None:
    beyond = effects * np.median(effects) < 0
    if beyond.sum() < FEWEST_DRAWS_TO_COUNT:
        return None
    share = float(beyond.mean())
    return Tail(np.log(2 * share), float(diagnostics.standard_error(beyond.astype(float))) / share, True)


class _Path:
    """Each chain takes its own point, and the chains move outward together."""

    def __init__(self, posterior: Posterior) -> None:
        chains, effects, rough = posterior
        self.chains = replace(chains, steps=1.3 * chains.steps, holds_effect=True)
        self._median, self._prior = float(np.median(effects)), chains.variant.prior
        self._median_error = float(diagnostics.standard_error((effects < self._median).astype(float))) * 2
        # Finely spaced near zero, since a distant posterior falls steeply there.
        far = -np.sign(self._median) * np.geomspace(1e-7, 1, 400) * (abs(rough.mode) + 6 * rough.sd)
        heights = rough.log_density(far) + np.log(np.abs(far))
        self._far = far[: np.searchsorted(np.cumsum(special.softmax(heights)), 0.999) + 2]

        count = len(effects)
        self._nodes = -chebyshev.chebpts1(-(-_FEWEST_POINTS // count) * count).reshape(-1, count)
        self._slopes: list[np.ndarray] = []
        self._errors: list[np.ndarray] = []
        self._tries = 0

    def _effects(self, nodes: np.ndarray) -> np.ndarray:
        return self._far[-1] + (nodes + 1) / 2 * (self._median - self._far[-1])

    def move_on(self) -> bool:
        if len(self._slopes) == len(self._nodes) or self._tries == _MOST_TRIES:
            return False
        chains = self.chains
        held = (self._effects(self._nodes[len(self._slopes)]) - chains.centre[0]) / chains.scale[0, 0]
        chains.position = np.vstack([held, chains.position[1:]])
        return True

    def record(self) -> None:
        chains = self.chains
        if chains.acceptance.min() < 0.5:
            chains.steps, self._tries = 2 * chains.steps_taken, self._tries + 1
            return
        slopes = chains.trace.slope[_SETTLING:].T.astype(float) / chains.scale[0, 0]
        effects, step = self._effects(self._nodes[len(self._slopes)]), 1e-3 * chains.scale[0, 0]
        of_prior = (self._prior.log_density(effects + step) - self._prior.log_density(effects - step)) / (2 * step)
        self._slopes.append(slopes.mean(axis=1) - of_prior)
        self._errors.append(diagnostics.standard_error(slopes[:, None]))

    def integrate(self) -> Tail:
        if len(self._slopes) < len(self._nodes):
            return Tail(np.nan, np.nan, False)
        grid = np.r_[self._far[::-1], np.linspace(0, self._median, 2000)]
        width = self._median - self._far[-1]
        # The log likelihood on the grid is linear in the measured slopes.
        fit = np.linalg.pinv(chebyshev.chebvander(self._nodes.ravel(), _DEGREE))
        curves = chebyshev.chebval(2 * (grid - self._far[-1]) / width - 1, chebyshev.chebint(fit)).T * width / 2
        spacing = np.abs(np.diff(np.r_[grid[0], grid]) + np.diff(np.r_[grid, grid[-1]]))
        masses = curves @ np.concatenate(self._slopes) + self._prior.log_density(grid) + np.log(spacing)
        beyond = slice(len(self._far))
        # The grid holds half of the posterior, so the share of it beyond zero is twice that mass.
        log_probability = special.logsumexp(masses[beyond]) - special.logsumexp(masses)
        sensitivity = special.softmax(masses[beyond]) @ curves[beyond] - special.softmax(masses) @ curves
        error = np.hypot(np.linalg.norm(sensitivity * np.concatenate(self._errors)), self._median_error)
        return Tail(float(log_probability), float(error), False)
