"""Each variant's posterior under a prior of its own, which may be narrow, heavy-tailed or far from the data.

The trapezoid rule runs over `u` in `b = origin + width sinh(u)`. The window widens until nothing can lie outside it,
and the points double until they resolve every peak. A small tail gets a second window, in the log of `|b|`.
"""

import math
from typing import NamedTuple

import numpy as np

from kinlocus.kernels.lanes import (
    LANES,
    absolute,
    exp,
    floats,
    inlined,
    kernel,
    larger,
    largest,
    load,
    log,
    store,
    subroutine,
    total,
)
from kinlocus.kernels.posterior import GRID, Curves, Setting, log_densities
from kinlocus.kernels.prior_density import EFFECT, EFFECT_HIERARCHICAL, Z, log_prior, prepare
from kinlocus.kernels.shortest_interval import Density, accumulate, mass_below, shortest_interval

_MOST_POINTS = 64 * GRID
_ROW = _MOST_POINTS + LANES
_OFFSETS, _LIKELIHOODS, _HEIGHTS, _LOGS, _DENSITY, _BELOW, _MIXTURE = range(7)
_STEPS = np.arange(LANES, dtype=np.float32)
_ROUGHNESS = 0.3
"""The mean second difference of the log density that is allowed: a normal's at a step of 0.55 SD."""
_SMALL_TAIL = 0.01
_LOST_VARIANCE = 0.02
"""A bound on the share beyond an edge, for tails like 1 / b^3. A normal loses a tenth of it."""


class Beliefs(NamedTuple):
    """Each variant's prior, and a normal likelihood near enough to its own to start from."""

    model: int
    centre: np.ndarray
    spread: np.ndarray
    mode: np.ndarray
    information: np.ndarray
    least: np.ndarray
    most: np.ndarray
    """The effects between which the likelihood is known."""


class Tabulated(NamedTuple):
    """Log likelihood ratios, [variants, knots], at `b = unit sinh(first + step knot)`. With no knots, curves serve."""

    values: np.ndarray
    unit: float
    first: float
    step: float


NOT_TABULATED = Tabulated(np.empty((0, 0)), 1.0, 0.0, 1.0)


class Informed(NamedTuple):
    """One array per field. All are NaN where the likelihood does not reach far enough."""

    mean: np.ndarray
    sd: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    log_bayes_factor: np.ndarray
    log_tail: np.ndarray
    """Of the mass on the lighter side of zero."""
    mean_log_likelihood: np.ndarray


class _Task(NamedTuple):
    curves: Curves
    setting: Setting
    tabulated: Tabulated
    beliefs: Beliefs
    scratch: np.ndarray
    work: np.ndarray


def summarise(curves: Curves, setting: Setting, beliefs: Beliefs, tabulated: Tabulated = NOT_TABULATED) -> np.ndarray:
    """The rows of an `Informed`."""
    out = np.full((len(Informed._fields), len(beliefs.centre)), np.nan)
    work = np.empty((_MIXTURE + 1, _ROW), np.float32)
    # One type for every caller, so that the kernel compiles once.
    beliefs = Beliefs(beliefs.model, *np.array(beliefs[1:], dtype=float))
    _summarise(_Task(curves, setting._replace(prior_precision=0.0), tabulated, beliefs, _scratch(setting), work), out)
    return out


def log_likelihoods(curves: Curves, setting: Setting, effects: np.ndarray) -> np.ndarray:
    """Each curve's log likelihood ratio, averaged over the genetic variance: [variants, effects]."""
    padded = np.pad(effects.astype(np.float32), (0, -len(effects) % GRID))
    out = np.empty((len(curves.score), len(padded)), np.float32)
    _log_likelihoods(curves, setting._replace(prior_precision=0.0), padded, _scratch(setting), out)
    return out[:, : len(effects)].astype(float, order="C")


def _scratch(setting: Setting) -> np.ndarray:
    return np.empty((len(setting.log_weights) + 4, GRID), np.float32)


@inlined
def _average(curves: Curves, setting: Setting, variant: int, scratch: np.ndarray, out: np.ndarray, start: int) -> None:
    """The log likelihood at the effects in row 2 of `scratch`."""
    log_densities(curves, setting, variant, scratch, 2)
    for half in range(0, GRID, LANES):
        peak, mixture = load(scratch, 4 * GRID + half), floats(0)
        for row in range(5, len(scratch)):
            peak = larger(peak, load(scratch, row * GRID + half))
        for row in range(4, len(scratch)):
            mixture += exp(load(scratch, row * GRID + half) - peak)
        store(out, start + half, log(mixture) + peak)


@kernel
def _log_likelihoods(
    curves: Curves, setting: Setting, effects: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    for variant in range(len(out)):
        for start in range(0, len(effects), GRID):
            store(scratch, 2 * GRID, load(effects, start))
            store(scratch, 2 * GRID + LANES, load(effects, start + LANES))
            _average(curves, setting, variant, scratch, out, variant * len(effects) + start)


@subroutine
def _interpolate(tabulated: Tabulated, variant: int, scratch: np.ndarray, work: np.ndarray, start: int) -> None:
    values = tabulated.values[variant]
    for point in range(GRID):
        place = (math.asinh(scratch[2, point] / tabulated.unit) - tabulated.first) / tabulated.step
        knot = min(max(int(place), 1), len(values) - 3)
        u = place - knot
        outer = values[knot + 2] * (u + 1) - values[knot - 1] * (u - 2)
        inner = values[knot] * (u - 1) - values[knot + 1] * u
        work[_LIKELIHOODS, start + point] = outer * u * (u - 1) / 6 + inner * (u + 1) * (u - 2) / 2


@inlined
def _evaluate(
    task: _Task, variant: int, origin: float, width: float, mirror: float, low: float, step: float, count: int
) -> float:
    """At `origin + width (exp(u) - mirror exp(-u)) / 2`. Returns the highest log density in u."""
    work, scratch, beliefs, highest = task.work, task.scratch, task.beliefs, floats(-np.inf)
    for start in range(0, count, GRID):
        for half in range(0, GRID, LANES):
            rising = exp((load(_STEPS, 0) + (start + half)) * step + low)
            falling = mirror / rising
            offsets = (rising - falling) * (width / 2)
            store(work, start + half, offsets)
            store(scratch, 2 * GRID + half, offsets + origin)
            store(work, _LOGS * _ROW + start + half, log((rising + falling) * (abs(width) / 2)))
        if task.tabulated.values.shape[1]:
            _interpolate(task.tabulated, variant, scratch, work, start)
        else:
            _average(task.curves, task.setting, variant, scratch, work, _LIKELIHOODS * _ROW + start)
    centre, spread = beliefs.centre[variant], beliefs.spread[variant]
    for at in range(0, count, LANES):
        heights = log_prior(beliefs.model, centre, spread, work[_MIXTURE], origin, load(work, at))
        heights += load(work, _LIKELIHOODS * _ROW + at)
        logs = heights + load(work, _LOGS * _ROW + at)
        store(work, _HEIGHTS * _ROW + at, heights)
        store(work, _LOGS * _ROW + at, logs)
        highest = larger(highest, logs)
    return largest(highest)


@inlined
def _moments(work: np.ndarray, count: int, peak: float) -> tuple[float, float, float, float, float]:
    """Fills in the density. Returns its sum, the mean and SD of the offsets, the mean log likelihood, and roughness."""
    mass = first = second = likelihood = roughness = floats(0)
    work[_LOGS - 1, _ROW - 1], work[_LOGS, count] = work[_LOGS, 0], work[_LOGS, count - 1]
    for at in range(0, count, LANES):
        logs = load(work, _LOGS * _ROW + at)
        density = exp(logs - peak)
        store(work, _DENSITY * _ROW + at, density)
        mass += density
        first += density * load(work, at)
        likelihood += density * load(work, _LIKELIHOODS * _ROW + at)
        bend = (load(work, _LOGS * _ROW + at - 1) - logs) + (load(work, _LOGS * _ROW + at + 1) - logs)
        roughness += density * absolute(bend)
    summed = total(mass)
    mean = total(first) / summed
    for at in range(0, count, LANES):
        second += load(work, _DENSITY * _ROW + at) * (load(work, at) - mean) * (load(work, at) - mean)
    return summed, mean, math.sqrt(total(second) / summed), total(likelihood) / summed, total(roughness) / summed


@inlined
def _is_closed(work: np.ndarray, edge: int, inner: int, model: int, log_mass: float, mean: float, sd: float) -> bool:
    """Whether nothing that matters lies beyond an edge. Likelihood and prior have one peak each."""
    distance, height = abs(work[_OFFSETS, edge] - mean), work[_HEIGHTS, edge]
    if not math.exp(height - log_mass) * distance * (1 + (distance / sd) ** 2) < _LOST_VARIANCE:
        return False
    rise, likelihood_rise = height - work[_HEIGHTS, inner], work[_LIKELIHOODS, edge] - work[_LIKELIHOODS, inner]
    if model == EFFECT:
        return rise < 0
    # Where the prior still rises, a second peak can hold at most the likelihood's height here.
    return likelihood_rise < 0.01 and (rise < likelihood_rise or work[_LIKELIHOODS, edge] < log_mass - 9)


@inlined
def _integrate(
    task: _Task, variant: int, origin: float, width: float, low: float, high: float, count: int, is_tail: bool
) -> tuple[float, float, float, float, float, float, int]:
    """From `u = low` to `high` at first. The log mass or NaN, three moments, and the grid's start, step and size."""
    work, model = task.work, task.beliefs.model
    least, most = (task.beliefs.least[variant] - origin) / width, (task.beliefs.most[variant] - origin) / width
    for _ in range(40):
        if is_tail:
            bottom, top = low, min(high, math.log(2 * max(least, most)))
        else:
            bottom, top = max(low, _asinh(least)), min(high, _asinh(most))
        if not bottom < top:
            break
        step = (top - bottom) / (count - 1)
        peak = _evaluate(task, variant, origin, width, 0.0 if is_tail else 1.0, bottom, step, count)
        mass, mean, sd, likelihood, roughness = _moments(work, count, peak)
        log_mass = peak + math.log(mass * step)
        widen_low = not (is_tail or _is_closed(work, 0, 1, model, log_mass, mean, sd))
        widen_high = not _is_closed(work, count - 1, count - 2, model, log_mass, mean, sd)
        refine = roughness > _ROUGHNESS and count < _MOST_POINTS
        if not (widen_low or widen_high or refine):
            return log_mass, origin + mean, sd, likelihood, bottom, step, count
        if (widen_low and bottom > low) or (widen_high and top < high):
            break
        low, high = low - 0.6 * widen_low, high + 0.6 * widen_high
        count *= 2 if refine else 1
    return math.nan, 0.0, 0.0, 0.0, 0.0, 0.0, 0


@inlined
def _sinh(u: float) -> float:
    rising = math.exp(u)
    return (rising - 1 / rising) / 2


@inlined
def _asinh(x: float) -> float:
    return math.copysign(math.log(abs(x) + math.sqrt(1 + x * x)), x)


@kernel
def _summarise(task: _Task, out: np.ndarray) -> None:
    beliefs, work, model = task.beliefs, task.work, task.beliefs.model
    for variant in range(len(beliefs.centre)):
        centre, spread = beliefs.centre[variant], beliefs.spread[variant]
        mode, information = beliefs.mode[variant], beliefs.information[variant]
        prepare(model, centre, spread, work[_MIXTURE])
        # A normal with the prior's bulk says roughly where the posterior is.
        typical, variance = centre, spread**2 + (0.0 if model == EFFECT else 0.4)
        if model >= Z:
            typical, variance = 0.4 * centre, 0.4 * spread**2 + 0.05 * centre**2
        rough_sd = 1 / math.sqrt(information + 1 / variance)
        origin = (mode * information + typical / variance) * rough_sd**2
        if model == EFFECT:
            width, low, high, count = 6 * rough_sd, -0.9, 0.9, GRID
        else:
            width, error = 4 * rough_sd / (1 + 3 * rough_sd), 1 / math.sqrt(information)
            reach = error * (5 + (0 if task.setting.freedom else 3 * error))
            low, high = (
                _asinh((min(mode, origin) - reach - origin) / width),
                _asinh((max(mode, origin) + reach - origin) / width),
            )
            count = 8 * GRID if model >= Z and abs(centre) > 6 * spread else GRID
        log_mass, mean, sd, likelihood, low, step, count = _integrate(
            task, variant, origin, width, low, high, count, False
        )
        if math.isnan(log_mass):
            continue

        density = Density(work[_DENSITY, :count], work[_LOGS], work[_HEIGHTS], work[_BELOW], work[_OFFSETS])
        mass, peaks = accumulate(density)
        lower, upper = shortest_interval(density, float(mass), peaks)
        lower, upper = origin + width * _sinh(low + step * lower), origin + width * _sinh(low + step * upper)
        zero = (_asinh(-origin / width) - low) / step
        negative = mass_below(density, zero) / mass if 1 < zero < count - 2 else 1.0 * (zero > 1)
        log_tail = math.log(max(min(negative, 1 - negative), 1e-30))
        if not _SMALL_TAIL < negative < 1 - _SMALL_TAIL:
            side = -1.0 if negative < 0.5 else 1.0
            pull = abs(centre) / spread**2 * (3 if model >= Z else 1) if model != EFFECT_HIERARCHICAL else 3.0
            steepest = abs(mode * information) + 1 / rough_sd + pull
            farthest = max(side * (origin + work[_OFFSETS, 0 if side < 0 else count - 1]), 16 / steepest)
            high = math.log(max(farthest, min(4.5 * rough_sd, 16 * rough_sd**2 / abs(mean))))
            log_tail = (
                _integrate(task, variant, 0.0, 2 * side, math.log(1e-3 / steepest), high, GRID, True)[0] - log_mass
            )
            if math.isnan(log_tail):
                continue
        for row, value in enumerate((mean, sd, lower, upper, log_mass, log_tail, likelihood)):
            out[row, variant] = value
