"""Each variant's likelihood mode and posterior, by one-dimensional integration.

At node k of the grid over the genetic variance, the log likelihood of the effect `b` is
`U_k b - V_k b^2 / 2 + departure(s_k b)`, where `s_k = sqrt(V_k / V)` and V belongs to the central node.
"""

import math
from typing import NamedTuple

import numpy as np

from kinlocus.kernels.lanes import (
    LANES,
    Vector,
    absolute,
    at,
    exp,
    floats,
    inlined,
    kernel,
    larger,
    largest,
    load,
    log,
    log1p,
    smaller,
    store,
    subroutine,
    total,
    where,
)

GRID = 2 * LANES
INTERVAL_MASS = 0.95
SEPARATED_INFORMATION = 0.25
TABLE_KNOTS = 3 * LANES
TABLE_STEP = 0.18
KNOTS = np.sinh(TABLE_STEP * (np.arange(TABLE_KNOTS) - (TABLE_KNOTS - 1) / 2))
"""Where a departure is tabulated, in units of the stretch."""

_STEPS = np.arange(GRID, dtype=np.float32)
_TAIL_NODES, _TAIL_WEIGHTS = np.polynomial.laguerre.laggauss(LANES)
_TAIL = np.array([_TAIL_NODES, _TAIL_WEIGHTS * np.exp(_TAIL_NODES)], np.float32)


class Curves(NamedTuple):
    """The likelihoods of some variants. Arrays are float32, with one row per variant."""

    score: np.ndarray
    information: np.ndarray
    """Both [variants, nodes]."""
    series: np.ndarray
    """[variants, terms, 2]: the coefficients of departure(x) / x^3 and of the people's summed slopes over x^2."""
    table: np.ndarray
    """[variants, 2, knots]: the same two functions at the knots, in place of `series`; or no knots."""
    reach: np.ndarray
    """The largest |x| at which the departure holds."""

    def take(self, chosen: np.ndarray) -> Curves:
        return Curves(*(field[chosen] for field in self))


class Setting(NamedTuple):
    """What all variants of a trait share."""

    log_weights: np.ndarray
    centre: int
    prior_precision: float
    stretch: float
    total_information: float
    freedom: float
    """Degrees of freedom of a residual scale that refits with the effect; 0 where there is none."""


class Summary(NamedTuple):
    """One array per field. The masses are logs of the likelihood ratio integrated over exp(-precision b^2 / 2)."""

    mode: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    log_mass: np.ndarray
    log_tail_mass: np.ndarray


def summarise(curves: Curves, setting: Setting) -> np.ndarray:
    """The rows of a `Summary`. `mean` is NaN where the curve does not reach far enough or never falls away."""
    out = np.full((len(Summary._fields), len(curves.score)), np.nan)
    _summarise(curves, setting, np.empty((len(setting.log_weights) + 4, GRID), np.float32), out)
    return out


@inlined
def _departure(curves: Curves, setting: Setting, variant: int, x: Vector, spare: np.ndarray) -> Vector:
    terms = curves.series.shape[1]
    value = slopes = floats(0)
    for term in range(terms - 1, -1, -1):
        value = value * x + at(curves.series, (variant * terms + term) * 2)
        slopes = slopes * x + at(curves.series, (variant * terms + term) * 2 + 1)
    if curves.table.shape[2]:
        store(spare, 0, x)
        _look_up(curves.table[variant], setting.stretch, spare)
        value, slopes = load(spare, 0), load(spare, LANES)
    slopes *= x * x
    # Where the people's slopes no longer sum to zero, moving the intercept regains some likelihood.
    return value * x * x * x + slopes * slopes / (2 * setting.total_information + absolute(slopes) * (4 / 3))


@subroutine
def _look_up(table: np.ndarray, stretch: float, points: np.ndarray) -> None:
    """Replace a vector of points by two vectors of values, from the cubic through the four nearest knots."""
    for lane in range(LANES):
        place = math.asinh(points[lane] / stretch) / TABLE_STEP + (TABLE_KNOTS - 1) / 2
        knot = min(max(int(place), 1), TABLE_KNOTS - 3)
        u = place - knot
        for row in range(2):
            outer = table[row, knot + 2] * (u + 1) - table[row, knot - 1] * (u - 2)
            inner = table[row, knot] * (u - 1) - table[row, knot + 1] * u
            points[row * LANES + lane] = outer * u * (u - 1) / 6 + inner * (u + 1) * (u - 2) / 2


@inlined
def _mode(curves: Curves, setting: Setting, variant: int, scratch: np.ndarray) -> tuple[float, bool]:
    """The likelihood's mode at the central node, or NaN if that is out of reach.

    Under separation there is none. The search then stops where a quarter of an event's information is left, which is
    near Firth's estimate but always on the side of the score.
    """
    score, information = curves.score[variant, setting.centre], curves.information[variant, setting.centre]
    if setting.freedom or score == 0:
        return score / information, False
    floor = min(SEPARATED_INFORMATION / setting.stretch**2, information / 2)
    direction, reach, values = math.copysign(1, score), curves.reach[variant], scratch[1]
    length = 1.6 * abs(score) / information
    while True:
        step = min(length, reach) / (LANES - 1)
        store(values, 0, _departure(curves, setting, variant, load(_STEPS, 0) * (step * direction), scratch[0]))
        last_slope, last_excess = abs(score), information - floor
        for j in range(1, LANES - 1):
            rise, bend = values[j + 1] - values[j - 1], values[j + 1] - 2 * values[j] + values[j - 1]
            slope, excess = (
                abs(score) - information * j * step + rise / (2 * step),
                information - bend / step**2 - floor,
            )
            if slope <= 0 or excess <= 0:
                to_mode = last_slope / (last_slope - slope) if slope <= 0 else 2.0
                to_floor = last_excess / (last_excess - excess) if excess <= 0 else 2.0
                mode = (j - 1 + min(to_mode, to_floor)) * step
                if j >= 5:
                    return direction * mode, to_floor < to_mode
                length = 1.6 * mode
                break
            last_slope, last_excess = slope, excess
        else:
            if length >= reach:
                return math.nan, False
            length *= 1.7


@inlined
def log_densities(curves: Curves, setting: Setting, variant: int, scratch: np.ndarray, halves: int) -> float:
    """Each node's log density at the effects in row 2 of `scratch`, into its rows from 4. Returns the highest."""
    reach, central = floats(curves.reach[variant]), curves.information[variant, setting.centre]
    curvature, penalty, highest = floats(-central / 2), floats(-setting.prior_precision / 2), floats(-np.inf)
    for node in range(len(setting.log_weights)):
        scale = math.sqrt(curves.information[variant, node] / central)
        slope = floats(curves.score[variant, node] / scale)
        for half in range(halves):
            effects = load(scratch, 2 * GRID + half * LANES)
            # Out of reach the likelihood is held level: too high, so that the caller sees when it matters.
            x = larger(smaller(effects * scale, reach), 0 - reach)
            value = x * (slope + x * curvature)
            if setting.freedom:
                value = log1p(larger(value * (-2 / setting.freedom), floats(-0.9999))) * (-setting.freedom / 2)
            else:
                value += _departure(curves, setting, variant, x, scratch[0])
            value += effects * effects * penalty + at(setting.log_weights, node)
            store(scratch, (4 + node) * GRID + half * LANES, value)
            highest = larger(highest, value)
    return largest(highest)


@inlined
def _mixture(scratch: np.ndarray, half: int, peak: float) -> Vector:
    density = floats(0)
    for row in range(4, len(scratch)):
        density += exp(load(scratch, row * GRID + half * LANES) - peak)
    return density


@kernel
def _summarise(curves: Curves, setting: Setting, scratch: np.ndarray, out: np.ndarray) -> None:
    density = scratch[1]
    for variant in range(len(curves.score)):
        mode, separated = _mode(curves, setting, variant, scratch)
        out[0, variant] = mode
        if math.isnan(mode) or (separated and setting.prior_precision == 0):
            continue
        information, reach = curves.information[variant, setting.centre], curves.reach[variant]
        sd = 1 / math.sqrt(information + setting.prior_precision)
        low, step = mode * information * sd**2 - 6.2 * sd, 12.4 * sd / (GRID - 1)

        for _ in range(12):
            left, right = load(_STEPS, 0) * step + low, load(_STEPS, LANES) * step + low
            store(scratch, 2 * GRID, left)
            store(scratch, 2 * GRID + LANES, right)
            peak = log_densities(curves, setting, variant, scratch, 2)
            on_left, on_right = _mixture(scratch, 0, peak), _mixture(scratch, 1, peak)
            store(density, 0, on_left)
            store(density, LANES, on_right)
            first, last = 0, GRID - 1
            while density[first] < 1e-4:
                first += 1
            while density[last] < 1e-4:
                last -= 1
            if first > 0 and last < GRID - 1 and last - first >= 14:
                break
            first, last = first - (1 if first else 10), last + (1 if last < GRID - 1 else 10)
            low, step = low + first * step, step * (last - first) / (GRID - 1)
        else:
            continue

        mass = total(on_left + on_right)
        beyond = total(where(absolute(left) > reach, on_left, 0) + where(absolute(right) > reach, on_right, 0))
        if beyond > 5e-4 * mass:
            continue
        mean, sd, lower, upper = describe(density, scratch[2], scratch[3])
        mean, sd = low + mean * step, sd * step
        out[1, variant], out[2, variant] = mean, sd
        out[3, variant], out[4, variant] = low + lower * step, low + upper * step
        out[5, variant] = peak + math.log(mass * step)

        if abs(mean) < 1.5 * sd:
            below_zero = near(density, scratch[2], scratch[3], -low / step)[0]
            out[6, variant] = peak + math.log((below_zero if mean > 0 else mass - below_zero) * step)
            continue
        # Further out, the far side of zero gets nodes of its own, so that a tail of 1e-300 is as good as one of 0.1.
        unit = 0.35 * sd * sd / (sd + abs(mean))
        effects = load(_TAIL, 0) * -math.copysign(unit, mean)
        store(scratch, 2 * GRID, effects)
        peak = log_densities(curves, setting, variant, scratch, 1)
        tail = total(where(absolute(effects) > reach, 0, _mixture(scratch, 0, peak) * load(_TAIL, LANES)))
        out[6, variant] = peak + math.log(tail * unit)


@kernel
def describe(density: np.ndarray, logs: np.ndarray, below: np.ndarray) -> tuple[float, float, float, float]:
    """The mean, SD and highest-density interval of a one-peaked density at GRID even points, in steps from the first.

    `logs` and `below` are scratch space.
    """
    on_left, on_right = load(density, 0), load(density, LANES)
    left, right = load(_STEPS, 0), load(_STEPS, LANES)
    mass = total(on_left + on_right)
    mean = total(on_left * left + on_right * right) / mass
    sd = math.sqrt(total(on_left * (left - mean) * (left - mean) + on_right * (right - mean) * (right - mean)) / mass)
    store(logs, 0, log(on_left))
    store(logs, LANES, log(on_right))
    running = np.float32(0)
    for point in range(GRID):
        below[point] = running
        running += density[point]

    # Newton's method for two ends of equal density with the right mass between them.
    lower, upper = mean - 1.96 * sd, mean + 1.96 * sd
    for _ in range(20):
        mass_a, height_a, log_a, slope_a = near(density, logs, below, lower)
        mass_b, height_b, log_b, slope_b = near(density, logs, below, upper)
        slope_a, slope_b = max(slope_a, 0.2 / sd), min(slope_b, -0.2 / sd)
        missing, tilt = INTERVAL_MASS * mass - (mass_b - mass_a), log_a - log_b
        inverse = 1 / (height_b * slope_a - height_a * slope_b)
        move_a, move_b = (
            (missing * slope_b - tilt * height_b) * inverse,
            (missing * slope_a - tilt * height_a) * inverse,
        )
        lower, upper = lower + min(max(move_a, -1), 1), upper + min(max(move_b, -1), 1)
        if abs(move_a) + abs(move_b) < 0.01 * sd:
            break
    return mean, sd, lower, upper


@inlined
def near(density: np.ndarray, logs: np.ndarray, below: np.ndarray, x: float) -> tuple[float, float, float, float]:
    """The mass below x, the density, its log and that log's slope, from a parabola through three logs."""
    point = min(max(int(x + 0.5), 1), len(density) - 2)
    u = x - point
    slope, bend = (logs[point + 1] - logs[point - 1]) / 2, logs[point + 1] - 2 * logs[point] + logs[point - 1]
    second, third = slope * slope + bend, slope * (slope * slope + 3 * bend)
    # The trapezoid rule up to the point, with its Euler-Maclaurin correction, then a series.
    share = 0.5 - slope / 12 + third / 720 + u * (1 + u * (slope / 2 + u * (second / 6 + u * third / 24)))
    height = density[point] * (1 + u * (slope + u * (second / 2 + u * third / 6)))
    return below[point] + density[point] * share, height, logs[point] + u * (slope + u * bend / 2), slope + u * bend
