import numpy as np
from scipy import stats

from kinlocus.mixed.blocks import BlockDiagonal
from kinlocus.mixed.compression import compress
from kinlocus.mixed.precision import Precision


def test_information_is_close_for_variants_inside_and_outside_the_matrix():
    """With 40,000 markers the noise's bias alone is near the 1% that is allowed."""
    people, markers, rng = 1000, 40_000, np.random.default_rng(0)
    expected = np.kron(np.eye(people // 4), (1 + np.eye(4)) / 2)
    inside, outside = np.linalg.cholesky(expected) @ rng.standard_normal((2, people, 300))
    others = stats.wishart.rvs(markers - 300, expected, random_state=rng)
    kinship = BlockDiagonal(((others + inside @ inside.T)[None] / markers,))
    precision = Precision.build(*kinship.inverse_with(1.0, np.ones(people)), np.ones((people, 1)), np.ones(1))

    layout = compress(precision, kinship)
    assert layout.remainder is None
    errors = []
    for genotypes in (inside, outside):
        reordered = genotypes[layout.order]
        exact = (genotypes * (precision @ genotypes)).sum(axis=0)
        errors.append((reordered * (layout.precision @ reordered)).sum(axis=0) / exact - 1)
    assert 0.003 < errors[0].mean() < 0.007
    assert -0.007 < errors[1].mean() < -0.003
    assert max(np.abs(one.mean()) + one.std() for one in errors) < 0.01
