"""Running sums of weight times dosage, for many scores and people."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from kinlocus.kernels import cohort_scores, score_lookup
from kinlocus.kernels.lanes import LANES
from kinlocus.kernels.packed import PeopleSubset, decode, pack
from kinlocus.kernels.weighted_sums import add_scores
from kinlocus.scores.scorer import Weights

_MOST_PEOPLE_A_TILE, _PEOPLE_A_WORD = 2560, 32
# A matrix product costs about as much, for each variant, as so many weights: once, and then for each score.
_WEIGHTS_A_VARIANT, _WEIGHTS_A_SCORE = 4, 0.08
# A product ends with a sweep over all the sums, which takes as long as a few hundred rows.
_ROWS_A_PRODUCT, _MOST_BYTES_WAITING = 1500, 2**26

Spread = Callable[[Callable[[int], None], Iterable[int]], Iterable[Any]]
"""A `map`, which may use threads."""


class Terms(NamedTuple):
    """A block of genotypes with the weights on its rows."""

    genotypes: np.ndarray
    filler: np.ndarray
    """What a missing call counts; 0 for a row without one."""
    weights: Weights | np.ndarray
    """As float32 [scores, rows] where there are so many that a matrix product is faster."""


class ScoreSums:
    """People are cut into tiles that threads share out, so the result does not depend on the number of threads."""

    def __init__(self, weights: Weights, people: PeopleSubset) -> None:
        self._weights, self._people = weights, people
        # Leaving out a few people at the end is cheaper than packing the others anew.
        self._is_repacked = 2 * len(people) < people.people_in_file
        self._count = len(people) if self._is_repacked else people.people_in_file
        tiles = 2 * -(-self._count // (2 * _MOST_PEOPLE_A_TILE))
        self._width = _PEOPLE_A_WORD * -(-self._count // (tiles * _PEOPLE_A_WORD))
        self._sums = np.zeros((-(-self._count // self._width), len(weights), self._width))
        self._waiting: list[Terms] = []

    def terms(self, genotypes: np.ndarray, variants: np.ndarray, factors: np.ndarray, filler: np.ndarray) -> Terms:
        """Row i holds the library's variant `variants[i]`, and counts `factors[i]` times. Any thread may call this.

        No two rows with a factor may share a variant.
        """
        live, library = np.flatnonzero(factors), self._weights
        first, last = int(variants[live].min()), int(variants[live].max())
        rows = np.full(last - first + 1, -1, np.int32)
        rows[variants[live] - first] = live
        weights = Weights(
            *cohort_scores.select_weights(library.offsets, library.variants, library.values, first, rows, factors)
        )
        if self._is_repacked:
            dosages = decode(genotypes, self._people)
            genotypes = pack(dosages) if genotypes.dtype == np.uint8 else dosages
        if len(weights.values) <= len(genotypes) * (_WEIGHTS_A_VARIANT + _WEIGHTS_A_SCORE * len(weights)):
            return Terms(genotypes, filler, weights)
        matrix = np.zeros((len(weights) + -len(weights) % LANES, len(genotypes)), np.float32)
        cohort_scores.spread_weights(weights.offsets, weights.variants, weights.values, matrix)
        return Terms(genotypes, filler, matrix)

    def add(self, terms: Terms, spread: Spread) -> None:
        """Small blocks may wait for `flush`."""
        if isinstance(terms.weights, Weights):
            self._add_now(terms, spread)
            return
        if self._waiting and self._waiting[0].genotypes.dtype != terms.genotypes.dtype:
            self.flush(spread)
        self._waiting.append(terms)
        rows = sum(len(some.genotypes) for some in self._waiting)
        if rows >= _ROWS_A_PRODUCT or rows * terms.genotypes[0].nbytes > _MOST_BYTES_WAITING:
            self.flush(spread)

    def flush(self, spread: Spread) -> None:
        if self._waiting:
            (genotypes, fillers, matrices), self._waiting = zip(*self._waiting, strict=True), []
            padding = np.zeros((len(matrices[0]), -sum(map(len, genotypes)) % score_lookup.ROWS), np.float32)
            joined = Terms(np.vstack(genotypes), np.concatenate(fillers), np.hstack([*matrices, padding]))
            self._add_now(joined, spread)

    def _add_now(self, terms: Terms, spread: Spread) -> None:
        list(spread(lambda tile: self._add_to(tile, terms), range(len(self._sums))))

    def result(self) -> np.ndarray:
        """[scores, people]."""
        places = np.arange(self._count) if self._is_repacked else self._people.indices
        sums = np.empty((len(self._weights), len(places)))
        for score in range(len(sums)):
            sums[score] = self._sums[:, score].ravel()[places]
        return sums

    def _add_to(self, tile: int, terms: Terms) -> None:
        sums, weights, is_packed = self._sums[tile], terms.weights, terms.genotypes.dtype == np.uint8
        width = self._width // 4 if is_packed else self._width
        source = terms.genotypes[:, tile * width : (tile + 1) * width]
        own = np.empty((len(source), width), source.dtype)
        own[:, : source.shape[1]], own[:, source.shape[1] :] = source, 0
        if not is_packed:
            cohort_scores.fill_missing(own, terms.filler)
        if not isinstance(weights, Weights):
            if is_packed:
                score_lookup.add_by_lookup(own, terms.filler, weights, sums)
            else:
                sums += weights[: len(sums), : len(own)] @ own
        elif is_packed:
            spans, used = (weights.offsets[:-1], weights.offsets[1:]), np.ones(len(own), bool)
            add_scores(*spans, weights.variants, weights.values, used, own.view(np.uint64), terms.filler, sums)
        else:
            cohort_scores.add_dosages(weights.offsets, weights.variants, weights.values, own, sums)
