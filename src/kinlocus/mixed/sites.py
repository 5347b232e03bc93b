"""People's Gaussian sites at one genetic variance, and a guess at them for another."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kinlocus.mixed import likelihood

LEAST_SITE_PRECISION, MOST_SITE_PRECISION = 1e-7, 0.5
_POINTS = 3
_FURTHEST = 0.85
_LEAST_SPACING = 0.2


@dataclass(frozen=True)
class State:
    """What an iteration starts from, and all that is kept of most fits."""

    log_ratio: float
    """log(sigma), or log(sigma / sigma_e) for a quantitative trait. Minus infinity leaves kinship out."""
    noise: np.ndarray
    """The variance of each site."""
    working: np.ndarray
    """The mean of each site."""
    gaps: np.ndarray
    sigma: float

    @property
    def cuts(self) -> np.ndarray:
        return likelihood.cuts_from_gaps(len(self.gaps) + 2) @ self.gaps


def foresee(known: Iterable[State], log_ratio: float) -> State:
    """The parabola through the nearest settled states, or the nearest itself if that is far away.

    Each digit that is foreseen saves most of a factorisation.
    """
    nearest, *others = sorted(known, key=lambda state: abs(state.log_ratio - log_ratio))
    chosen, distance = [nearest], abs(nearest.log_ratio - log_ratio)
    for state in others if 0 < distance < _FURTHEST else ():
        # Points much closer together than the step would magnify what their own fits left unsettled.
        spacing = min(abs(state.log_ratio - other.log_ratio) for other in chosen)
        if len(chosen) < _POINTS and _LEAST_SPACING * distance < spacing < _FURTHEST:
            chosen.append(state)
    if len(chosen) == 1:
        return nearest
    offsets = np.array([state.log_ratio - log_ratio for state in chosen])
    weights = np.linalg.inv(np.vander(offsets))[-1]
    log_noise = weights @ np.log([state.noise for state in chosen])
    noise = np.exp(log_noise).clip(1 / MOST_SITE_PRECISION, 1 / LEAST_SITE_PRECISION)
    working = noise * (weights @ np.array([state.working / state.noise for state in chosen]))
    gaps = np.exp(weights @ np.log([state.gaps for state in chosen]))
    return State(log_ratio, noise, working, gaps, float(np.exp(log_ratio)))
