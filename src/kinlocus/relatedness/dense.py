"""Dense kinship, summed over blocks of variants: the GRM of GCTA and plink, and identity by state."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, eigh

from kinlocus.kernels.kinship import count_missing_together, standardise
from kinlocus.kernels.symmetric import mirror_lower


def grm_features(dosages: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Rows whose products average to the GRM. Overwrites `dosages`, which is [variants, people]."""
    standardise(dosages, mean.astype(np.float32), (1 / np.sqrt(mean * (1 - mean / 2))).astype(np.float32))
    return dosages


def ibs_features(dosages: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Two rows a variant, for carrying one allele and two. Their products add up to `2 - 2 |a - b|`."""
    features = np.concatenate([dosages - 0.5, dosages - 1.5])
    np.sign(features, out=features)
    standardise(features, np.zeros(len(features), np.float32), np.ones(len(features), np.float32))
    return features


@dataclass
class Products:
    """Sums over variants for each pair of people. Only the lower triangle is filled."""

    total: np.ndarray
    variants: int = 0
    missing_together: np.ndarray | None = None

    @classmethod
    def zeros(cls, people: int) -> Products:
        return cls(np.zeros((people, people), dtype=np.float32))

    def add_features(self, features: np.ndarray) -> None:
        """In place and on BLAS's own threads, for matrices too large to have one a thread."""
        blas.ssyrk(1.0, features.T, beta=1.0, c=self.total.T, overwrite_c=True)

    def add_missing(self, missing: np.ndarray) -> None:
        if self.missing_together is None:
            self.missing_together = np.zeros(self.total.shape, dtype=np.int32)
        count_missing_together(missing, self.missing_together)

    def called_together(self) -> np.ndarray:
        """The variants at which both people have a call, as a full matrix."""
        if self.missing_together is None:
            return np.broadcast_to(np.float32(self.variants), self.total.shape)
        missing = self.missing_together.diagonal().astype(np.float32)
        called = self.missing_together.astype(np.float32)
        called += (self.variants - missing)[:, None]
        called -= missing
        return mirror_lower(called)


def double_centre(matrix: np.ndarray) -> np.ndarray:
    means = matrix.mean(axis=0, dtype=np.float64).astype(matrix.dtype)
    centred = matrix - means
    centred -= (means - means.mean())[:, None]
    return centred


def top_eigenvectors(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues, descending, and their unit vectors with the largest entry positive."""
    size = len(matrix)
    count = min(count, size)
    if count == 0:
        return np.empty(0), np.empty((size, 0))
    if size > 100 * count + 1000:
        from scipy.sparse.linalg import eigsh

        values, vectors = eigsh(matrix, count, which="LA", v0=np.cos(np.arange(size, dtype=matrix.dtype)))
    else:
        values, vectors = eigh(matrix, subset_by_index=(size - count, size - 1), check_finite=False)
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)])
    return values[::-1].astype(np.float64), vectors[:, ::-1].astype(np.float64)
