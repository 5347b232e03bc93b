"""LD score regression (Bulik-Sullivan and others, 2015), with the weights, steps and jackknife of the original.

All arrays have a value for each variant of the regression, in the order of the genome, and none is NaN.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from kinlocus.errors import InputError
from kinlocus.kernels.ldsc import block_sums

FEWEST_VARIANTS = 20
TWO_STEP_CUTOFF = 30.0
_REWEIGHTINGS = 2


@dataclass(frozen=True)
class Design:
    """The variants of a regression."""

    ld: np.ndarray
    weight_ld: np.ndarray
    """LD scores summed over the regression's own variants, which tell how far each repeats the others."""
    m: float
    """The number of variants that heritability is spread over."""
    blocks: int = 200

    def take(self, rows: np.ndarray) -> Design:
        return Design(self.ld[rows], self.weight_ld[rows], self.m, self.blocks)


@dataclass(frozen=True)
class Fit:
    estimate: float
    """Heritability or genetic covariance, on the observed scale."""
    standard_error: float
    intercept: float
    intercept_se: float
    """NaN if the intercept was fixed."""
    without_block: np.ndarray
    """The estimate with each jackknife block left out."""


@dataclass(frozen=True)
class Correlation:
    """`rg` is NaN unless both heritabilities are positive, and its error unless they are so without any one block."""

    rg: float
    standard_error: float
    covariance: Fit
    """Its intercept is the correlation of the two studies' errors, which shared people cause."""
    first: Fit
    second: Fit


def heritability(
    design: Design, z: np.ndarray, n: np.ndarray, *, intercept: float | None = None, cutoff: float = TWO_STEP_CUTOFF
) -> Fit:
    """Regresses chi-square on the LD score.

    A first step estimates the intercept from the variants under `cutoff`. If that is infinite, there is one step.
    """
    chi_square, n = np.square(z, dtype=np.float64), _floats(n)

    def lines(h2: float, base: float) -> np.ndarray:
        return np.array([[np.clip(h2, 0, 1) / design.m, base]] * 3)

    return _Regression(design, chi_square, (n, n, n), lines).fit(chi_square, cutoff, intercept, null=1.0)


def genetic_correlation(
    design: Design,
    z: tuple[np.ndarray, np.ndarray],
    n: tuple[np.ndarray, np.ndarray],
    *,
    intercepts: tuple[float | None, float | None, float | None] = (None, None, None),
    cutoff: float = math.inf,
) -> Correlation:
    """Regresses z1 z2 on the LD score. Both z are for one allele. `intercepts` fix each trait's, then the pair's.

    As in the original, all three regressions take one step by default.
    """
    first, second = (heritability(design, z[at], n[at], intercept=intercepts[at], cutoff=cutoff) for at in range(2))
    if min(first.intercept, second.intercept) <= 0:
        raise InputError("A trait's intercept is not above 0, so its z scores are not those of a whole GWAS.")
    own = [[np.clip(fit.estimate, 0, 1) / design.m, fit.intercept] for fit in (first, second)]

    def lines(covariance: float, base: float) -> np.ndarray:
        return np.array([*own, [np.clip(covariance, -1, 1) / design.m, base]])

    n_1, n_2 = map(_floats, n)
    regression = _Regression(design, _floats(z[0]) * z[1], (n_1, n_2, np.sqrt(n_1 * n_2)), lines)
    covariance = regression.fit(np.maximum(np.square(z[0]), np.square(z[1])), cutoff, intercepts[2], null=0.0)
    if min(first.estimate, second.estimate) <= 0:
        return Correlation(math.nan, math.nan, covariance, first, second)
    with np.errstate(invalid="ignore", divide="ignore"):
        error = _jackknife_error(covariance.without_block / np.sqrt(first.without_block * second.without_block))
    rg = covariance.estimate / math.sqrt(first.estimate * second.estimate)
    return Correlation(rg, error, covariance, first, second)


def liability_factor(sample_prevalence: float, population_prevalence: float) -> float:
    """What turns heritability on the observed scale into that of liability (Lee and others, 2011)."""
    density = math.exp(-(ndtri(population_prevalence) ** 2) / 2) / math.sqrt(2 * math.pi)
    spread = population_prevalence * (1 - population_prevalence)
    return spread**2 / (sample_prevalence * (1 - sample_prevalence) * density**2)


class _Regression:
    def __init__(
        self,
        design: Design,
        y: np.ndarray,
        sizes: tuple[np.ndarray, np.ndarray, np.ndarray],
        lines: Callable[[float, float], np.ndarray],
    ) -> None:
        """`lines` gives the kernel's variance model for an estimate and an intercept."""
        _require_enough(len(y), "")
        self._design, self._y, self._sizes, self._lines = design, y, sizes, lines
        self._ld, mean_size = _floats(design.ld), sizes[2].mean()
        self._x = sizes[2] * self._ld / mean_size
        self._unit = design.m / mean_size
        self._share = 1 / np.maximum(design.weight_ld, 1.0, dtype=np.float64)

    def fit(self, chi_square: np.ndarray, cutoff: float, intercept: float | None, *, null: float) -> Fit:
        base, edges = null if intercept is None else intercept, self._edges(len(self._y))
        start = self._lines(self._unit * (self._y.mean() - base) / self._x.mean(), base)
        with np.errstate(invalid="ignore", divide="ignore"):
            if intercept is not None:
                slopes, intercepts = self._slopes(start, intercept, edges)[0], np.array([intercept])
            elif math.isinf(cutoff):
                slopes, intercepts = self._free(start, self._share, self._ld, edges)
            else:
                slopes, intercepts = self._two_steps(start, chi_square < cutoff)
        if not np.isfinite(slopes).all():
            raise InputError("The LD scores of its variants hardly differ, so there is no slope to estimate.")
        estimates = self._unit * slopes
        errors = _jackknife_error(estimates[1:]), _jackknife_error(intercepts[1:]) if intercept is None else math.nan
        return Fit(float(estimates[0]), errors[0], float(intercepts[0]), errors[1], estimates[1:])

    def _two_steps(self, start: np.ndarray, small: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(small)
        _require_enough(len(rows), " with a small chi-square")
        edges = np.concatenate([[0], rows[self._edges(len(rows))[1:-1]], [len(small)]])
        # The original reweights this step by the regressor, not by the LD score. They differ only where N varies.
        _, intercepts = self._free(start, self._share * small, self._x, edges)
        slopes, sensitivity = self._slopes(start, intercepts[0], edges)
        return slopes - sensitivity * (intercepts - intercepts[0]), intercepts

    def _free(
        self, lines: np.ndarray, share: np.ndarray, ld: np.ndarray, edges: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Slopes and intercepts: of all variants, then without each block."""
        for step in range(_REWEIGHTINGS + 1):
            total, x, xx, y, xy = self._sums(lines, share, ld if step else self._ld, edges)
            spread = total * xx - x * x
            slopes = (total * xy - x * y) / np.where(spread > 1e-12 * total * xx, spread, np.nan)
            intercepts = (y - slopes * x) / total
            lines = self._lines(self._unit * slopes[0], intercepts[0])
        return slopes, intercepts

    def _slopes(self, lines: np.ndarray, intercept: float, edges: np.ndarray) -> tuple[np.ndarray, float]:
        """Like `_free` for a given intercept, and by how much the slope falls as the intercept rises."""
        sensitivities = []
        for _ in range(_REWEIGHTINGS + 1):
            _, x, xx, _, xy = self._sums(lines, self._share, self._ld, edges)
            slopes = (xy - intercept * x) / xx
            sensitivities.append(x[0] / xx[0])
            lines = self._lines(self._unit * slopes[0], intercept)
        return slopes, sensitivities[0]

    def _sums(self, lines: np.ndarray, share: np.ndarray, ld: np.ndarray, edges: np.ndarray) -> np.ndarray:
        blocks = block_sums(self._x, self._y, ld, self._sizes, share, lines, edges)
        totals = blocks.sum(axis=1, keepdims=True)
        return np.hstack([totals, totals - blocks])

    def _edges(self, count: int) -> np.ndarray:
        return np.linspace(0, count, min(self._design.blocks, count) + 1).astype(np.int64)


def _require_enough(count: int, which: str) -> None:
    if count < FEWEST_VARIANTS:
        raise InputError(f"Only {count} variants{which} are left, and LD score regression needs a whole GWAS.")


def _floats(values: np.ndarray) -> np.ndarray:
    """One kind of array, so that the kernel compiles once."""
    return np.require(values, np.float64, ["C", "W"])


def _jackknife_error(without_block: np.ndarray) -> float:
    return float(np.sqrt((len(without_block) - 1) * without_block.var()))
