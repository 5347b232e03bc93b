"""The parts of meta-analysis that are loops."""

import math

import numpy as np
from numba import njit

MOST_STUDIES = 1000
_GRID_STEP, _MOST_GRID_POINTS = 1.5, 200
_FAR = 600.0  # exp of this still fits a float, and it exceeds half the most degrees of freedom


@njit(cache=True, nogil=True, error_model="numpy")
def log10_chi_square_tail(statistics: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """For whole degrees of freedom under `MOST_STUDIES`, where the tail is a finite sum. NaN for none."""
    logs = np.full(len(statistics), np.nan)
    for at in range(len(statistics)):
        x, half = statistics[at] / 2, freedom[at] / 2
        if not (half > 0 and x >= 0):
            continue
        if x > _FAR:
            term = total = 1.0
            while abs(term) > 1e-14:
                half -= 1
                term *= half / x
                total += term
            logs[at] = (freedom[at] / 2 - 1) * math.log(x) - x - math.lgamma(freedom[at] / 2) + math.log(total)
            continue
        power = half - math.floor(half)
        term = 2 * math.sqrt(x / math.pi) if power else 1.0
        total = 0.0
        while power < half:
            total += term
            power += 1
            term *= x / power
        if half == math.floor(half):
            logs[at] = math.log(total) - x
        else:
            logs[at] = math.log(math.erfc(math.sqrt(x)) + total * math.exp(-x))
    return np.minimum(logs, 0.0) / math.log(10)


@njit(inline="always", error_model="numpy")
def _restricted(effects: np.ndarray, variances: np.ndarray, between: float) -> tuple[float, float]:
    """Twice the restricted log likelihood, and the step of Fisher scoring."""
    first = second = third = mean = logs = 0.0
    for study in range(len(effects)):
        weight = 1 / (variances[study] + between)
        first, second, third = first + weight, second + weight**2, third + weight**3
        mean, logs = mean + weight * effects[study], logs + math.log(weight)
    squares = twice_weighted = 0.0
    for study in range(len(effects)):
        weight, residual = 1 / (variances[study] + between), effects[study] - mean / first
        squares, twice_weighted = squares + weight * residual**2, twice_weighted + (weight * residual) ** 2
    information = second - 2 * third / first + (second / first) ** 2
    return logs - math.log(first) - squares, (twice_weighted - first + second / first) / information


@njit(cache=True, nogil=True, error_model="numpy")
def _climb(effects: np.ndarray, variances: np.ndarray, between: float) -> tuple[float, float]:
    """The nearest peak of the restricted likelihood: its height and its place."""
    (likelihood, step), smallest = _restricted(effects, variances, between), variances.min()
    for _ in range(500):
        trial = max(between + step, 0.0)
        if not abs(trial - between) > 1e-8 * (between + smallest):
            break
        tried, next_step = _restricted(effects, variances, trial)
        if tried > likelihood:
            between, likelihood, step = trial, tried, next_step
        else:
            step = (trial - between) / 2
    return likelihood, between


@njit(cache=True, nogil=True, error_model="numpy")
def restricted_variance(effects: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The REML variance between the studies of each column. An absent study is NaN.

    Studies of very different sizes can give the likelihood several peaks. Each shows as a rise after a fall, on a grid
    that runs down from the most that the effects' spread allows.
    """
    found, own_effects, own_variances = np.zeros(effects.shape[1]), np.empty(len(effects)), np.empty(len(effects))
    for at in range(len(found)):
        count = 0
        for study in range(len(effects)):
            own_effects[count], own_variances[count] = effects[study, at], variances[study, at]
            count += not math.isnan(effects[study, at] + variances[study, at])
        if count < 2:
            continue
        ys, vs = own_effects[:count], own_variances[:count]
        smallest, between, best, was_rising = vs.min(), float(ys.max() - ys.min()) ** 2, -math.inf, False
        for _ in range(_MOST_GRID_POINTS):
            between = max(float((between + smallest) / _GRID_STEP - smallest), 0.0)
            is_rising = _restricted(ys, vs, between)[1] > 0
            if (is_rising and not was_rising) or (between == 0 and not is_rising):
                likelihood, peak = _climb(ys, vs, between)
                if likelihood > best:
                    best, found[at] = likelihood, peak
            if between == 0:
                break
            was_rising = is_rising
    return found
