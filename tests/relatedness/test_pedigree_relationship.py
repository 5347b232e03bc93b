import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kinlocus.relatedness.pedigree import pedigree_relationship


def tabular(parents):
    """The textbook recursion, for parents who come before their children."""
    matrix = np.zeros((len(parents) + 1,) * 2)  # the last row stands for an unknown parent
    for person, (father, mother) in enumerate(parents):
        matrix[person, :person] = matrix[:person, person] = (matrix[father, :person] + matrix[mother, :person]) / 2
        matrix[person, person] = 1 + matrix[father, mother] / 2
    return matrix[:-1, :-1]


@given(st.integers(0, 10_000))
def test_any_inbred_pedigree_in_any_order(seed):
    random = np.random.default_rng(seed)
    parents = np.array([random.integers(-1, person, 2) for person in range(14)])
    order = random.permutation(14)
    place = np.append(np.argsort(order), -1)
    shuffled = pedigree_relationship(place[parents[order]], place[:-1])
    np.testing.assert_allclose(shuffled.toarray(), tabular(parents))
