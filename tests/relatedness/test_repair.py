import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from kinlocus.errors import InputError
from kinlocus.relatedness import memory
from kinlocus.relatedness.repair import clip_eigenvalues


@given(st.integers(0, 10_000))
def test_clipping_by_block_equals_clipping_the_whole(seed):
    random = np.random.default_rng(seed)
    lower = np.tril(random.uniform(0.3, 1, (30, 30)) * (random.random((30, 30)) < 0.05), -1)
    matrix = lower + lower.T + np.eye(30)
    values, vectors = np.linalg.eigh(matrix)
    expected = vectors * np.maximum(values, 0) @ vectors.T
    np.testing.assert_allclose(clip_eigenvalues(sparse.csr_array(matrix))[0].toarray(), expected, atol=2e-5)
    np.testing.assert_allclose(clip_eigenvalues(matrix)[0], expected, atol=2e-5)


def test_a_block_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 10**9)
    chain = sparse.diags_array([0.1, 1, 0.1], offsets=[-1, 0, 1], shape=(50_000, 50_000), format="csr")
    with pytest.raises(InputError, match=r"joins 50,000 people into one block.*--sparse-cutoff"):
        clip_eigenvalues(chain)
