"""Effects conditional on the random effect, moved to the scale of plain logistic regression."""

import numpy as np
from scipy import special

from kinlocus.mixed import likelihood
from kinlocus.mixed.null import NullModel

_MOVES = np.sinh(np.linspace(-4.5, 4.5, 73))
_REPRESENTATIVES = 64
_TABULATED_EDGES = 600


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
        edges = state.cuts[:, None] - predictor - _MOVES[:, None, None]
        log_odds = _log_odds_above(edges, state.sigma**2 * data.kinship.diagonal().mean())

        at_rest = len(_MOVES) // 2
        cumulative = np.pad(special.expit(-log_odds[at_rest]), ((1, 1), (0, 0)), constant_values=((0, 1), (0, 0)))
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


def _log_odds_above(edges: np.ndarray, variance: float) -> np.ndarray:
    """The curve is odd and nearly straight, so a short table of one half gives it."""
    table = np.linspace(0, np.sqrt(np.abs(edges).max()), _TABULATED_EDGES) ** 2
    above = likelihood.log_likelihood(table, np.full(len(table), np.inf), np.full(len(table), variance)).value
    return np.sign(edges) * np.interp(np.abs(edges), table, above - np.log1p(-np.exp(above)))
