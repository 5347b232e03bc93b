"""Rank-normalised split R-hat and effective sample size, as ArviZ and Stan define them, for many parameters at once.

Every function takes [..., chains, draws].
"""

from functools import lru_cache

import numpy as np
from scipy import fft, special


def r_hat_and_ess(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The larger of the bulk's and the tails' R-hat, and the bulk effective sample size."""
    halves = _split(draws)
    bulk = _normal_scores(halves)
    folded = _normal_scores(np.abs(halves - np.median(halves, axis=(-2, -1), keepdims=True)))
    return np.maximum(_r_hat(bulk), _r_hat(folded)), _ess(bulk)


def standard_error(draws: np.ndarray) -> np.ndarray:
    """The Monte Carlo error of the mean."""
    return draws.std(axis=(-2, -1), ddof=1) / np.sqrt(_ess(_split(draws)))


def _split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[-1] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=-2)


@lru_cache(16)
def _scores_of_half_ranks(count: int) -> np.ndarray:
    return special.ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """Rejections repeat a draw, and ties share their mean rank."""
    flat = draws.reshape(-1, draws.shape[-2] * draws.shape[-1])
    scores, table = np.empty(flat.shape), _scores_of_half_ranks(flat.shape[1])
    for row, target in zip(flat, scores, strict=True):
        order = np.argsort(row)
        edges = np.flatnonzero(np.r_[True, np.diff(row[order]) != 0, True])
        target[order] = np.repeat(table[edges[:-1] + edges[1:] - 1], np.diff(edges))
    return scores.reshape(draws.shape)


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Within chains, and of the chains pooled."""
    within = draws.var(axis=-1, ddof=1).mean(axis=-1) + 1e-300
    return within, within * (1 - 1 / draws.shape[-1]) + draws.mean(axis=-1).var(axis=-1, ddof=1)


def _r_hat(draws: np.ndarray) -> np.ndarray:
    within, pooled = _variances(draws)
    return np.where(within > 1e-299, np.sqrt(pooled / within), np.inf)


def _ess(draws: np.ndarray) -> np.ndarray:
    chains, length = draws.shape[-2:]
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(draws - draws.mean(axis=-1, keepdims=True), padded)
    covariances = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=-2), padded)[..., :length] / length
    within, pooled = _variances(draws)
    correlations = 1 - (within[..., None] - covariances) / pooled[..., None]
    correlations[..., 0] = 1
    # Geyer's rule: sums of neighbouring lags count while they are positive, and never rise.
    even, odd = correlations[..., 0 : length - 1 : 2], correlations[..., 1::2]
    pairs = np.minimum.accumulate(even + odd, axis=-1).clip(0)
    stop = np.minimum((pairs > 0).sum(axis=-1, keepdims=True), pairs.shape[-1] - 1)
    time = 2 * pairs.sum(axis=-1) - 1 + np.take_along_axis(even, stop, -1)[..., 0].clip(0)
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))
