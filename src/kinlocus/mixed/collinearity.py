"""How much of a variant the covariates leave."""

from typing import NamedTuple

import numpy as np

from kinlocus.mixed.precision import Precision


class Collinearity(NamedTuple):
    """Matrices that take a variant's products with `low_rank` to what some columns explain of it, as squares.

    The covariates' priors are taken to be flat. The levels of a random intercept keep theirs, so they never use up a
    variant, even one that is constant within each.
    """

    by_all: np.ndarray
    by_levels: np.ndarray

    @classmethod
    def of(cls, precision: Precision, fixed_count: int) -> Collinearity:
        root = precision.root_covariance / np.sqrt(precision.prior_variance)[:, None]
        from_data, axes = np.linalg.eigh(np.eye(len(root)) - root[:fixed_count].T @ root[:fixed_count])
        of_levels = np.linalg.qr(np.linalg.inv(root)[:, fixed_count:])[0]
        return cls((axes / np.sqrt(from_data.clip(1e-12))).T.astype(np.float32), of_levels.T.astype(np.float32))

    def share_left(self, products: np.ndarray, information: np.ndarray) -> np.ndarray:
        """Of each variant's information. `products` is [columns and perhaps more, variants]."""
        products = products[: len(self.by_all)]
        whole = information + np.square(products).sum(axis=0)
        left, without_covariates = (whole - np.square(by @ products).sum(axis=0) for by in self)
        return np.where(information > 1e-12, left / np.maximum(without_covariates, 1e-12), 0)
