"""A variant's score and information at every node of the variance grid, from sums taken at the central one."""

from dataclasses import dataclass

import numpy as np

from kinlocus.mixed.null import NullModel, heritability

# The error allowed in a node's z, times the span of three nodes: on a narrow grid the errors of its sides cancel.
_SCORE_TOLERANCE = 0.0025


@dataclass(frozen=True)
class VarianceGrid:
    """Scores are linear in the genotypes, so a few columns give them all.

    The information follows that of a typical variant, corrected by the variant's own derivative at the centre. That
    is `-(Pg)' dS (Pg)` for the change dS in the covariance, and since `g'Pg` splits into a kinship and a noise part,
    it needs only a weighted sum of squared shifts.
    """

    log_weights: np.ndarray
    columns: np.ndarray
    """[people, columns]; the first gives the central score."""
    loadings: np.ndarray
    """[columns, nodes]."""
    slope_weights: np.ndarray
    log_ratios: np.ndarray
    distances: np.ndarray
    typical_slope: float = 0.0
    """A typical variant's sum with `slope_weights`, over its information."""

    @classmethod
    def of(cls, null: NullModel) -> "VarianceGrid":
        grid, centre, fit = null.grid, null.grid[null.centre], null.fit
        log_weights = np.array([node.log_posterior - centre.log_posterior for node in grid])
        log_weights -= np.log(np.exp(log_weights).sum())
        if len(grid) == 1:
            return cls(log_weights, fit.residual[:, None], np.ones((1, 1)), 0 * fit.residual, np.zeros(1), np.zeros(1))

        below, above = grid[null.centre - 1], grid[null.centre + 1]
        span = above.state.log_ratio - below.state.log_ratio

        # Taking differences from the grid's own centre lets a fit without one chromosome reuse the grid.
        residuals = np.array([node.residual for node in grid]).T
        along = centre.residual @ residuals / (centre.residual @ centre.residual)
        rest = residuals - np.outer(centre.residual, along)
        basis, sizes, _ = np.linalg.svd(rest * np.exp(log_weights / 2), full_matrices=False)
        # The first column always stays. However small, for a real effect it decides which way the variance moves.
        basis = basis[:, : max(np.count_nonzero(sizes * span > _SCORE_TOLERANCE * np.linalg.norm(centre.residual)), 1)]

        sigma_slope = np.log(above.state.sigma / below.state.sigma) / span
        noise_slope = np.log(above.state.noise / below.state.noise) / span
        slope_weights = fit.precision.diagonal**2 * fit.state.noise * (2 * sigma_slope - noise_slope)
        typical = np.log([node.typical_information / centre.typical_information for node in grid])
        typical_slope = (typical[null.centre + 1] - typical[null.centre - 1]) / span

        # Variants differ in step with heritability, which levels off at both ends as the log ratio does not.
        share = heritability(np.array([node.state.log_ratio for node in grid]), null.data)
        distances = (share - share[null.centre]) / (2 * share[null.centre] * (1 - share[null.centre]))
        log_ratios = typical - (typical_slope + 2 * sigma_slope) * distances
        return cls(
            log_weights,
            np.c_[fit.residual, basis],
            np.vstack([along, basis.T @ rest]),
            slope_weights,
            log_ratios,
            distances,
            typical_slope + 2 * sigma_slope,
        )

    def scores(self, products: np.ndarray) -> np.ndarray:
        """[variants, nodes], from the [columns, variants] products with `columns`, or with the first few of them."""
        return products.T @ self.loadings[: len(products)].astype(np.float32)

    def informations(self, central: np.ndarray, slope_sums: np.ndarray) -> np.ndarray:
        """[variants, nodes], from g'Pg and the squared shifts summed with `slope_weights`."""
        logs = (
            np.outer(self.distances.astype(np.float32), slope_sums / central)
            + self.log_ratios.astype(np.float32)[:, None]
        )
        return np.ascontiguousarray((central * np.exp(logs)).T)
