"""The log density of each prior model on vectors of effects. `mixed.priors.log_density` states the formulas."""

import math

import numpy as np

from kinlocus.kernels.lanes import LANES, Vector, absolute, anywhere, at, exp, floats, inlined, load, log, store, where

EFFECT, EFFECT_HIERARCHICAL, Z, Z_HIERARCHICAL = range(4)
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
SMALLEST_SCALE, LARGEST_SCALE = 0.06, 100.0
"""The range of s0 that a mixture of LANES normals covers; it stretches with a large published error."""
BEND = 2.5
_STEPS = np.arange(LANES, dtype=np.float32)


def _moment(t: np.ndarray) -> np.ndarray:
    """G(-a) / t^3 at t = BEND / (BEND + a), where G(a) is the integral of v^2 exp(a v - v^2 / 2) over positive v."""
    w = np.exp(np.arange(-8, 4, 0.1))[:, None]
    return 0.1 * (w**3 * np.exp(-((t * w) ** 2) / 2 - BEND * (1 - t) * w)).sum(axis=0)


_POINTS = np.polynomial.chebyshev.chebpts1(24)
MOMENT_SERIES = np.polyfit(_POINTS, _moment((_POINTS + 1) / 2), 8)
"""That function in powers of 2 t - 1, the highest first."""
_SERIES = MOMENT_SERIES.astype(np.float32)


@inlined
def prepare(model: int, centre: float, spread: float, mixture: np.ndarray) -> None:
    """Fills `mixture` with log heights; for the hierarchical effect prior those of LANES normals, and curvatures."""
    if model == EFFECT_HIERARCHICAL:
        step = math.log((LARGEST_SCALE + 40 * spread) / SMALLEST_SCALE) / (LANES - 1)
        log_scales = load(_STEPS, 0) * step + math.log(SMALLEST_SCALE)
        scales = exp(log_scales)
        variances = scales * scales + spread * spread
        store(mixture, 0, math.log(step) - LOG_ROOT_TWO_PI - 2 * log_scales - 1 / scales - log(variances) * 0.5)
        store(mixture, LANES, -0.5 / variances)
    else:
        mixture[0] = -math.log(spread)


@inlined
def log_prior(model: int, centre: float, spread: float, mixture: np.ndarray, origin: float, offsets: Vector) -> Vector:
    """At the effects `origin + offsets`, which come apart so that a very narrow prior loses no digits."""
    if model >= Z:
        return _log_z_prior((offsets + origin) * (1 / spread), centre / spread) + at(mixture, 0)
    distances = offsets + (origin - centre)
    squares = distances * distances
    if model == EFFECT:
        return squares * (-0.5 / spread**2) + at(mixture, 0) - LOG_ROOT_TWO_PI
    density = floats(0)
    for node in range(LANES):
        density += exp(at(mixture, node) + squares * at(mixture, LANES + node))
    # Beyond the widest normals the published error no longer counts, and the z prior at zero is the same density.
    is_far = squares > (LARGEST_SCALE / 4) ** 2 + 100 * spread * spread
    return where(is_far, _log_z_prior(distances, 0.0), log(density)) if anywhere(is_far) else log(density)


@inlined
def _log_z_prior(x: Vector, z: float) -> Vector:
    size, excess = absolute(x) + 1e-12, x * z - 1
    inverse = BEND / (BEND * size + absolute(excess))
    place, moment = 2 * size * inverse - 1, floats(0)
    for term in range(len(_SERIES)):
        moment = moment * place + at(_SERIES, term)
    mirrored = moment * inverse * inverse * inverse * math.exp(-LOG_ROOT_TWO_PI)
    is_pulled = excess > 0
    reciprocal = 1 / where(is_pulled, size, 1)
    square = excess * excess * reciprocal * reciprocal
    pulled = (1 + square) * reciprocal * reciprocal * reciprocal - exp(square * -0.5) * mirrored
    exponent = where(is_pulled, (-0.5 - excess) * reciprocal * reciprocal, -z * z / 2)
    return log(where(is_pulled, pulled, mirrored)) + exponent
