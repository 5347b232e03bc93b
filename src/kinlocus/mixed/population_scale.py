"""Effects conditional on the random effect, moved to the scale of plain logistic regression."""

import numpy as np

from kinlocus.mixed import likelihood
from kinlocus.mixed.null import NullModel

_MOVES = np.sinh(np.linspace(-4.5, 4.5, 73))
_REPRESENTATIVES = 64


class PopulationScale:
    """Tabulates how the log odds averaged over `u` respond to a move of the linear predictor.

    People and cut points are weighted as a proportional-odds regression weights them.
    """

    def __init__(self, null: NullModel) -> None:
        data, state = null.data, null.fit.state
        if not (data.level_count and null.has_random_effect):
            self._response = _MOVES
            return
        predictor = np.quantile(
            data.design @ null.fit.coefficients, (np.arange(_REPRESENTATIVES) + 0.5) / _REPRESENTATIVES
        )
        variance = np.full(_REPRESENTATIVES, state.sigma**2 * data.kinship.diagonal().mean())
        edges = state.cuts[:, None] - predictor - _MOVES[:, None, None]
        endless = np.full(edges.shape, np.inf)
        below = likelihood.log_likelihood(-endless, edges, variance).value
        log_odds = likelihood.log_likelihood(edges, endless, variance).value - below

        at_rest = len(_MOVES) // 2
        cumulative = np.pad(np.exp(below[at_rest]), ((1, 1), (0, 0)), constant_values=((0, 1), (0, 0)))
        weights = cumulative[1:-1] * (1 - cumulative[1:-1]) * (cumulative[2:] - cumulative[:-2])
        self._response = ((log_odds - log_odds[at_rest]) * weights).sum(axis=(1, 2)) / weights.sum()

    def __call__(self, effects: np.ndarray, mean_dosages: np.ndarray) -> np.ndarray:
        """The slope from the common homozygote to a typical carrier, one allele above the mean."""
        if self._response is _MOVES:
            return effects
        side = np.where(mean_dosages > 1, -1.0, 1.0)
        minor_mean, move = 1 - np.abs(1 - mean_dosages), side * effects
        rise = np.interp(move, _MOVES, self._response) - np.interp(-move * minor_mean, _MOVES, self._response)
        return side * rise / (1 + minor_mean)
