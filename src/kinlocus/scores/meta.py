"""Fixed-effect meta-analysis of many estimates at once."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc


@dataclass(frozen=True)
class Pooled:
    """NaN stands for an estimate that no study has, and for heterogeneity in fewer than two."""

    z: np.ndarray
    standard_error: np.ndarray
    z_weights: np.ndarray
    """[studies, estimates]: the pooled z is the sum of these times the studies' z."""
    q: np.ndarray
    """Cochran's."""
    p_heterogeneity: np.ndarray
    i_squared: np.ndarray


def pool(z: np.ndarray, standard_error: np.ndarray) -> Pooled:
    """Inverse-variance weighting of [studies, estimates]. A standard error of 1 / sqrt(N) weights by sample size."""
    present = ~np.isnan(z * standard_error)
    root_weights, z = np.where(present, 1 / standard_error, 0), np.where(present, z, 0)
    length = np.where(present.any(axis=0), np.linalg.norm(root_weights, axis=0), np.nan)
    z_weights = root_weights / length
    pooled = (z_weights * z).sum(axis=0)
    freedom = np.where(present.sum(axis=0) > 1, present.sum(axis=0) - 1, np.nan)
    q = np.where(np.isnan(freedom), np.nan, ((z - z_weights * pooled) ** 2).sum(axis=0))
    return Pooled(pooled, 1 / length, z_weights, q, chdtrc(freedom, q), 1 - freedom / np.maximum(q, freedom))
