"""From a variant's score to a z whose normal tail is the P value."""

import numpy as np
from scipy import special

from kinlocus.kernels import saddlepoint
from kinlocus.mixed import likelihood
from kinlocus.mixed.conditional import Fit
from kinlocus.mixed.rare import TouchedShifts

SADDLEPOINT_FROM = 2.0
"""The |z| beyond which the normal tail is not trusted for a trait with levels."""
_LEAST_MODELLED = 1e-4


def score_law(fit: Fit) -> saddlepoint.ScoreLaw:
    """Each person's score over their levels, with the probabilities that everybody else predicts."""
    terms = likelihood.every_level(fit.state.cuts, *fit.cavity)
    probabilities, scores = np.exp(terms.value), terms.slope
    second, third, fourth = ((probabilities * scores**power).sum(axis=0) for power in (2, 3, 4))
    arrays = probabilities.clip(1e-10), scores, np.array([second, third, fourth - 3 * second**2])
    return saddlepoint.ScoreLaw(*(np.ascontiguousarray(array.T, np.float32) for array in arrays))


def saddlepoint_z(
    law: saddlepoint.ScoreLaw,
    shifts: np.ndarray | TouchedShifts,
    score: np.ndarray,
    variance: np.ndarray,
    stretch: float,
) -> np.ndarray:
    """Both tails beyond the score, added. Overwrites `shifts`."""
    z, largest_tilt = score / np.sqrt(variance), np.minimum(4 * np.abs(score) / variance, 30 * stretch)
    if isinstance(shifts, TouchedShifts):
        deviates = saddlepoint.listed_tail_deviates(law, *shifts, z, largest_tilt)
    else:
        deviates = saddlepoint.tail_deviates(law, shifts, z, largest_tilt)
    log_half_p = np.logaddexp(*special.log_ndtr(-deviates)) - np.log(2)
    return np.copysign(special.ndtri_exp(log_half_p), score)


def student_z(signed_root_share: np.ndarray, freedom: float) -> np.ndarray:
    """The z of the t test of a variant that explains this root share of the residual variance.

    Hill's normalising expansion (1970, Communications of the ACM 13:617), which keeps its accuracy far in the tail.
    """
    scale = 48 * (freedom - 0.5) ** 2
    y = -(freedom - 0.5) * np.log1p(-np.minimum(signed_root_share**2, 1 - 1e-7))
    higher = (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + scale)
    return np.copysign(np.sqrt(y) * (1 + (y + 3 - higher) / scale), signed_root_share)


def variance_factors(fit: Fit, law: saddlepoint.ScoreLaw) -> tuple[float, float]:
    """The score's variance over random genotypes, as a multiple of the model's.

    The priors hold sigma below its maximum-likelihood value, which alone would inflate chi-square by 2 to 5%, and by
    more among inbred strains. The first factor is for a variant that does not follow the kinship, and the second for
    one that does. They differ only for a matrix that the model all but absorbs, such as one of a few groups.
    """
    if not fit.state.sigma:
        return 1.0, 1.0
    varying = fit.data.typical or fit.data.kinship
    expected = law.cumulants[:, 0].sum(dtype=float)
    modelled = fit.precision.trace_with(varying) * expected / fit.precision.diagonal.sum()
    excess = float(fit.residual @ (varying @ fit.residual) - modelled)
    of_any = 1 + excess / max(modelled, expected / 2)
    # Among very few groups the residuals can miss the matrix by chance, and must not shrink a variance to nothing.
    return of_any, max(of_any, 1 + excess / max(modelled, _LEAST_MODELLED * expected))
