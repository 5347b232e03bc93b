"""Meta-analysis of many estimates at once."""

from dataclasses import dataclass

import numpy as np

POOLED = "meta-analysis"
"""What tables call the study that stands for several."""
_MEDIAN_CHI_SQUARE = 0.4549364


@dataclass(frozen=True)
class Pooled:
    """NaN stands for an estimate that no study has, and for heterogeneity in fewer than two."""

    z: np.ndarray
    standard_error: np.ndarray
    z_weights: np.ndarray
    """[studies, estimates]: the pooled z is the sum of these times the studies' z."""
    q: np.ndarray
    """Cochran's."""
    studies: np.ndarray
    """How many have each estimate."""

    @property
    def log10_p_heterogeneity(self) -> np.ndarray:
        from kinlocus.kernels.meta import log10_chi_square_tail

        return log10_chi_square_tail(self.q.ravel(), self.studies.ravel() - 1.0).reshape(self.q.shape)

    @property
    def p_heterogeneity(self) -> np.ndarray:
        return 10**self.log10_p_heterogeneity

    @property
    def i_squared(self) -> np.ndarray:
        return 1 - (self.studies - 1) / np.maximum(self.q, self.studies - 1)


def pool(z: np.ndarray, standard_error: np.ndarray) -> Pooled:
    """Inverse-variance weighting of [studies, estimates]. A standard error of 1 / sqrt(N) weights by sample size."""
    absent = np.isnan(z * standard_error)
    z_weights, studies = np.divide(1, standard_error, out=np.empty(absent.shape)), len(z) - absent.sum(axis=0)
    if absent.any():
        z_weights[absent], z = 0, np.where(absent, 0, z)
    pooled_error = 1 / np.sqrt(np.where(studies > 0, _column_products(z_weights, z_weights), np.nan))
    z_weights *= pooled_error
    pooled = _column_products(z_weights, z)
    residuals = z - z_weights * pooled
    q = np.where(studies > 1, _column_products(residuals, residuals), np.nan)
    return Pooled(pooled, pooled_error, z_weights, q, studies)


def pool_random(z: np.ndarray, standard_error: np.ndarray, fixed: Pooled, *, reml: bool) -> tuple[Pooled, np.ndarray]:
    """Random effects, and the variance between studies: DerSimonian and Laird's, or that of REML.

    `fixed` is the `pool` of the same studies, and the one to ask about heterogeneity.
    """
    effects, variances = z * standard_error, np.square(standard_error)
    if reml:
        from kinlocus.kernels.meta import restricted_variance

        between = restricted_variance(np.ascontiguousarray(effects), np.ascontiguousarray(variances))
    else:
        shares = np.square(fixed.z_weights)
        with np.errstate(invalid="ignore", divide="ignore"):
            excess = (fixed.q - fixed.studies + 1) / (1 - _column_products(shares, shares))
        between = np.fmax(excess * fixed.standard_error**2, 0)
    widened = np.sqrt(variances + between)
    return pool(effects / widened, widened), between


def genomic_inflation(z: np.ndarray) -> float:
    """The median chi-square over that expected with no association."""
    squares = np.square(z)
    middle = len(z) // 2
    squares.partition(middle)
    below = squares[middle] if len(z) % 2 else squares[:middle].max()
    return float(below + squares[middle]) / 2 / _MEDIAN_CHI_SQUARE


def _column_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("i...,i...->...", first, second)
