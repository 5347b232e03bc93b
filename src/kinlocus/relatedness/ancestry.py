"""Ancestry in a cohort with relatives, and the allele frequencies that it implies for each person.

As in PC-AiR, components come from people whom KING's estimator finds unrelated, and the others are projected. As in
PC-Relate, each variant is then regressed on the components.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinlocus.kernels.kinship import residuals, row_products
from kinlocus.parallel import ordered_map
from kinlocus.relatedness.dense import double_centre, top_eigenvectors
from kinlocus.relatedness.thinning import VariantSample

REFERENCE_PEOPLE = 2000
"""People in whom the components are found."""
POOL_PEOPLE = 20_000
"""People among whom more members of small ancestry groups are sought."""
MOST_COMPONENTS = 40

_FOURTH_DEGREE = 2**-4.5
_FEWEST_UNRELATED = 20
_REPLICATION_Z = 5.0
_FEWEST_PEOPLE_OF_A_COMPONENT = 5
_HIGH_LEVERAGE = 0.01
_PEOPLE_FOR_CHECKS, _LD_WINDOW, _HIGHEST_LD_SCORE = 400, 256, 8.0


@dataclass(frozen=True)
class Ancestry:
    scores: np.ndarray
    """[people of the sample, components], with SD 1 among the unrelated."""
    eigenvalues: np.ndarray
    coefficients: np.ndarray
    """[1 + components, variants]: the expected dosage, as an intercept and a slope on each score."""
    unrelated: np.ndarray
    sample: VariantSample

    def residuals(self, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Dosages less what ancestry predicts, and their SDs, as [people, variants] with 0 where missing.

        Both are shrunk in regions of long-range LD.
        """
        parts = residuals(self.sample.packed[people], _design(self.scores[people]), self.coefficients)
        columns, factors = self._long_range_ld
        for part in parts:
            part[:, columns] *= factors
        return parts

    @cached_property
    def _long_range_ld(self) -> tuple[np.ndarray, np.ndarray]:
        """The variants in LD with far more of their neighbours than is usual, and a factor for each.

        At full weight, an inversion or a densely typed MHC makes relatives of all who share a haplotype.
        """
        people = self.unrelated[:_PEOPLE_FOR_CHECKS]
        left = residuals(self.sample.packed[people], _design(self.scores[people]), self.coefficients)[0]
        left -= left.mean(axis=0)
        left /= np.sqrt(np.einsum("pv,pv->v", left, left)) + np.float32(1e-3)
        windows = np.split(left, left.shape[1] // _LD_WINDOW, axis=1)
        scores = np.concatenate([np.square(window.T @ window).sum(axis=0) for window in windows])
        scores = scores[: self.sample.count] - _LD_WINDOW / len(people)
        highest = max(_HIGHEST_LD_SCORE, 4 * float(np.median(scores)))
        columns = np.flatnonzero(scores > highest)
        return columns, np.sqrt(highest / 4 / scores[columns])


def chunks(people: np.ndarray, size: int = 16) -> list[np.ndarray]:
    return [people[start : start + size] for start in range(0, len(people), size)]


def _design(scores: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(scores)), scores]).astype(np.float32)


def fit_ancestry(sample: VariantSample, pool: np.ndarray, components: int | None, threads: int) -> Ancestry:
    """`pool` are the rows of the sample that the fit may use, in random order. Everybody in the sample is scored."""
    reference = pool[:REFERENCE_PEOPLE]
    # A batch that lacks the same variants would get components of its own, and scores on another scale.
    shared = sample.well_called(reference[:_PEOPLE_FOR_CHECKS])
    halves, relationship = _reference_matrices(shared, reference, threads)
    related = relationship > max(_FOURTH_DEGREE, 5 / np.sqrt(shared.count))
    np.fill_diagonal(related, False)
    chosen = _unrelated(related)
    if len(chosen) < _FEWEST_UNRELATED:
        chosen, components = np.arange(len(reference)), components or 0
    first, second = (_without_diagonal(half[np.ix_(chosen, chosen)]) for half in halves)
    values, vectors = _components(first, second, components)
    scores = _project(shared, reference[chosen], vectors, threads)

    # A family counts about as much as its founders, so that it cannot pull the frequencies toward itself.
    weights = 1 / (1 + np.sum(np.minimum(relationship, 1), axis=1, where=related))
    design, others = _design(scores).astype(np.float64), pool[REFERENCE_PEOPLE:]
    inverse = np.linalg.pinv(design[reference].T * weights @ design[reference])
    rare = others[np.sum(design[others] @ inverse * design[others], axis=1) > _HIGH_LEVERAGE]
    fitted = np.concatenate([reference, rare])
    weights = np.concatenate([weights, np.full(len(rare), np.median(weights))])
    coefficients = _regress(sample, fitted, design[fitted], weights, threads)
    return Ancestry(scores, values + 1, coefficients, reference[chosen], sample)


def _standardised(sample: VariantSample, people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardised dosages with 0 where missing, and which are called."""
    centred, spread = sample.centred(people)
    centred *= 1 / np.sqrt(sample.mean * (1 - sample.mean / 2))
    return centred, spread > 0


def _reference_matrices(sample: VariantSample, people: np.ndarray, threads: int) -> tuple[list[np.ndarray], np.ndarray]:
    """The GRM of each half of the genome, and twice KING's robust kinship."""
    variance = sample.mean * (1 - sample.mean / 2)
    scaled = np.empty((len(people), len(variance)), dtype=np.float32)
    called, heterozygosity = np.empty((2, len(people)), dtype=np.float32)
    one_copy = (1 - sample.mean) / np.sqrt(variance)

    def fill(rows: np.ndarray) -> None:
        values, present = _standardised(sample, people[rows])
        scaled[rows], called[rows] = values, np.maximum(present.sum(axis=1), 1)
        heterozygosity[rows] = (present & (np.abs(values - one_copy) < 0.1)) @ (1 / variance) / called[rows]

    list(ordered_map(fill, chunks(np.arange(len(people))), threads))
    middle = sample.middle
    halves = list(ordered_map(lambda half: half @ half.T, (scaled[:, :middle], scaled[:, middle:]), threads))
    own = (halves[0].diagonal() + halves[1].diagonal()) / called
    for half in halves:
        half *= 2 * sample.count / np.outer(called, called)
    distance = own[:, None] + own - (halves[0] + halves[1])
    # Inbred lines have no heterozygotes to measure distance by; the floor still lets copies of a line be found.
    lower = np.maximum(np.minimum.outer(heterozygosity, heterozygosity), 0.2)
    return halves, 1 - distance / (2 * lower)


def _unrelated(related: np.ndarray) -> np.ndarray:
    """A large set without a related pair: drop whoever has most relatives until none has any."""
    relatives = related.sum(axis=1)
    while relatives[person := relatives.argmax()] > 0:
        relatives -= related[person] & (relatives > 0)
        relatives[person] = -1
    return np.flatnonzero(relatives == 0)


def _without_diagonal(matrix: np.ndarray) -> np.ndarray:
    """Centred products of different people, so that inbreeding or poor calls give nobody a component."""
    np.fill_diagonal(matrix, 0)
    np.fill_diagonal(matrix, matrix.sum(axis=1) / max(len(matrix) - 1, 1))
    return double_centre(matrix)


def _components(first: np.ndarray, second: np.ndarray, count: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and vectors of the GRM, from those of its two halves.

    A component is real if one half of the genome finds it and the other confirms it. Noise is not confirmed, and
    nor is a region of long-range LD.
    """
    both = (first + second) / 2
    if count is not None:
        return top_eigenvectors(both, min(count, len(both) - 2))
    most = min(MOST_COMPONENTS, len(both) // 5)

    def strength(vectors: np.ndarray, half: np.ndarray) -> np.ndarray:
        return np.sum(half @ vectors.astype(half.dtype) * vectors, axis=0)

    def is_broad(vectors: np.ndarray) -> np.ndarray:
        return np.sum(vectors**4, axis=0) * _FEWEST_PEOPLE_OF_A_COMPONENT < 1

    noise = (first - second).std()  # which is also the SD of v'Kv in one half, for any fixed unit vector
    found = top_eigenvectors(first, most)[1]
    confirmed = np.sum((strength(found, second) > _REPLICATION_Z * noise) & is_broad(found))
    values, vectors = top_eigenvectors(both, most if confirmed else 0)
    support = np.where(is_broad(vectors), np.minimum(strength(vectors, first), strength(vectors, second)), 0)
    best = np.sort(np.argsort(-support)[: min(confirmed, np.sum(support > 0))])
    return values[best], vectors[:, best]


def _project(sample: VariantSample, unrelated: np.ndarray, vectors: np.ndarray, threads: int) -> np.ndarray:
    """Everybody's scores. Nobody's own genotypes count in the loadings, so all scores shrink alike."""
    people, count = len(sample.packed), vectors.shape[1]
    if count == 0:
        return np.empty((people, 0))

    def loading(rows: np.ndarray) -> np.ndarray:
        return vectors[rows].T.astype(np.float32) @ _standardised(sample, unrelated[rows])[0]

    loadings = np.sum(list(ordered_map(loading, chunks(np.arange(len(unrelated)), 128), threads)), axis=0)
    own_weight = np.zeros((people, count))
    own_weight[unrelated] = vectors

    def score(rows: np.ndarray) -> np.ndarray:
        values, present = _standardised(sample, rows)
        own = np.arange(len(rows))
        products = row_products(values, np.repeat(own, count), loadings, np.tile(np.arange(count), len(rows)))
        products = products.reshape(-1, count) - own_weight[rows] * row_products(values, own, values, own)[:, None]
        return products / np.maximum(np.count_nonzero(present, axis=1), 1)[:, None]

    scores = np.concatenate(list(ordered_map(score, chunks(np.arange(people)), threads)))
    return (scores - scores[unrelated].mean(axis=0)) / scores[unrelated].std(axis=0)


def _regress(
    sample: VariantSample, people: np.ndarray, design: np.ndarray, weights: np.ndarray, threads: int
) -> np.ndarray:
    """Weighted least squares for every variant. A second round gives missing calls their fitted value."""
    projection = (np.linalg.pinv(design.T * weights @ design) @ design.T * weights).astype(np.float32)
    coefficients = np.zeros((design.shape[1], len(sample.mean)), dtype=np.float32)
    coefficients[0] = sample.mean

    def step(rows: np.ndarray) -> np.ndarray:
        left, _ = residuals(sample.packed[people[rows]], design[rows].astype(np.float32), coefficients)
        return projection[:, rows] @ left

    for _ in range(2):
        coefficients = coefficients + sum(ordered_map(step, chunks(np.arange(len(people)), 64), threads))
    return coefficients
