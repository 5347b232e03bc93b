"""The shortest 95% interval of a density with one peak or several, on a smoothly stretched grid.

Places are in steps from the grid's first point.
"""

import math
from typing import NamedTuple

import numpy as np

from kinlocus.kernels.lanes import LANES, floats, inlined, load, subroutine, total, where
from kinlocus.kernels.posterior import INTERVAL_MASS, near

_TRIALS = 12
_STEPS = np.arange(LANES, dtype=np.float32)


class Density(NamedTuple):
    masses: np.ndarray
    """The density per step, with a peak of 1. A vector of memory must follow it, and the others be as long."""
    logs: np.ndarray
    """Their logs, plus any constant."""
    heights: np.ndarray
    """The log density per unit of the effect, plus any constant."""
    below: np.ndarray
    """Filled by `accumulate`."""
    effects: np.ndarray


@inlined
def accumulate(density: Density) -> tuple[np.float32, int]:
    """The whole mass, and the number of peaks."""
    masses, heights, running, peaks = density.masses, density.heights, np.float32(0), floats(0)
    for point in range(len(masses)):
        density.below[point] = running
        running += masses[point]
    last = len(masses) - 1
    for start in range(0, last, LANES):
        before, here, after = load(heights, start), load(heights, start + 1), load(heights, start + 2)
        is_inner = where(load(_STEPS, 0) < last - 1 - start, load(masses, start + 1), 0) > 1e-4
        peaks += where(is_inner, where(here > before, where(after > here, 0, 1), 0), 0)
    return running, int(total(peaks))


@inlined
def mass_below(density: Density, place: float) -> float:
    return near(density.masses, density.logs, density.below, place)[0]


@inlined
def _parabola(values: np.ndarray, count: int, place: float) -> tuple[float, float]:
    point = min(max(int(place + 0.5), 1), count - 2)
    u = place - point
    slope, bend = (values[point + 1] - values[point - 1]) / 2, values[point + 1] - 2 * values[point] + values[point - 1]
    return values[point] + u * (slope + u * bend / 2), slope + u * bend


@inlined
def _rough_quantile(density: Density, mass: float) -> float:
    # Every grid is whole vectors long.
    passed = floats(0)
    for start in range(0, len(density.masses), LANES):
        passed += where(load(density.below, start) < mass, 1, 0)
    point = max(int(total(passed)) - 1, 0)
    return point - 0.5 + min((mass - density.below[point]) / density.masses[point], 1)


@inlined
def shortest_interval(density: Density, mass: float, peaks: int) -> tuple[float, float]:
    count, outside = len(density.masses), (1 - INTERVAL_MASS) * mass
    lower, upper = _rough_quantile(density, outside / 2), _rough_quantile(density, mass - outside / 2)
    least_slope = 0.4 / (upper - lower)
    # Newton's method for two ends of equal density with the right mass between them.
    for _ in range(12 if peaks == 1 else 0):
        mass_a, rate_a, _, _ = near(density.masses, density.logs, density.below, lower)
        mass_b, rate_b, _, _ = near(density.masses, density.logs, density.below, upper)
        log_a, slope_a = _parabola(density.heights, count, lower)
        log_b, slope_b = _parabola(density.heights, count, upper)
        slope_a, slope_b = max(slope_a, least_slope), min(slope_b, -least_slope)
        missing, tilt = INTERVAL_MASS * mass - (mass_b - mass_a), log_a - log_b
        inverse = 1 / (rate_b * slope_a - rate_a * slope_b)
        move_a, move_b = (missing * slope_b - tilt * rate_b) * inverse, (missing * slope_a - tilt * rate_a) * inverse
        limit = 0.1 / least_slope
        lower = max(lower + min(max(move_a, -limit), limit), 0)
        upper = min(upper + min(max(move_b, -limit), limit), count - 1)
        if abs(move_a) + abs(move_b) < 0.015 * (upper - lower):
            return lower, upper
    return _search(density, mass)


@subroutine
def _quantile(density: Density, mass: float) -> float:
    place = rough = _rough_quantile(density, mass)
    for _ in range(3):
        below, rate, _, _ = near(density.masses, density.logs, density.below, place)
        if not rate > 0:
            return rough
        place = min(max(place + (mass - below) / rate, rough - 0.5), rough + 0.5)
    return place


@subroutine
def _search(density: Density, mass: float) -> tuple[float, float]:
    """Tries ways to split the mass left out between the two tails, ever closer to the best. The split is a logit."""
    count, outside = len(density.masses), (1 - INTERVAL_MASS) * mass
    shortest, best, ends, span = math.inf, 0.0, (0.0, 0.0), 9.0
    for _ in range(3):
        middle = best
        for trial in range(-_TRIALS, _TRIALS + 1):
            split = middle + span * trial / _TRIALS
            left = outside / (1 + math.exp(-split))
            lower, upper = _quantile(density, left), _quantile(density, left + mass - outside)
            length = _parabola(density.effects, count, upper)[0] - _parabola(density.effects, count, lower)[0]
            if length < shortest:
                shortest, best, ends = length, split, (lower, upper)
        span /= _TRIALS / 1.5
    return ends
