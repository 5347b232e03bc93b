import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from score_study import draw_dosages

from kinlocus.kernels.packed import PeopleSubset
from kinlocus.scores.association import associate
from kinlocus.scores.genotypes import from_dosages, hard_calls
from kinlocus.scores.scorer import Blocks, Scorer, Weights


@given(
    seed=st.integers(0, 1000),
    people=st.integers(20, 70),
    by_chromosome=st.booleans(),
    form=st.sampled_from(["calls", "missing", "stored", "dosages"]),
    lacking=st.sampled_from([0, 0.2, 0.7]),
)
def test_equals_the_dense_formulas(seed, people, by_chromosome, form, lacking):
    rng, count = np.random.default_rng(seed), 240
    dosages = draw_dosages(rng, count, people)
    if form == "dosages":
        dosages = np.clip(dosages + rng.normal(0, 0.1, dosages.shape), 0, 2).astype(np.float32).astype(float)
        panel = from_dosages(dosages)
    else:
        dosages[rng.random(dosages.shape) < (0 if form == "calls" else 0.05)] = np.nan
        panel = hard_calls(dosages.astype(np.float32), PeopleSubset(np.arange(people), people))
        dosages = np.where(np.isnan(dosages), np.nanmean(dosages, axis=1, keepdims=True), dosages)
    matrix = rng.normal(size=(4, count)) * (rng.random((4, count)) < [[0.9], [0.5], [0.3], [0.9]])
    matrix[3, 100:] = 0
    weights, edges = Weights.join([(np.flatnonzero(row), row[row != 0]) for row in matrix]), np.array([0, 100, count])
    blocks = Blocks(np.arange(count, dtype=np.int32) // 20, np.repeat([0, 1], [5, 7]))
    stored = Scorer(weights, panel, edges, threads=1).values_to_store() if form == "stored" else None
    assert (stored is not None) == (form == "stored")
    scorer = Scorer(weights, panel, edges, by_chromosome=by_chromosome, threads=2, stored=stored)
    z = np.where(rng.random(count) < lacking, np.nan, rng.normal(size=count))
    found = associate(scorer, z, 0.1 / np.maximum(dosages.std(axis=1), 1e-9), blocks)

    def covariance(matrix):
        spans = [slice(0, 100), slice(100, count)] if by_chromosome else [slice(None)]
        return sum(np.cov(matrix[:, span] @ dosages[span], ddof=0) for span in spans)

    matrix = matrix * ~np.isnan(z)
    parts = (matrix * np.nan_to_num(z) * dosages.std(axis=1)).reshape(4, 12, 20).sum(axis=2)
    top = (parts * np.sign(parts.sum(axis=1, keepdims=True))).argmax(axis=1)
    without = np.diag(covariance(matrix * (blocks.of_variant != top[:, None])))
    assert found.z == pytest.approx(parts.sum(axis=1) / np.sqrt(np.diag(covariance(matrix))))
    assert found.standard_error == pytest.approx(0.1 / np.sqrt(np.diag(covariance(matrix))))
    assert found.loci.z_polygenic == pytest.approx(parts.sum(axis=1) / np.linalg.norm(parts, axis=1))
    assert found.loci.top.tolist() == top.tolist()
    assert found.loci.z_without_top == pytest.approx((parts.sum(axis=1) - parts[range(4), top]) / np.sqrt(without))
    assert found.evidence.variants.tolist() == (matrix != 0).sum(axis=1).tolist()
    assert scorer.covariance(found.used, np.array([3, 0, 1])).matrix == pytest.approx(covariance(matrix[[3, 0, 1]]))
