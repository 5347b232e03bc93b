"""Priors on a variant's effect `b` from a published effect `e`, its standard error `s`, and `z = e / s`.

With `s0 ~ inverse gamma (2, 1)`, the four models are, given `s0`:

    effect                b ~ N(e, s^2)
    effect-hierarchical   b ~ N(e, s^2 + s0^2)
    z                     b ~ N(z s0, s0^2)
    z-hierarchical        b ~ N(z s0, 2 s0^2)
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from kinlocus.kernels import prior_density
from kinlocus.kernels.prior_density import EFFECT, EFFECT_HIERARCHICAL, LOG_ROOT_TWO_PI, Z_HIERARCHICAL, Z
from kinlocus.mixed.population_scale import PopulationScale

MODELS = {"effect": EFFECT, "effect-hierarchical": EFFECT_HIERARCHICAL, "z": Z, "z-hierarchical": Z_HIERARCHICAL}
CONFLICT_P = 1e-3
# Beyond it the two scales rise together. A separated variant's published log odds can be in the hundreds.
_LARGEST_CONVERTED = 15.0
_SCALE_STEP = 0.4
_SCALES = np.exp(np.arange(-3, 10, _SCALE_STEP))
_LOG_INVERSE_SCALES = np.linspace(-7, 3, 160)


class Published(NamedTuple):
    """A study's results for our effect alleles, on its own scale. NaN for a variant that it lacks."""

    model: str
    z: np.ndarray
    standard_error: np.ndarray
    """Only the effect models use it."""

    def take(self, chosen: np.ndarray) -> Published:
        return Published(self.model, self.z[chosen], self.standard_error[chosen])


class Priors(NamedTuple):
    """Each variant's prior on the model's own `b`. `centre` is NaN for a variant that keeps N(0, prior_sd^2)."""

    model: str
    centre: np.ndarray
    """e, or z."""
    spread: np.ndarray
    """s, or the SD of `b / s0`."""

    def take(self, chosen: np.ndarray) -> Priors:
        return Priors(self.model, self.centre[chosen], self.spread[chosen])


def uses_effects(model: str) -> bool:
    return MODELS[model] < Z


def z_priors(published: Published) -> Priors:
    """For the z models, which have no scale to convert."""
    model, z, _ = published
    return Priors(model, z, np.full(len(z), math.sqrt(2) if MODELS[model] == Z_HIERARCHICAL else 1.0))


def to_priors(published: Published, scale: PopulationScale, response_sd: float, mean_dosages: np.ndarray) -> Priors:
    """Published effects are averaged over the population and in the trait's units, and `b` is neither."""
    model, z, error = published
    if not uses_effects(model):
        return z_priors(published)
    error = error / response_sd
    published_effect = np.where(z == 0, 1e-9, z) * error
    effect = target = published_effect.clip(-_LARGEST_CONVERTED, _LARGEST_CONVERTED)
    for _ in range(4):
        effect = effect * target / scale(effect, mean_dosages)
    step = 0.02 * (1 + np.abs(effect))
    slope = (scale(effect + step, mean_dosages) - scale(effect - step, mean_dosages)) / (2 * step)
    return Priors(model, effect + (published_effect - target), error / slope)


def log_density(model: str, effects: Any, centre: Any, spread: Any, xp: Any = np) -> Any:
    """The normalised log prior of `b`, with `s0` integrated out. Arrays broadcast; `xp` may be `jax.numpy`."""
    if MODELS[model] == EFFECT:
        return -(((effects - centre) / spread) ** 2) / 2 - xp.log(spread) - LOG_ROOT_TWO_PI
    if MODELS[model] == EFFECT_HIERARCHICAL:
        # The trapezoid rule in log s0.
        distance, spread = (xp.asarray(array)[..., None] for array in (effects - centre, spread))
        scales = xp.asarray(_SCALES)
        variances = scales**2 + spread**2
        heights = _SCALE_STEP / (scales**2 * xp.sqrt(variances))
        return xp.log((heights * xp.exp(-1 / scales - distance**2 / (2 * variances))).sum(axis=-1)) - LOG_ROOT_TWO_PI

    # For a spread of 1 the density is phi(z) G(a) / |x|^3 at a = (z x - 1) / |x|, where G(a) is the integral of
    # v^2 exp(a v - v^2 / 2) over positive v. G(a) + G(-a) is a whole normal moment, so a series for a < 0 does for all.
    x, z = effects / spread, centre / spread
    size, excess = xp.where(x < 0, -x, x), z * x - 1
    is_pulled = excess > 0
    inverse = prior_density.BEND / (prior_density.BEND * size + xp.where(is_pulled, excess, -excess))
    moment = xp.polyval(xp.asarray(prior_density.MOMENT_SERIES), 2 * size * inverse - 1)
    mirrored = moment * inverse**3 * math.exp(-LOG_ROOT_TWO_PI)
    size = xp.where(is_pulled, size, 1.0)
    square = (excess / size) ** 2
    pulled = (1 + square) / size**3 - xp.exp(-square / 2) * mirrored
    exponent = xp.where(is_pulled, (-0.5 - excess) / size**2, -(z**2) / 2)
    return xp.log(xp.where(is_pulled, pulled, mirrored)) + exponent - xp.log(spread)


def conflicts(priors: Priors, estimates: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Whether each estimate of `b` from the data alone lies in the outer `CONFLICT_P` of those its prior expects."""
    code, limit = MODELS[priors.model], -special.ndtri(CONFLICT_P / 2)
    if code == EFFECT:
        return np.abs(estimates - priors.centre) > limit * np.hypot(priors.spread, errors)
    # At no s0 can the two be further apart, in SDs, than this.
    flags = np.hypot(priors.centre / priors.spread, estimates / errors) > limit
    inverse = np.exp(_LOG_INVERSE_SCALES)
    weights = inverse**2 * np.exp(-inverse)
    centre, spread, estimate, error = (array[flags, None] for array in (*priors[1:], estimates, errors))
    mean, variance = (centre / inverse, (spread / inverse) ** 2) if code >= Z else (centre, spread**2 + inverse**-2)
    below = special.ndtr((estimate - mean) / np.sqrt(variance + error**2)) @ (weights / weights.sum())
    flags[flags] = np.minimum(below, 1 - below) < CONFLICT_P / 2
    return flags
