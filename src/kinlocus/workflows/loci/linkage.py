"""Groups hits into loci as their genotypes stream past, so that memory follows the largest window."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from kinlocus.io.genotypes.source import MALE, Block
from kinlocus.io.places import POSITION_BITS, chromosome_number
from kinlocus.kernels.linkage import LOW_BITS, haplotype_r2
from kinlocus.kernels.packed import PeopleSubset
from kinlocus.options.loci import LocusOptions
from kinlocus.scores.clumping import clump
from kinlocus.scores.genotypes import PanelGenotypes, hard_calls
from kinlocus.workflows.loci.genotypes import AwaitedHits, withhold
from kinlocus.workflows.loci.hits import at_most

WINDOW_BYTES = 1 << 28
"""A window whose genotypes would take more has its LD measured in evenly spaced people."""
_X = chromosome_number("X")


class Linker:
    """Takes `hits` in order of place, and then each block of genotypes.

    A window is the hits around a run of possible leads, out of reach of any other.
    """

    def __init__(self, hits: pl.DataFrame, people: PeopleSubset | None, options: LocusOptions) -> None:
        self._places, self._z = hits["place"].to_numpy(), hits["z"].fill_nan(0).fill_null(0).to_numpy()
        self._strengths = -hits["log10_p_value"].to_numpy()
        self._may_lead = -self._strengths <= at_most(options.clump_p1)
        self._people, self._radius, self._r2 = people, max(round(1000 * options.clump_kb), 1), options.clump_r2
        self._leads, self._lead_r2 = np.full(hits.height, -1), np.full(hits.height, np.nan)

        peaks = self._places[self._may_lead]
        nearest, distances = _nearest(self._places, peaks)
        may_join = self._may_lead | (-self._strengths <= at_most(options.clump_p2))
        rows = np.flatnonzero(may_join & (distances < self._radius) & hits["site"].is_not_null().to_numpy())
        self._hits = None if people is None else AwaitedHits(hits, rows, people)
        self.places = hits["panel_place" if "panel_place" in hits.columns else "place"].gather(rows).to_numpy()
        """Of the hits whose genotypes are needed."""
        self._window = np.zeros(hits.height, np.int64)
        self._window[rows] = np.cumsum(np.diff(peaks, prepend=peaks[:1]) >= 2 * self._radius)[nearest[rows]]
        self._sizes = np.bincount(self._window[rows])
        self._awaited = self._sizes.copy()
        self._waiting: dict[int, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        self.fewest_people: int | None = None
        """Set if some window was too large for everybody."""

    def add(self, block: Block, sites: np.ndarray) -> None:
        if self._people is None or self._hits is None:
            return
        rows, in_block = self._hits.find(block, sites)
        if not len(rows):
            return
        words = _words(block.genotypes[in_block], self._people)
        for chosen in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(self._window[rows])) + 1):
            window = int(self._window[rows[chosen[0]]])
            calls = words[chosen]
            if self._places[rows[chosen[0]]] >> POSITION_BITS == _X:
                calls = np.hstack([calls, _second_copies(block, in_block[chosen], self._people)])
            step = -(-int(self._sizes[window]) * words[0].nbytes // WINDOW_BYTES)
            if step > 1:
                self.fewest_people = min(self.fewest_people or len(self._people), len(self._people) // step)
            self._waiting[window].append((rows[chosen], calls[:, ::step]))
            self._awaited[window] -= len(chosen)
            if not self._awaited[window]:
                self._clump(window)

    def finish(self) -> pl.DataFrame:
        """For each hit, its `lead` (a row of the hits, or null) and its `r2` with that.

        A significant hit without genotypes joins the nearest lead in reach. The rest are grouped by distance.
        """
        for window in list(self._waiting):
            self._clump(window)
        left, leads = np.flatnonzero(self._may_lead & (self._leads < 0)), np.unique(self._leads[self._leads >= 0])
        nearest, distances = _nearest(self._places[left], self._places[leads])
        in_reach = distances < self._radius
        self._leads[left[in_reach]] = leads[nearest[in_reach]]
        if len(left := left[~in_reach]):
            self._assign(left, np.zeros((len(left), 1), np.uint64), 0)
        r2 = pl.Series(self._lead_r2, nan_to_null=True)
        return pl.DataFrame({"lead": pl.Series(self._leads).replace(-1, None), "r2": r2})

    def _clump(self, window: int) -> None:
        rows, words = (np.concatenate(parts) for parts in zip(*self._waiting.pop(window), strict=True))
        if (np.diff(rows) < 0).any():
            rows, words = np.sort(rows), words[np.argsort(rows)]
        words = np.ascontiguousarray(words)
        for member, lead in self._assign(rows, words, self._r2):
            r2 = 1 if member == lead else haplotype_r2(words[lead], words[member], 32 * words.shape[1], 0.0)
            self._lead_r2[rows[member]] = min(r2, 1)

    def _assign(self, rows: np.ndarray, words: np.ndarray, r2: float) -> Iterator[tuple[int, int]]:
        unused = np.empty(0)
        leads = clump(
            PanelGenotypes(words, 32 * words.shape[1], unused, unused, unused),
            self._places[rows],
            self._strengths[rows],
            self._z[rows],
            radius=self._radius,
            r2=r2,
            may_lead=self._may_lead[rows],
        )
        members = np.flatnonzero(leads >= 0)
        self._leads[rows[members]] = rows[leads[members]]
        return zip(members.tolist(), leads[members].tolist(), strict=True)


def _nearest(places: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The index of the nearest of the ascending `marks`, and how far it is."""
    if not len(marks):
        return np.zeros(len(places), np.int64), np.full(len(places), np.inf)
    nearest = np.searchsorted((marks[1:] + marks[:-1]) // 2, places)
    return nearest, np.abs(marks[nearest] - places)


def _second_copies(block: Block, rows: np.ndarray, people: PeopleSubset) -> np.ndarray:
    """The words again, without males where they are haploid.

    A male's one X is coded as two haplotypes. Counting everybody else twice gives each chromosome the same weight.
    """
    genotypes = block.genotypes[rows]
    if block.sex is not None:
        males = np.flatnonzero(block.sex == MALE)
        for row in np.flatnonzero(~block.variants["diploid"].gather(rows).fill_null(False).to_numpy()):
            withhold(genotypes[row], males)
    return _words(genotypes, people)


def _words(genotypes: np.ndarray, people: PeopleSubset) -> np.ndarray:
    """Hard calls in which everybody else, and the padding, is missing. Masking is far faster than repacking."""
    if genotypes.dtype == np.uint8 and 2 * people.distinct > people.people_in_file:
        words, mask = np.zeros((len(genotypes), len(people.mask)), np.uint64), people.mask
        words.view(np.uint8)[:, : genotypes.shape[1]] = genotypes
    else:
        words, mask = hard_calls(genotypes, people).rows, PeopleSubset(np.arange(len(people)), len(people)).mask
    words &= mask | mask << np.uint64(1)
    words |= ~mask & LOW_BITS
    return words
