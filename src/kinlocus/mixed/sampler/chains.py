"""The chains of one posterior, their tuning, and running those of many posteriors side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from scipy.linalg import solve_triangular

from kinlocus.kernels.device import running_on
from kinlocus.mixed.sampler import compiled, hmc
from kinlocus.mixed.sampler.density import Target, Variants
from kinlocus.parallel import ordered_map

_WANTED_REJECTION = 0.2
_FEWEST_STEPS, _MOST_STEPS = 2, 48
# The effect goes a little past a quarter turn, which cancels the correlation that rejections bring.
_PACE = 1.15


@dataclass(eq=False)
class Chains:
    """Arrays have the chains on their last axis. The head is `centre + scale @ position`."""

    variant: Variants
    """Vectors over the rows, and the prior's numbers."""
    centre: np.ndarray
    scale: np.ndarray
    position: np.ndarray
    white: np.ndarray
    steps: float
    """How many a quarter turn should take."""
    knots: np.ndarray
    safe_steps: float = 0.0
    """Fewer have lately made a chain diverge or stick, which the mean acceptance gives no warning of."""
    holds_effect: bool = False
    trace: hmc.Trace = field(init=False)
    """Of the last run."""
    predictors: np.ndarray = field(init=False)
    """[rows, pauses, chains]: the linear predictor at each pause of the last run."""
    steps_taken: float = field(init=False)

    @property
    def acceptance(self) -> np.ndarray:
        """Of each chain in the last run."""
        return np.exp(-self.trace.energy_error.clip(0)).mean(axis=0)

    def tune_steps(self) -> bool:
        """Also says whether the last run's steps were short enough."""
        rejection = 1 - self.acceptance.mean()
        # Rejections grow as the square of the step, until the integrator becomes unstable.
        factor = np.clip(np.sqrt(rejection / _WANTED_REJECTION), 0.5, None) if rejection < 0.8 else 3.0
        is_stuck = self.acceptance.min() < 0.25 or hmc.has_diverged(self.trace.energy_error).any()
        self.safe_steps = 1.4 * self.steps_taken if is_stuck else 0.93 * self.safe_steps
        self.steps = float(np.clip(max(self.steps_taken * factor, self.safe_steps), _FEWEST_STEPS, 1e5))
        return rejection < 2 * _WANTED_REJECTION and not is_stuck

    def tune_scale(self, heads: np.ndarray, trust: float) -> bool:
        """Fit the coordinates to [draws, parameters, chains], the present ones counting as `trust` draws a parameter.

        Also says whether they were nearly right already.
        """
        size, now = len(self.centre), self.centre[:, None] + self.scale @ self.position
        positions = solve_triangular(
            self.scale, (heads.swapaxes(0, 1).reshape(size, -1) - self.centre[:, None]), lower=True
        )
        mean, covariance, count = positions.mean(axis=1), np.cov(positions), positions.shape[1]
        is_settled = np.abs(mean).max() < 0.6 and np.abs(np.log(covariance.diagonal() + 1e-30)).max() < 0.9
        weight = count / (count + size * (trust if is_settled else min(trust, 1)))
        self.centre = self.centre + self.scale @ mean
        self.scale = self.scale @ np.linalg.cholesky(weight * covariance + (1 - weight) * np.eye(size))
        self.position = solve_triangular(self.scale, now - self.centre[:, None], lower=True)
        return bool(is_settled)


@dataclass(frozen=True)
class Runner:
    """Results depend on `rng` and on which chains are run together, and not on the number of threads."""

    target: Target
    widths: tuple[int, int]
    """The two numbers of posteriors in a batch. Each costs a compilation."""
    rng: np.random.Generator
    threads: int
    device: str
    """As for `placed_on`."""

    def run(self, everyone: Sequence[Chains], iterations: int, pause_every: int | None = None) -> None:
        """The chains pause at the end, or after every so many iterations."""
        narrow, wide = self.widths
        waiting, jobs = sorted(everyone, key=lambda chains: -chains.steps), []
        while waiting:
            width = wide if len(waiting) > wide // 2 else narrow
            jobs.append((waiting[-width:], width, np.random.default_rng(self.rng.integers(2**63))))
            del waiting[-width:]
        for _ in ordered_map(lambda job: self._run_batch(*job, iterations, pause_every), jobs, self.threads):
            pass

    def _run_batch(
        self, batch: list[Chains], width: int, rng: np.random.Generator, iterations: int, pause_every: int | None
    ) -> None:
        padded, each = [*batch, *batch[:1] * (width - len(batch))], batch[0].position.shape[1]
        steps = min(math.ceil(max(chains.steps for chains in batch) - 0.2), _MOST_STEPS)
        for chains in batch:
            chains.steps_taken = chains.steps if chains.steps > _MOST_STEPS else steps

        def spread(*values: Any) -> Any:
            return np.repeat(np.stack(values, axis=-1, dtype=np.float32), each, axis=-1)

        kernels = (
            hmc.Kernel(
                one.centre, one.scale, hmc.QUARTER_TURN / one.steps_taken, 0 if one.holds_effect else _PACE, one.knots
            )
            for one in padded
        )
        kernel, variants = jax.tree.map(spread, *kernels), jax.tree.map(spread, *(one.variant for one in padded))
        position = np.hstack([one.position for one in padded], dtype=np.float32)
        white = np.hstack([one.white for one in padded], dtype=np.float32)
        pieces, predictors, length = [], list[Any](), pause_every or hmc.LONGEST_RUN
        with running_on(self.device):
            target, kernel, variants = jax.device_put((self.target, kernel, variants))
            for done in range(0, iterations, length):
                count, key = min(iterations - done, length), rng.integers(2**32, size=2, dtype=np.uint32)
                position, white, predictor, *piece = compiled.advance(
                    self.device, target, variants, kernel, position, white, key, count, steps
                )
                pieces.append([rows[:count] for rows in jax.device_get(piece)])
                predictors = [*predictors, predictor] if pause_every else [predictor]
            position, white, predictors = jax.device_get((position, white, predictors))
        trace = [np.concatenate(rows) for rows in zip(*pieces, strict=True)]
        for index, chains in enumerate(batch):
            own = slice(index * each, (index + 1) * each)
            chains.position, chains.white = position[:, own].copy(), white[:, own].copy()
            chains.predictors = np.stack([predictor[:, own] for predictor in predictors], axis=1)
            chains.trace = hmc.Trace(*(rows[..., own].copy() for rows in trace))
