"""The inverse covariance of the working responses, with the covariates integrated out."""

from dataclasses import dataclass

import numpy as np

from kinlocus.mixed.blocks import BlockDiagonal, short_spans


@dataclass(frozen=True)
class Precision:
    """`P = (S + X diag(prior_variance) X')^-1`, held as `blocks - low_rank low_rank'` by the Woodbury identity.

    `S` is block diagonal, noise plus kinship, and `blocks` is its inverse.
    """

    blocks: BlockDiagonal
    blocks_log_determinant: float
    prior_variance: np.ndarray
    low_rank: np.ndarray
    root_covariance: np.ndarray
    """R with R R' the posterior covariance of the coefficients; `low_rank` is `blocks X R`."""
    data_share: np.ndarray
    """For each column of `low_rank`, the share of its precision that comes from the data and not the prior."""
    diagonal: np.ndarray

    @classmethod
    def build(
        cls,
        blocks: BlockDiagonal,
        log_determinant: float,
        design: np.ndarray,
        prior_variance: np.ndarray,
        weighted: np.ndarray | None = None,
    ) -> Precision:
        """`weighted` is `blocks @ design`, where the caller has it."""
        prior_sd = np.sqrt(prior_variance)
        weighted = blocks @ design if weighted is None else weighted.copy()
        information, rotation = np.linalg.eigh(prior_sd[:, None] * (design.T @ weighted) * prior_sd)
        information = information.clip(1e-12)
        root = prior_sd[:, None] * rotation / np.sqrt(1 + information)
        low_rank, diagonal = weighted, blocks.diagonal()
        for span in short_spans(len(design)):
            rows = low_rank[span] = weighted[span] @ root
            diagonal[span] -= np.einsum("ij,ij->i", rows, rows)
        return cls(blocks, log_determinant, prior_variance, low_rank, root, information / (1 + information), diagonal)

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        return self.blocks @ values - self.low_rank @ (self.low_rank.T @ values)

    def coefficients(self, responses: np.ndarray) -> np.ndarray:
        """The posterior mean of the coefficients."""
        return self.root_covariance @ (self.low_rank.T @ responses)

    def trace_with(self, matrix: BlockDiagonal) -> float:
        return self.blocks.trace_with(matrix) - float(np.vdot(self.low_rank, matrix @ self.low_rank))

    @property
    def column_shares(self) -> np.ndarray:
        """For each column of the design, the share of its coefficient's prior variance that the data remove."""
        return 1 - np.square(self.root_covariance).sum(axis=1) / self.prior_variance

    @property
    def log_determinant(self) -> float:
        """Of the covariance, P's inverse."""
        return self.blocks_log_determinant - float(np.log1p(-self.data_share).sum())
