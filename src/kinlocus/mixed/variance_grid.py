"""A variant's score and information at every node of the variance grid, from sums taken at the central one."""

from dataclasses import dataclass

import numpy as np

from kinlocus.mixed.null import NullModel

# The error allowed in a node's z, times the span of three nodes: on a narrow grid the errors of its sides cancel.
_SCORE_TOLERANCE = 0.0025
_END_DEPTH, _END_MOVE_IN_SDS = 0.7, 0.1


@dataclass(frozen=True)
class VarianceGrid:
    """Scores are linear in the genotypes, so a few columns give them all.

    The information follows that of a typical variant, corrected by the variant's own derivative at the centre. That
    is `-(Pg)' dS (Pg)` for the change dS in the covariance, and since `g'Pg` splits into a kinship and a noise part,
    it needs only a weighted sum of squared shifts. That gives the kinship part's share `t`, and the information is
    taken to fall as `1 / (1 + t * rise)`, as it does for a variant along one eigenvector of the matrix.
    """

    log_weights: np.ndarray
    columns: np.ndarray
    """[people, columns]; the first gives the central score."""
    loadings: np.ndarray
    """[columns, nodes]."""
    noise_weights: np.ndarray
    """A variant's sum with them, over its information, is the noise part's share."""
    rises: np.ndarray
    """How much the ratio of genetic variance to noise exceeds the centre's, relatively."""
    levels: np.ndarray
    """The information of a variant with no kinship part, over that at the centre."""
    typical_noise_share: float = 0.0

    @classmethod
    def of(cls, null: NullModel) -> VarianceGrid:
        grid, centre, fit = null.grid, null.grid[null.centre], null.fit
        log_weights = np.array([node.log_posterior - centre.log_posterior for node in grid])
        log_weights -= np.log(np.exp(log_weights).sum())
        if len(grid) == 1:
            return cls(log_weights, fit.residual[:, None], np.ones((1, 1)), 0 * fit.residual, np.zeros(1), np.ones(1))

        below, above = grid[null.centre - 1], grid[null.centre + 1]
        span = above.state.log_ratio - below.state.log_ratio

        # Taking differences from the grid's own centre lets a fit without one chromosome reuse the grid.
        residuals = np.array([node.residual for node in grid]).T
        along = centre.residual @ residuals / (centre.residual @ centre.residual)
        rest = residuals - np.outer(centre.residual, along)
        basis, sizes, _ = np.linalg.svd(rest * np.exp(log_weights / 2), full_matrices=False)
        # The first column always stays. However small, for a real effect it decides which way the variance moves.
        basis = basis[:, : max(np.count_nonzero(sizes * span > _SCORE_TOLERANCE * np.linalg.norm(centre.residual)), 1)]

        of_noise = fit.precision.diagonal**2 * fit.state.noise
        weights = of_noise / of_noise.sum()
        sigma_slope = 2 * np.log(above.state.sigma / below.state.sigma) / span
        noise_slope = np.log(above.state.noise / below.state.noise) / span
        ratio_slope = sigma_slope - weights @ noise_slope
        ratios = np.array([node.state.sigma**2 / np.exp(weights @ np.log(node.state.noise)) for node in grid])
        rises = ratios / ratios[null.centre] - 1

        typical = np.array([node.typical_information / centre.typical_information for node in grid])
        typical_slope = np.log(typical[null.centre + 1] / typical[null.centre - 1]) / span
        noise_share = float(np.clip((typical_slope + sigma_slope) / ratio_slope, 0, 1))
        return cls(
            log_weights,
            np.c_[fit.residual, basis],
            np.vstack([along, basis.T @ rest]),
            of_noise * (sigma_slope - noise_slope) / ratio_slope,
            rises,
            typical * (1 + (1 - noise_share) * rises),
            noise_share,
        )

    def scores(self, products: np.ndarray) -> np.ndarray:
        """[variants, nodes], from the [columns, variants] products with `columns`, or with the first few of them."""
        return products.T @ self.loadings[: len(products)].astype(np.float32)

    def informations(self, central: np.ndarray, kinship_shares: np.ndarray) -> np.ndarray:
        """[variants, nodes], from g'Pg and its kinship part's share."""
        falls = 1 + np.outer(self.rises.astype(np.float32), kinship_shares)
        return np.ascontiguousarray((central * self.levels.astype(np.float32)[:, None] / falls).T)

    def is_outgrown(self, scores: np.ndarray, informations: np.ndarray) -> np.ndarray:
        """Whether a variant makes an end of the grid about the likeliest node, while its effect is still moving there.

        That takes a variant which explains much of the genetic variance, as one can among a few strains or families.
        """
        flags = np.zeros(len(scores), bool)
        for end, inner in ((0, 1), (-1, -2)) if len(self.rises) > 1 else ():
            squares = scores[:, end] ** 2 / informations[:, end]
            rows = np.flatnonzero(squares > 2 * (self.log_weights.max() - self.log_weights[end] - _END_DEPTH))
            score, information = scores[rows], informations[rows]
            heights = self.log_weights + (score**2 / information - np.log(information)) / 2
            moves = np.abs(score[:, end] / information[:, end] - score[:, inner] / information[:, inner])
            is_moving = moves * np.sqrt(information[:, end]) > _END_MOVE_IN_SDS
            flags[rows] |= is_moving & (heights[:, end] > heights.max(axis=1) - _END_DEPTH)
        return flags
