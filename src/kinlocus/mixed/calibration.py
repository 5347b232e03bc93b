"""From a variant's score to a z whose normal tail is the P value."""

import numpy as np
from scipy import special

from kinlocus.kernels import saddlepoint
from kinlocus.mixed import likelihood
from kinlocus.mixed.blocks import weighted_products
from kinlocus.mixed.conditional import Fit
from kinlocus.mixed.rare import TouchedShifts
from kinlocus.mixed.variance_grid import VarianceGrid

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


def variance_factors(fit: Fit, law: saddlepoint.ScoreLaw, grid: VarianceGrid) -> tuple[list[float], list[float]]:
    """The score's variance over random genotypes, as a multiple of the model's, at ascending kinship shares.

    The priors hold sigma below its maximum-likelihood value, which alone would inflate chi-square by 2 to 5%, and by
    more among inbred strains. The points are for a variant that follows no random effect, one that follows the
    kinship, and one that follows the random intercepts that are columns. The first two differ only for a matrix that
    the model all but absorbs, such as one of a few groups.
    """
    data, precision = fit.data, fit.precision
    if not fit.state.sigma:
        return [0.0], [1.0]
    varying = data.typical or data.kinship
    expected = law.cumulants[:, 0].sum(dtype=float)
    to_expected = expected / precision.diagonal.sum()
    observed, modelled = float(fit.residual @ (varying @ fit.residual)), precision.trace_with(varying) * to_expected
    shares, factors = [0.0], [1 + (observed - modelled) / max(modelled, expected / 2)]

    def add(share: float, observed: float, modelled: float) -> None:
        if share > shares[-1]:
            shares.append(share)
            # Among very few groups the residuals can miss the matrix by chance, and must not shrink a variance.
            factors.append(max(factors[-1], 1 + (observed - modelled) / max(modelled, _LEAST_MODELLED * expected)))

    add(1 - grid.typical_noise_share, observed, modelled)
    if len(data.column_shares):
        levels = slice(data.fixed_count, None)
        # P times a level's column is `low_rank` times its row of these.
        rows = precision.root_covariance[levels] / precision.prior_variance[levels, None]
        of_noise = weighted_products(precision.low_rank, grid.noise_weights / precision.diagonal**2)
        information = precision.column_shares[levels] / precision.prior_variance[levels]
        noise_share = data.column_shares @ ((rows @ of_noise) * rows).sum(axis=1) / (data.column_shares @ information)
        scores = fit.residual @ data.design[:, levels]
        add(1 - noise_share, data.column_shares @ scores**2, data.column_shares @ information * to_expected)
    return shares, factors
