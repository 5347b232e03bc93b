"""The cumulative-logit likelihood, `logit P(y <= j) = cut_j - eta`, for binary and ordinal traits alike."""

from functools import cache
from typing import NamedTuple

import numpy as np

from kinlocus.kernels.logistic_normal import interval_table


class LogLikelihood(NamedTuple):
    """Each person's log likelihood averaged over a normal `eta`, and its derivatives in their level's two edges."""

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    lower_lower: np.ndarray
    lower_upper: np.ndarray
    upper_upper: np.ndarray

    @property
    def slope(self) -> np.ndarray:
        """The derivative in the mean of `eta`."""
        return -self.lower - self.upper

    @property
    def information(self) -> np.ndarray:
        """Minus the second derivative in the mean of `eta`."""
        return -self.lower_lower - 2 * self.lower_upper - self.upper_upper

    def gradient(self, d_lower: np.ndarray, d_upper: np.ndarray) -> np.ndarray:
        """The sum's gradient in parameters that move each person's edges by the rows of `d_lower` and `d_upper`."""
        return self.lower @ d_lower + self.upper @ d_upper

    def hessian(self, d_lower: np.ndarray, d_upper: np.ndarray) -> np.ndarray:
        via_lower = self.lower_lower[:, None] * d_lower + self.lower_upper[:, None] * d_upper
        via_upper = self.lower_upper[:, None] * d_lower + self.upper_upper[:, None] * d_upper
        return d_lower.T @ via_lower + d_upper.T @ via_upper


def level_edges(levels: np.ndarray, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    edges = np.r_[-np.inf, cuts, np.inf]
    return edges[levels], edges[levels + 1]


def log_likelihood(lower: np.ndarray, upper: np.ndarray, variance: np.ndarray) -> LogLikelihood:
    """Edges are measured from the mean of `eta`; their last axis runs over people, as `variance` does."""
    rows = (-1, len(variance))
    terms = interval_table(
        np.ascontiguousarray(lower).reshape(rows), np.ascontiguousarray(upper).reshape(rows), variance
    )
    return LogLikelihood(*terms.reshape(6, *lower.shape))


def every_level(cuts: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> LogLikelihood:
    """The terms that each person would have at each level: [levels, people]."""
    lower, upper = level_edges(np.arange(len(cuts) + 1)[:, None], cuts)
    return log_likelihood(lower - mean, upper - mean, variance)


@cache
def cuts_from_gaps(level_count: int) -> np.ndarray:
    """The matrix that turns gaps into centred cut points. Their common level is the model's intercept."""
    steps = np.tril(np.ones((level_count - 1, level_count - 2)), -1)
    steps -= steps.mean(axis=0)
    steps.flags.writeable = False
    return steps


def edge_slopes(levels: np.ndarray, level_count: int) -> tuple[np.ndarray, np.ndarray]:
    """How each person's lower and upper edge move with the gaps: two [people, gaps] matrices."""
    slopes = np.zeros((level_count + 1, level_count - 2))
    slopes[1:-1] = cuts_from_gaps(level_count)
    return slopes.take(levels, axis=0), slopes.take(levels + 1, axis=0)


def stretch(variance: float) -> float:
    """About how much normal noise of this variance stretches the logistic scale."""
    return float(np.sqrt(1 + 0.346 * variance))
