"""Clusters of correlated scores, and the test of several scores in one model."""

from dataclasses import dataclass

import numpy as np

from kinlocus.scores.scorer import Covariance

NEAR_COLLINEAR = 10.0
"""The variance inflation factor from which a score is named as near-collinear."""
_UNEXPLAINED_AT_LEAST = 1e-6


@dataclass(frozen=True)
class JointTest:
    """NaN stands for a score that those before it determine, which is left out of the model."""

    z: np.ndarray
    inverse: np.ndarray
    """U, the inverse of the covariance of the scores in the model; 0 for those left out."""
    inflation: np.ndarray
    """Variance inflation factors."""
    closest: np.ndarray
    """The other score with which each is most correlated."""


def correlation_of(covariance: np.ndarray) -> np.ndarray:
    deviations = np.sqrt(np.diag(covariance))
    return np.clip(covariance / np.outer(deviations, deviations), -1, 1)


def joint_test(covariance: np.ndarray, sums: np.ndarray) -> JointTest:
    """`z = (U a) / sqrt(diag U)`, where a holds each score's `sum(w z sqrt(v))`."""
    correlation, deviations = correlation_of(covariance), np.sqrt(np.diag(covariance))
    kept = _independent(correlation)
    inverse = np.zeros_like(covariance)
    inverse[np.ix_(kept, kept)] = np.linalg.inv(correlation[np.ix_(kept, kept)])
    inflation = np.where(kept, np.diag(inverse), np.nan)
    z = inverse @ (sums / deviations) / np.sqrt(inflation)
    closest = (np.abs(correlation) - 2 * np.eye(len(sums))).argmax(axis=1)
    return JointTest(z, inverse / np.outer(deviations, deviations), inflation, closest)


def panel_variance(joint: JointTest, covariance: Covariance) -> np.ndarray:
    """What the panel's sampling error adds to the variance of each `(U a)_k`, if that score has no effect.

    An error E in the covariance moves the effects b by `-U E b`, so a strong score leaks into the others.
    """
    own = np.diag(joint.inverse)
    effects = np.nan_to_num(joint.z) * np.sqrt(own)
    shares = np.divide(effects, own, out=np.zeros(len(own)), where=own > 0)
    variance = np.zeros(len(own))
    for values in covariance.sample.swapaxes(0, 1):
        residuals = joint.inverse @ values
        by_others = effects @ values - shares[:, None] * residuals
        variance += (residuals * by_others).var(axis=1)
    return variance / covariance.people


def cluster(correlation: np.ndarray, *, count: int | None, least_correlation: float) -> tuple[np.ndarray, np.ndarray]:
    """Average linkage on 1 - |r|, cut into `count` clusters or else where the mean |r| falls to `least_correlation`.

    Gives each score's cluster, numbered from 1 by first member, and an order that keeps similar scores together.
    """
    if len(correlation) < 2:
        return np.ones(len(correlation), dtype=np.int64), np.arange(len(correlation))
    from scipy.cluster import hierarchy

    tree = hierarchy.linkage(1 - np.abs(correlation[np.triu_indices(len(correlation), 1)]), "average")
    if count is None:
        labels = hierarchy.fcluster(tree, 1 - least_correlation, "distance")
    else:
        labels = hierarchy.fcluster(tree, count, "maxclust")
    _, firsts, members = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[members] + 1, hierarchy.leaves_list(tree)


def _independent(correlation: np.ndarray) -> np.ndarray:
    """A Cholesky factorisation that skips each score of which nothing is left to explain."""
    factor, kept = np.zeros_like(correlation), np.zeros(len(correlation), dtype=bool)
    for score in range(len(correlation)):
        residual = correlation[:, score] - factor[:, :score] @ factor[score, :score]
        kept[score] = residual[score] > _UNEXPLAINED_AT_LEAST
        if kept[score]:
            factor[:, score] = residual / np.sqrt(residual[score])
    return kept
