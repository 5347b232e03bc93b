"""The ordinal likelihood of one person, averaged over a normal linear predictor."""

import math

import numpy as np
from numba import njit

# The integrand is analytic within pi of the real line, so the trapezoid rule at these steps is good to about 1e-7.
_STEP_IN_SDS = 0.8
_LONGEST_STEP = 1.1
_SPAN_IN_SDS = 6.2
_WIDEST, _LOGISTIC = 900.0, math.pi**2 / 3


@njit(cache=True, nogil=True, error_model="numpy")
def interval_terms(lower: float, upper: float, variance: float) -> tuple[float, float, float, float, float, float]:
    """log P(lower < e + w < upper) for logistic e and w ~ N(0, variance). Either edge may be infinite.

    Returns the value, its slopes in lower and upper, and its second derivatives in (lower, lower), (lower, upper)
    and (upper, upper).
    """
    # Beside so wide a normal the logistic is only a little more variance. Shrinking the scale avoids overflow.
    unit = math.sqrt((_WIDEST + _LOGISTIC) / (variance + _LOGISTIC)) if variance > _WIDEST else 1.0
    lower, upper, variance = lower * unit, upper * unit, min(variance, _WIDEST)
    sd = math.sqrt(max(variance, 1e-12))
    step = min(_STEP_IN_SDS, _LONGEST_STEP / sd)
    half = int(_SPAN_IN_SDS / step) + 1
    # An unlikely level pulls the mass toward its interval, by at most the variance.
    first = min(max(min(max(0.0, lower), upper), -variance), variance) / sd - half * step

    # Along an even grid every exponential is a running product.
    odds_above, odds_below = math.exp(first * sd - upper), math.exp(lower - first * sd)
    growth = math.exp(step * sd)
    decay = 1 / growth
    density, ratio, ratio_decay = 1.0, math.exp(-first * step - step * step / 2), math.exp(-step * step)
    mass = above = below = above2 = below2 = both = 0.0
    for _ in range(2 * half + 1):
        inside = 1 / ((1 + odds_above) * (1 + odds_below))
        p_above, p_below = odds_above * (1 + odds_below) * inside, odds_below * (1 + odds_above) * inside
        weight = density * inside
        mass += weight
        above += weight * p_above
        below += weight * p_below
        above2 += weight * p_above * p_above
        below2 += weight * p_below * p_below
        both += weight * p_above * p_below
        odds_above *= growth
        odds_below *= decay
        density *= ratio
        ratio *= ratio_decay

    above, below = above / mass, below / mass
    width_share = -math.expm1(lower - upper)
    narrowness = 1 / width_share - 1
    bend = narrowness * (1 + narrowness)
    return (
        math.log(mass * width_share * step / math.sqrt(2 * math.pi)) - first * first / 2,
        unit * (-below - narrowness),
        unit * (above + narrowness),
        unit**2 * (2 * below2 / mass - below - below * below - bend),
        unit**2 * (above * below - both / mass + bend),
        unit**2 * (2 * above2 / mass - above - above * above - bend),
    )


@njit(cache=True, nogil=True)
def interval_table(lower: np.ndarray, upper: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """`interval_terms` for edges of shape [rows, people] and one variance per person: [6, rows, people]."""
    terms = np.empty((6, *lower.shape))
    for row in range(lower.shape[0]):
        for person in range(lower.shape[1]):
            values = interval_terms(lower[row, person], upper[row, person], variance[person])
            for term in range(6):
                terms[term, row, person] = values[term]
    return terms
