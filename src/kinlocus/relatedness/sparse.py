"""Sparse kinship without the square matrix.

With r the dosages less what ancestry predicts and s their SDs, the relationship of two people is PC-Relate's
`sum(r_i r_j) / sum(s_i s_j)`. Computing that for every pair is too slow, so each person's r is first reduced to the
signs of random projections. Two people with correlation c differ in a share `arccos(c) / pi` of those bits, which
popcounts find quickly, and only the pairs that pass get the exact sum.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from scipy import sparse
from scipy.linalg import hadamard
from scipy.sparse.csgraph import connected_components

from kinlocus.errors import InputError
from kinlocus.kernels.kinship import row_products, similar_pairs
from kinlocus.parallel import ordered_map
from kinlocus.progress import track
from kinlocus.relatedness.ancestry import Ancestry, chunks

USUAL_CUTOFF = 0.05
_HIGHEST_CUTOFF = 0.3
_CHANCE_RELATIVES = 0.02
"""Expected false links a person. At 1 they would join the cohort into one block."""
_SKETCH_BITS, _HEAD_BITS = 32_768, 8192
_PEOPLE_WORTH_TWO_STAGES = 6000
_HADAMARD = hadamard(16, dtype=np.float32)
_TILE = 16


@dataclass(frozen=True)
class Noise:
    """How the estimate behaves in unrelated people."""

    sd: float
    diagonal: float

    @classmethod
    def measure(cls, ancestry: Ancestry) -> Noise:
        """From the lower tail, which relatives do not reach."""
        left, spread = ancestry.residuals(ancestry.unrelated[:400])
        called = np.count_nonzero(spread, axis=1)
        usual = called >= max(np.median(called) / 2, 1)
        left, spread = left[usual], spread[usual]
        estimates = left @ left.T / np.maximum(spread @ spread.T, 1e-9)
        low, middle = np.quantile(estimates[np.tril_indices(len(left), -1)], [NormalDist().cdf(-2.5), 0.5])
        return cls(float(middle - low) / 2.5, float(np.median(estimates.diagonal())))

    def is_diffuse(self, variants: int) -> bool:
        """Whether strangers differ far more than the number of variants explains, as in livestock or a short genome."""
        return self.sd > 0.03 and self.sd**2 * variants > 10

    def lowest_cutoff(self, people: int) -> float:
        """The cutoff below which chance links would be common."""
        return self.sd * -NormalDist().inv_cdf(_CHANCE_RELATIVES / people)


def choose_cutoff(noise: Noise, people: int, variants: int) -> float:
    cutoff = max(USUAL_CUTOFF, round(noise.lowest_cutoff(people), 3))
    if cutoff > _HIGHEST_CUTOFF:
        raise InputError(
            f"The {variants:,} autosomal variants that are common enough are too few to tell relatives from strangers "
            f"among {people:,} people: the estimate's SD is {noise.sd:.2f}. Build kinship from genome-wide genotypes "
            "or a pedigree with kinlocus kinship and give it with --grm, or give --no-kinship."
        )
    return cutoff


def sparse_relationship(
    ancestry: Ancestry,
    people: np.ndarray,
    cohort_size: int,
    cutoff: float,
    noise: Noise,
    seed: int,
    threads: int,
    device: str = "cpu",
) -> sparse.csr_array:
    """The matrix of these rows of the sample. An entry depends on `cohort_size`, but not on the other rows."""
    head, tail, diagonal = _sketches(ancestry, people, _head_bits(cohort_size, cutoff), seed, threads)
    head_bits, bits = 64 * head.shape[1], 64 * (head.shape[1] + tail.shape[1])
    correlation = cutoff / noise.diagonal
    # The SD of a correlation read from b bits is pi / (2 sqrt(b)), and somewhat less around the exact estimate.
    head_sd, sd = (np.pi / 2 / count**0.5 for count in (head_bits, bits))
    most_in_all = _differing(bits, correlation - 1.6 * sd)
    most_in_head = _differing(head_bits, max(correlation - 3 * head_sd, 2.5 * head_sd)) if tail.size else most_in_all

    def screen(rows: np.ndarray) -> np.ndarray:
        found = similar_pairs(head, tail, int(rows[0]), int(rows[-1]) + 1, most_in_head, most_in_all)
        advance(int(rows.sum()))
        return found

    size = len(people)
    with track("Comparing pairs of people", size * (size - 1) // 2) as advance:
        if device == "gpu":
            from kinlocus.kernels import device_kinship

            candidates = device_kinship.similar_pairs(head, tail, most_in_head, most_in_all, advance)
        else:
            candidates = np.concatenate(list(ordered_map(screen, chunks(np.arange(size), 256), threads)))
    rows, columns, distances = candidates.reshape(-1, 3).T
    values = _exact(ancestry, people, rows, columns, distances < _differing(bits, correlation + 5 * sd), threads)
    kept = values >= cutoff
    lower = sparse.coo_array((values[kept], (rows[kept], columns[kept])), shape=(size, size))
    return sparse.csr_array(lower + lower.T + sparse.diags_array(diagonal))


def _head_bits(cohort_size: int, cutoff: float) -> int:
    if cohort_size < _PEOPLE_WORTH_TWO_STAGES:
        return _SKETCH_BITS
    return min(_SKETCH_BITS, 1024 * round(_HEAD_BITS / 1024 * max(USUAL_CUTOFF / cutoff, 1) ** 2))


def _differing(bits: int, correlation: float) -> int:
    return int(bits * np.arccos(min(correlation, 0.9)) / np.pi)


def _sketches(
    ancestry: Ancestry, people: np.ndarray, head_bits: int, seed: int, threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each person's bits in two parts, and their relationship with themselves."""
    variants = len(ancestry.sample.mean)
    rounds = -(-_SKETCH_BITS // variants)
    signs = np.random.default_rng(seed).choice(np.array([-1, 1], np.float32), (rounds, variants))
    head = np.empty((len(people), head_bits // 64), dtype=np.uint64)
    tail = np.empty((len(people), (_SKETCH_BITS - head_bits) // 64), dtype=np.uint64)
    diagonal = np.empty(len(people))

    def sketch(rows: np.ndarray) -> None:
        left, spread = ancestry.residuals(people[rows])
        own = np.arange(len(rows))
        expected = row_products(spread, own, spread, own)
        diagonal[rows] = np.divide(row_products(left, own, left, own), expected, np.ones(len(rows)), where=expected > 0)
        # Each projection sums 256 variants. A sum of fewer is skewed, and gives strangers the same sign too often.
        projections = _HADAMARD @ (left[:, None] * signs).reshape(len(rows), rounds, 16, -1)
        projections = _HADAMARD @ projections.reshape(len(rows), rounds * 16, 16, -1)
        bits = np.packbits(projections.reshape(len(rows), -1)[:, :_SKETCH_BITS] > 0, axis=1).view(np.uint64)
        head[rows], tail[rows] = bits[:, : head.shape[1]], bits[:, head.shape[1] :]

    list(ordered_map(sketch, chunks(np.arange(len(people)), 8), threads))
    return head, tail, diagonal


def _exact(
    ancestry: Ancestry, people: np.ndarray, rows: np.ndarray, columns: np.ndarray, close: np.ndarray, threads: int
) -> np.ndarray:
    """The estimate for each pair. The `close` pairs put families side by side, so that each is decoded few times."""
    graph = sparse.csr_array((close[close], (rows[close], columns[close])), shape=(len(people),) * 2)
    tile = np.argsort(np.argsort(connected_components(graph, directed=False)[1], kind="stable")) // _TILE
    order = np.lexsort((np.minimum(tile[rows], tile[columns]), np.maximum(tile[rows], tile[columns])))
    values = np.empty(len(rows))

    def estimate(pairs: np.ndarray) -> None:
        members, places = np.unique(np.concatenate([rows[pairs], columns[pairs]]), return_inverse=True)
        first, second = np.split(places, 2)
        shared, expected = (row_products(part, first, part, second) for part in ancestry.residuals(people[members]))
        values[pairs] = shared / np.maximum(expected, 1e-9)
        advance(len(pairs))

    with track("Estimating relationships", len(rows)) as advance:
        list(ordered_map(estimate, np.split(order, _breaks(rows[order], columns[order])), threads))
    return values


def _breaks(rows: np.ndarray, columns: np.ndarray) -> list[int]:
    """Where to cut the pairs into runs of at most two tiles' worth of people."""
    breaks: list[int] = []
    members: set[int] = set()
    for at, pair in enumerate(zip(rows.tolist(), columns.tolist(), strict=True)):
        members.update(pair)
        if len(members) > 2 * _TILE:
            breaks.append(at)
            members = set(pair)
    return breaks
