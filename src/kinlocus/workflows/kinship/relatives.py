"""The pairs of third degree or closer."""

from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from kinlocus.io.kinship.writer import gcta_ids
from kinlocus.relatedness.repair import close_pairs
from kinlocus.report.kinship import DEGREES
from kinlocus.workflows.kinship.sampling import VariantSampler

_THIRD_DEGREE = min(DEGREES.values())


def list_relatives(people: pl.DataFrame, relationship: Any, comparable: Any) -> pl.DataFrame:
    """Pairs and degrees come from the `comparable` matrix, and values from `relationship`."""
    rows, columns, correlations = close_pairs(comparable, _THIRD_DEGREE)
    ids = gcta_ids(people)
    degree = np.sum(correlations[:, None] < np.array(list(DEGREES.values()))[:-1], axis=1)
    sides = [ids[side].rename({"FID": f"FID{at}", "IID": f"IID{at}"}) for at, side in ((1, columns), (2, rows))]
    values = np.asarray(relationship[rows, columns], dtype=np.float32) if len(rows) else np.empty(0)
    table = sides[0].hstack(sides[1]).with_columns(value=values, degree=pl.Series(list(DEGREES)).gather(degree))
    return table.sort("value", descending=True, maintain_order=True)


def without_ancestry(dense: np.ndarray, sampler: VariantSampler, seed: int, threads: int) -> tuple[Any, int]:
    """A matrix to find relatives in, and the number of components removed from it.

    In a dense matrix, strangers from one population of a mixed cohort look like cousins, or even like siblings.
    """
    if not len(close_pairs(dense, _THIRD_DEGREE)[0]):
        return dense, 0
    from kinlocus.relatedness.ancestry import POOL_PEOPLE, fit_ancestry

    with threadpool_limits(1):
        pool = np.random.default_rng(seed).permutation(len(dense))[:POOL_PEOPLE]
        ancestry = fit_ancestry(sampler.finish(), pool, None, threads)
        if not (removed := len(ancestry.eigenvalues)):
            return dense, 0
        from kinlocus.relatedness.sparse import USUAL_CUTOFF, Noise, sparse_relationship

        everybody, noise = np.arange(len(dense)), Noise.measure(ancestry)
        return sparse_relationship(ancestry, everybody, len(dense), USUAL_CUTOFF, noise, seed, threads), removed
