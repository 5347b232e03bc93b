"""Score tests of whether covariates act alike at every cut point, within the mixed model."""

from collections.abc import Sequence

import numpy as np

from kinlocus.mixed import likelihood
from kinlocus.mixed.conditional import Fit, edge_shift


def departure_statistics(fit: Fit, column_sets: Sequence[Sequence[int]]) -> list[float]:
    """For each set of covariate columns, the chi-square for letting the gaps between cut points depend on them.

    It has `columns * (levels - 2)` degrees of freedom, and is NaN where too few people are at some level to tell.
    """
    data, (mean, variance) = fit.data, fit.cavity
    lower, upper = likelihood.level_edges(data.response, fit.state.cuts)
    terms = likelihood.log_likelihood(lower - mean, upper - mean, variance)
    of_gaps = likelihood.edge_slopes(data.response, data.level_count)
    gaps = data.level_count - 2

    statistics = []
    for columns in column_sets:
        # The intercept's column gives the gaps themselves, which are refitted.
        values = data.design[:, [0, *(1 + column for column in columns)]]
        d_lower, d_upper = ((values[:, :, None] * slopes[:, None]).reshape(len(values), -1) for slopes in of_gaps)
        shift = edge_shift(terms, d_lower, d_upper)
        information = shift.T @ (fit.precision @ shift - terms.information[:, None] * shift)
        information -= terms.hessian(d_lower, d_upper)
        try:
            whitened = np.linalg.solve(np.linalg.cholesky(information), terms.gradient(d_lower, d_upper))
        except np.linalg.LinAlgError:
            whitened = np.full(gaps + 1, np.nan)
        statistics.append(float(whitened[gaps:] @ whitened[gaps:]))
    return statistics
