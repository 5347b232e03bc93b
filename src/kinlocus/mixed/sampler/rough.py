"""A rough posterior of one effect: a normal likelihood times the exact prior. It only guides the chains."""

from typing import NamedTuple

import numpy as np

from kinlocus.mixed.sampler.prior import EffectPrior

_BINS = 64


class Rough(NamedTuple):
    mode: float
    sd: float
    """Of the likelihood."""
    prior: EffectPrior

    def log_density(self, effects: np.ndarray) -> np.ndarray:
        return self.prior.log_density(effects) - ((effects - self.mode) / self.sd) ** 2 / 2

    def quantiles(self, shares: np.ndarray, power: float = 1.0) -> np.ndarray:
        """Of the density raised to `power`. The grid covers the likelihood and the prior, each at its own scale."""
        line, prior = np.linspace(-1, 1, 601), self.prior
        around = [self.mode + 10 * self.sd * line, np.sinh(9 * line) / 100, prior.centre + 8 * prior.spread * line]
        grid = np.unique(np.concatenate([*around, 8 * line / np.sqrt(max(prior.precision, 1))]))
        for _ in range(2):
            heights = power * self.log_density((grid[1:] + grid[:-1]) / 2)
            below = np.r_[0, np.cumsum(np.exp(heights - heights.max()) * np.diff(grid))]
            found = np.interp(shares, below / below[-1], grid)
            low, high = np.interp([1e-4, 1 - 1e-4], below / below[-1], grid)
            grid = np.union1d(grid, np.linspace(low, high, 600))
        return found

    def knots(self) -> np.ndarray:
        """For jumps between peaks, which only a published prior can make. The power gives small peaks their turn."""
        return self.quantiles(np.linspace(1e-4, 1 - 1e-4, _BINS + 1), 0.6) if self.prior.model else np.empty(0)
