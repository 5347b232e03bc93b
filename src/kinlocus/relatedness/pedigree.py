"""The expected relationship of people in a pedigree."""

import numpy as np
from scipy import sparse


def generations(parents: np.ndarray) -> np.ndarray:
    """0 for a founder, else one more than the later parent's; -1 for whoever descends from a loop.

    `parents` is [people, 2] and holds indices, or -1 where a parent is unknown.
    """
    generation = np.full(len(parents), -1)
    for number in range(len(parents)):
        ready = (generation < 0) & np.all((parents < 0) | (generation[parents] >= 0), axis=1)
        if not ready.any():
            break
        generation[ready] = number
    return generation


def pedigree_relationship(parents: np.ndarray, people: np.ndarray | None = None) -> sparse.csr_array:
    """Twice the kinship of `people` (by default all), with inbreeding.

    It is Henderson's `T D T'`: T has each ancestor's share in each person, and D the variance of Mendelian sampling.
    """
    size = len(parents)
    child, side = np.nonzero(parents >= 0)
    halves = sparse.csr_array((np.full(len(child), 0.5), (child, parents[child, side])), shape=(size, size))
    generation = generations(parents)
    shares = sparse.eye_array(size, format="csr")
    variance, own = np.ones(size), np.ones(size)
    for number in range(1, generation.max() + 1):
        now = generation == number
        shares = shares + sparse.diags_array(now.astype(float)) @ halves @ shares
        variance[now] = 1 - (halves @ own)[now] / 2
        own[now] = shares[now].power(2) @ variance
    if people is not None:
        shares = shares[people]
    return sparse.csr_array(shares @ sparse.diags_array(variance) @ shares.T)
