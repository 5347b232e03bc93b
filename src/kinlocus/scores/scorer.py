"""The sums that the score test needs, for many scores at once.

With weights w, an outcome's z, and the panel's genotypes X of variance v, they are `sum(w z sqrt(v))` within each LD
block and the variance of `X w`. Only variants that the outcome has enter either.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kinlocus.kernels.weighted_sums import add_evidence, add_scores, cut_weights
from kinlocus.parallel import ordered_map
from kinlocus.scores.genotypes import PanelGenotypes

_TILE_BYTES = 1 << 23  # genotypes that stay in the cache while every score visits them
_MOST_STORED_BYTES = 1 << 29
_MOST_SAMPLED_PEOPLE = 512


@dataclass(frozen=True)
class Weights:
    """Score t has `values[offsets[t]:offsets[t + 1]]`, on `variants` that ascend."""

    offsets: np.ndarray
    variants: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @staticmethod
    def join(scores: list[tuple[np.ndarray, np.ndarray]]) -> Weights:
        """From each score's variants and values."""
        return Weights(
            np.cumsum([0, *(len(variants) for variants, _ in scores)], dtype=np.int64),
            np.concatenate([np.empty(0, np.int32), *(variants for variants, _ in scores)], dtype=np.int32),
            np.concatenate([np.empty(0), *(values for _, values in scores)]),
        )

    def span(self, score: int) -> slice:
        return slice(self.offsets[score], self.offsets[score + 1])

    def of(self, score: int) -> tuple[np.ndarray, np.ndarray]:
        return self.variants[self.span(score)], self.values[self.span(score)]


@dataclass(frozen=True)
class Blocks:
    of_variant: np.ndarray
    """Each variant's block, as int32."""
    chromosome: np.ndarray
    """Each block's chromosome, as an index."""


@dataclass(frozen=True)
class Evidence:
    """Per score, over the variants used."""

    parts: np.ndarray
    """[scores, blocks]: `sum(w z sqrt(v))`."""
    variants: np.ndarray
    covered: np.ndarray
    """`sum(w2 v)`."""
    noise: np.ndarray
    """The outcome's standard error for a predictor of variance 1: the w2 v-weighted harmonic mean of se sqrt(v)."""


@dataclass(frozen=True)
class Covariance:
    """Between some scores, in a panel of so many `people`."""

    matrix: np.ndarray
    """With ddof 0."""
    sample: np.ndarray
    """[scores, independent parts, some people]: centred values, which show how uncertain the matrix is."""
    people: int

    def take(self, scores: np.ndarray) -> Covariance:
        return Covariance(self.matrix[np.ix_(scores, scores)], self.sample[scores], self.people)


class Scorer:
    """`chromosome_edges` are the first variant of each chromosome and then the number of variants.

    With `by_chromosome`, covariance between chromosomes counts as 0, since in a small panel it is mostly noise.
    With `stored` from `values_to_store`, only the variants that an outcome lacks need their genotypes read.
    """

    def __init__(
        self,
        weights: Weights,
        panel: PanelGenotypes,
        chromosome_edges: np.ndarray,
        *,
        by_chromosome: bool = True,
        threads: int,
        stored: np.ndarray | None = None,
    ) -> None:
        self._weights, self._panel, self._by_chromosome, self._threads = weights, panel, by_chromosome, threads
        self._edges, self._stored = chromosome_edges, stored
        tile = max(_TILE_BYTES // (panel.rows.shape[1] * panel.rows.itemsize), 4096)
        edges = np.union1d(chromosome_edges, np.arange(0, len(panel), tile))
        cuts = cut_weights(weights.offsets, weights.variants, edges)
        self._cuts = [cuts[first : last + 1] for first, last in pairwise(np.searchsorted(edges, chromosome_edges))]
        self._filler = np.zeros(len(panel))
        np.copyto(self._filler, panel.mean, where=panel.incomplete)

    def values_to_store(self) -> np.ndarray | None:
        """[chromosomes, scores, people] with every variant used, or None where storing them would not pay."""
        shape = (len(self._cuts), len(self._weights), self._panel.people)
        if 8 * shape[0] * shape[1] > len(self._weights.values) or 8 * math.prod(shape) > _MOST_STORED_BYTES:
            return None
        used = np.ones(len(self._panel), dtype=bool)
        return np.stack(list(ordered_map(lambda cuts: self._sum(self._weights, cuts, used), self._cuts, self._threads)))

    def evidence(self, z: np.ndarray, standard_error: np.ndarray, blocks: Blocks) -> Evidence:
        """`z` is NaN where a variant is not to be used."""
        weights = self._weights
        parts = np.zeros((len(weights), len(blocks.chromosome)))  # each thread writes to its own chromosome's blocks
        arrays = (weights.variants, weights.values, self._panel.variance, z, standard_error, blocks.of_variant, parts)

        def on_chromosome(cuts: np.ndarray) -> np.ndarray:
            totals = np.zeros((len(weights), 4))
            for starts, stops in pairwise(cuts):
                add_evidence(starts, stops, *arrays, totals)
            return totals

        count, covered, with_error, precision = np.sum([*ordered_map(on_chromosome, self._cuts, self._threads)], 0).T
        noise = np.divide(with_error, precision, out=np.full(len(weights), np.nan), where=precision > 0)
        return Evidence(parts, count.astype(np.int64), covered, noise)

    def variances(
        self, used: np.ndarray, scores: np.ndarray, blocks: Blocks, left_out: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The variance of each of `scores`, and the same without its block `left_out`."""

        def on_chromosome(chromosome: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
            active, values = self._values(chromosome, scores, used)
            cuts = self._cuts[chromosome]
            here = np.flatnonzero(blocks.chromosome[left_out[active]] == chromosome)
            spans = [slice(cuts[0, score], cuts[-1, score]) for score in scores[active[here]]]
            inside = []
            for span, block in zip(spans, left_out[active[here]], strict=True):
                flags = blocks.of_variant[self._weights.variants[span]] == block
                inside.append((self._weights.variants[span][flags], self._weights.values[span][flags]))
            removed = Weights.join(inside)
            block_values = self._sum(removed, np.stack([removed.offsets[:-1], removed.offsets[1:]]), used)
            if not self._by_chromosome:
                return active, values, active[here], block_values
            variance = values.var(axis=1)
            return active, variance, active[here], variance[here] - (values[here] - block_values).var(axis=1)

        shape = (len(scores),) if self._by_chromosome else (len(scores), self._panel.people)
        whole, removed = np.zeros(shape), np.zeros(shape)
        for active, of_whole, here, of_block in ordered_map(on_chromosome, range(len(self._cuts)), self._threads):
            whole[active] += of_whole
            removed[here] += of_block
        if self._by_chromosome:
            return whole, whole - removed
        return whole.var(axis=1), (whole - removed).var(axis=1)

    def covariance(self, used: np.ndarray, scores: np.ndarray) -> Covariance:
        people, matrix = self._panel.people, np.zeros((len(scores), len(scores)))
        sampled = np.linspace(0, people, min(people, _MOST_SAMPLED_PEOPLE), endpoint=False).astype(int)
        sample = np.zeros((len(scores), len(self._cuts) if self._by_chromosome else 1, len(sampled)), np.float32)
        for part, (active, values) in enumerate(self._independent_parts(used, scores)):
            centred = values - values.mean(axis=1, keepdims=True)
            matrix[np.ix_(active, active)] += centred @ centred.T / people
            sample[active, part] = centred[:, sampled]
        return Covariance(matrix, sample, people)

    def _independent_parts(self, used: np.ndarray, scores: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        parts = ordered_map(lambda index: self._values(index, scores, used), range(len(self._cuts)), self._threads)
        if self._by_chromosome:
            yield from parts
            return
        whole = np.zeros((len(scores), self._panel.people))
        for active, values in parts:
            whole[active] += values
        yield np.arange(len(scores)), whole

    def _values(self, chromosome: int, scores: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of `scores` have weights on the chromosome, and the value of those in each person."""
        cuts = self._cuts[chromosome][:, scores]
        active = np.flatnonzero(cuts[-1] > cuts[0])
        cuts, span = np.ascontiguousarray(cuts[:, active]), slice(*self._edges[chromosome : chromosome + 2])
        if self._stored is None or 2 * np.count_nonzero(used[span]) < len(used[span]):
            return active, self._sum(self._weights, cuts, used)
        return active, self._stored[chromosome, scores[active]] - self._sum(self._weights, cuts, ~used)

    def _sum(self, weights: Weights, cuts: np.ndarray, used: np.ndarray) -> np.ndarray:
        rows = self._panel.rows
        values = np.zeros((cuts.shape[1], rows.shape[1] * (32 if self._panel.is_packed else 1)))
        if self._panel.is_packed:
            for starts, stops in pairwise(cuts):
                add_scores(starts, stops, weights.variants, weights.values, used, rows, self._filler, values)
        else:
            for score, (start, stop) in enumerate(zip(cuts[0], cuts[-1], strict=True)):
                variants = weights.variants[start:stop]
                values[score] = (weights.values[start:stop] * used[variants]) @ rows[variants]
        return values[:, : self._panel.people]
