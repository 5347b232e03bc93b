"""Saddlepoint tails of a weighted sum of independent discrete scores, for sixteen sets of weights at once."""

from typing import NamedTuple

import numpy as np

from kinlocus.kernels.lanes import (
    LANES,
    Vector,
    absolute,
    anywhere,
    at,
    exp,
    floats,
    inlined,
    kernel,
    larger,
    load,
    log,
    smaller,
    square_root,
    store,
    subroutine,
    where,
)

# A person whose tilt stays under this is described well enough by four cumulants.
_SMALL_TILT = 0.8


class ScoreLaw(NamedTuple):
    """Each person's score under the null, with mean 0 and monotone in the level. Float32, one row a person."""

    probabilities: np.ndarray
    scores: np.ndarray
    cumulants: np.ndarray
    """The second, third and fourth."""


def tail_deviates(law: ScoreLaw, weights: np.ndarray, z: np.ndarray, largest_tilt: np.ndarray) -> np.ndarray:
    """The normal deviates whose upper tails equal the chances that the standardised sum exceeds z, and -z.

    `weights` is [tiles, people, LANES] and is overwritten. The saddlepoint is sought up to `largest_tilt`.
    """
    padded = (np.pad(values.astype(np.float32), (0, -len(z) % LANES), "edge") for values in (np.abs(z), largest_tilt))
    deviates = np.empty((2, len(weights) * LANES), np.float32)
    _tail_deviates(law, weights, *padded, np.empty(weights.shape[1], np.intp), deviates)
    return deviates[:, : len(z)].astype(float)


@kernel
def _tail_deviates(
    law: ScoreLaw, weights: np.ndarray, z: np.ndarray, largest_tilt: np.ndarray, exact: np.ndarray, out: np.ndarray
) -> None:
    for tile in range(len(weights)):
        tile_weights, cap = weights[tile], load(largest_tilt, tile * LANES)
        variance = second = third = fourth = floats(0)
        count = 0
        for person in range(len(tile_weights)):
            weight = load(tile_weights, person * LANES)
            variance += weight * weight * at(law.cumulants, 3 * person)
            small = where(absolute(weight) * cap < _SMALL_TILT, weight, 0)
            square = small * small
            second += square * at(law.cumulants, 3 * person)
            third += square * small * at(law.cumulants, 3 * person + 1)
            fourth += square * square * at(law.cumulants, 3 * person + 2)
            store(tile_weights, count * LANES, weight - small)
            exact[count] = person
            count += anywhere(absolute(weight - small) > 0)

        target = load(z, tile * LANES) * square_root(variance)
        for side in range(2):
            sign = floats(1 - 2 * side)
            series = (second, third * sign, fourth)
            deviate = _deviate(law, tile_weights, exact[:count], sign, series, target, target / variance, cap)
            store(out, side * out.shape[1] + tile * LANES, deviate)


@subroutine
def _deviate(
    law: ScoreLaw,
    weights: np.ndarray,
    exact: np.ndarray,
    sign: Vector,
    series: tuple[Vector, Vector, Vector],
    target: Vector,
    start: Vector,
    cap: Vector,
) -> Vector:
    """Barndorff-Nielsen's r*. Each lane stops on its own, so that it does not depend on its neighbours."""
    following, low, high = smaller(start, cap), floats(0), cap * 2
    for _ in range(30):
        tilt = following
        value, slope, bend = _generating_function(law, weights, exact, sign, series, tilt)
        low, high = where(slope < target, tilt, low), where(slope < target, high, tilt)
        # Newton's step on the log of the slope, which grows exponentially where cases are rare.
        proposal = smaller(tilt + log(target / slope) * slope / bend, cap)
        unsettled = absolute(proposal - tilt) * square_root(bend) > 0.004 + 1e-5 * target / square_root(bend + target)
        middle = (low + smaller(high, cap)) / 2
        following = where(unsettled, where(proposal > low, where(proposal < high, proposal, middle), middle), tilt)
        if not anywhere(unsettled):
            break
    root = square_root(larger(2 * (tilt * target - value), floats(0.25)))
    # At the edge of the sum's range the curvature vanishes, and with it the formula's meaning.
    return root + log(larger(tilt * square_root(bend) / root, floats(0.2))) / root


@inlined
def _generating_function(
    law: ScoreLaw,
    weights: np.ndarray,
    exact: np.ndarray,
    sign: Vector,
    series: tuple[Vector, Vector, Vector],
    tilt: Vector,
) -> tuple[Vector, Vector, Vector]:
    """The sum's cumulant generating function, and its first two derivatives."""
    second, third, fourth = series
    value = tilt * tilt * (second * (1 / 2) + tilt * (third * (1 / 6) + tilt * fourth * (1 / 24)))
    slope = tilt * (second + tilt * (third * (1 / 2) + tilt * fourth * (1 / 6)))
    bend = second + tilt * (third + tilt * fourth * (1 / 2))
    levels = law.scores.shape[1]
    for index in range(len(exact)):
        weight, row = load(weights, index * LANES) * sign, exact[index] * levels
        rate = weight * tilt
        highest = larger(rate * at(law.scores, row), rate * at(law.scores, row + levels - 1))
        mass = mean = square = floats(0)
        for entry in range(row, row + levels):
            score = at(law.scores, entry)
            term = exp(rate * score - highest) * at(law.probabilities, entry)
            mass += term
            mean += term * score
            square += term * score * score
        inverse = 1 / mass
        mean *= inverse
        value += where(absolute(weight) > 0, highest + log(mass), 0)
        slope += weight * mean
        bend += weight * weight * (square * inverse - mean * mean)
    return value, larger(slope, floats(1e-12)), larger(bend, floats(1e-12))
