"""Null fits across the genetic variance, as far as a variant's posterior reaches.

A likelihood is smooth in the log total variance, down to zero, so a few fits give it throughout a range. The prior is
not, so it is set aside and applied on a fine grid.
"""

import threading
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from kinlocus.mixed.conditional import Data, Fit, fit_at
from kinlocus.mixed.null import LOG_RATIO_RANGE, Node, NullModel, residual_variance
from kinlocus.mixed.profiles import LevelProfile, ScaleProfile
from kinlocus.parallel import ordered_map

_NODES = chebyshev.chebpts1(6)
_FINE_NODES = 240
_FURTHER_WIDTH = 1.0
_DEPTH = 4.0

Profile = LevelProfile | ScaleProfile


class VarianceRange(NamedTuple):
    profiles: list[Profile]
    to_fine: np.ndarray
    """[fine nodes, profiles]: interpolates anything smooth."""
    log_weights: np.ndarray
    """The null's posterior at the fine nodes."""

    def weigh(self, heights: np.ndarray) -> np.ndarray:
        """From [profiles, any] log likelihood ratios to [fine nodes, any] log posteriors."""
        return self.to_fine @ heights + self.log_weights[:, None]


class VarianceRanges:
    """The first covers the null's posterior and all below it. Threads may share them."""

    def __init__(self, null: NullModel, threads: int) -> None:
        self._null, self._threads, self._lock = null, threads, threading.Lock()
        self.central = _profile(null.fit)
        self._ranges, self._top = [VarianceRange([self.central], np.ones((1, 1)), np.zeros(1))], np.inf
        if null.has_random_effect:
            self._top = max(null.grid[-1].state.log_ratio + 0.2, null.fit.state.log_ratio + 0.4)
            lowest = min(null.grid[0].state.log_ratio, -2.5)
            fine, self._step = np.linspace(lowest, self._top, _FINE_NODES, retstep=True)
            first = self._fit(0.0, fine, [])
            self._log_total = np.logaddexp.reduce(first.log_weights)
            self._ranges = [first._replace(log_weights=first.log_weights - self._log_total)]

    @property
    def first(self) -> VarianceRange:
        return self._ranges[0]

    def cover(self, measure: Callable[[VarianceRange], list[np.ndarray]]) -> list[np.ndarray]:
        """What `measure` gives at each range's fine nodes, joined. Its first array is the log posterior.

        A major locus that the kinship does not hold is part of the null's noise. With it in the model the ratio of
        variances is higher, so further ranges are added until its posterior has fallen away.
        """
        parts = []
        for variance_range in self._upward():
            parts.append(measure(variance_range))
            if not parts[-1][0][-1].max() > max(part[0].max() for part in parts) - _DEPTH:
                break
        return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    def _upward(self) -> Iterator[VarianceRange]:
        for index in count():
            with self._lock:
                if index == len(self._ranges):
                    if self._top > LOG_RATIO_RANGE[1]:
                        return
                    low = float(_log_total_variance(self._top, self._null.data))
                    high = float(_log_ratio(low + _FURTHER_WIDTH, self._null.data))
                    fine = np.arange(self._top, high, self._step)[1:]
                    further = self._fit(low, fine, self._ranges[-1].profiles)
                    self._ranges.append(further._replace(log_weights=further.log_weights - self._log_total))
                    self._top = fine[-1]
            yield self._ranges[index]

    def _fit(self, low: float, fine: np.ndarray, below: list[Profile]) -> VarianceRange:
        """From the log total variance `low` to the last of the log ratios `fine`."""
        null, data = self._null, self._null.data
        totals = _log_total_variance(fine, data)
        known = [*(node.state for node in null.grid), *(profile.fit.state for profile in below)]
        log_ratios = _log_ratio(low + (_NODES + 1) * (totals[-1] - low) / 2, data)
        fits = list(ordered_map(lambda log_ratio: fit_at(data, log_ratio, *known), log_ratios, self._threads))
        places, degree = 2 * (totals - low) / (totals[-1] - low) - 1, len(_NODES) - 1
        to_fine = chebyshev.chebvander(places, degree) @ np.linalg.inv(chebyshev.chebvander(_NODES, degree))
        sigmas = np.exp(fine + to_fine @ [np.log(fit.state.sigma) - fit.state.log_ratio for fit in fits])
        evidence = to_fine @ [_evidence(fit, data) for fit in fits] if below else _first_evidence(null, fits, totals)
        log_weights = evidence + [data.sigma_prior(sigma)[0] for sigma in sigmas]
        return VarianceRange([_profile(fit) for fit in fits], to_fine, log_weights)


def _profile(fit: Fit) -> Profile:
    return (LevelProfile if fit.data.level_count else ScaleProfile)(fit.data, fit)


def _log_total_variance(log_ratio: Any, data: Data) -> np.ndarray:
    """In units of the residual variance."""
    return np.log1p(np.exp(2 * log_ratio) / residual_variance(data))


def _log_ratio(log_total_variance: Any, data: Data) -> np.ndarray:
    return np.log(np.expm1(log_total_variance) * residual_variance(data)) / 2


def _evidence(point: Fit | Node, data: Data) -> float:
    return point.log_posterior - data.sigma_prior(point.state.sigma)[0]


def _first_evidence(null: NullModel, fits: list[Fit], totals: np.ndarray) -> np.ndarray:
    """From the null's own grid as far as that goes, and from `fits` beyond.

    The curve is the not-a-knot cubic spline. Importing SciPy's would add a tenth to a small run.
    """
    low, high = null.grid[0].state.log_ratio - 0.02, null.grid[-1].state.log_ratio + 0.02
    points: list[Fit | Node] = [*null.grid, *(fit for fit in fits if not low < fit.state.log_ratio < high)]
    points.sort(key=lambda point: point.state.log_ratio)
    knots = np.array([_log_total_variance(point.state.log_ratio, null.data) for point in points])

    def basis(x: np.ndarray) -> np.ndarray:
        return np.c_[np.vander(x - knots.mean(), min(len(knots), 4)), np.maximum(x[:, None] - knots[2:-2], 0) ** 3]

    return basis(totals) @ np.linalg.solve(basis(knots), [_evidence(point, null.data) for point in points])
