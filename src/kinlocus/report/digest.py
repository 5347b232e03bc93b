"""What the report needs from a scan, in memory that does not grow with the number of variants."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl

from kinlocus.report.privacy import is_private

TOP_VARIANTS = 20
GENOME_WIDE = -math.log10(5e-8)
"""As -log10 P."""
COMMON = "MAF 0.01 and up"

_RARE_UNDER = 0.01
_FEWEST_FOR_LAMBDA = 500

# A variant's strength is -log10 P. Its bin is the leading bits of the float32 (strength + 4), so that bins are
# about 0.0005 wide where most variants are and still reach any P.
_OFFSET = np.float32(4)
_STRONGEST = 1e6
_DROPPED_BITS = 10
_FIRST_BIN = int(_OFFSET.view(np.int32)) >> _DROPPED_BITS
_BINS = 18 << 23 - _DROPPED_BITS

# A point of the Manhattan plot is one integer: the chromosome's index, the position, and a coarser bin.
_HEIGHT_BITS, _POSITION_BITS, _MOST_CHROMOSOMES = 13, 35, 1 << 15
_BINS_PER_HEIGHT = 32
_FEWEST_COLUMNS = 1024
_POINTS_BETWEEN_THINNINGS = 400_000

# The strongest variants keep their names, one for each spot of the Manhattan plot.
_MOST_NAMED, _FEWEST_NAMED_OF_FRAME, _ALWAYS_NAMED = 2000, 200, -3
_NAMED_COLUMNS = ("id", "chromosome", "base_pair_location", "log10_p_value")


@dataclass(frozen=True)
class FrameDigest:
    """Plain data, which a run stores so that it can resume."""

    top: pl.DataFrame
    named: pl.DataFrame
    bins: np.ndarray
    points: dict[str, np.ndarray]
    rare_bins: np.ndarray | None = None


class ScanDigest:
    """Workers call `ScanDigest.of(frame)` on the frames that go to the writer, and one thread calls `merge`."""

    # Made when the first rare variant comes. A digest that version 0.2.0 stored has none.
    _rare_histogram: np.ndarray | None = None

    def __init__(self) -> None:
        self.count = 0
        self.significant = 0
        """Those with P < 5e-8."""
        self.top = pl.DataFrame()
        """The variants of smallest P, the best first."""
        self.chromosomes: dict[str, int] = {}
        self._histogram = np.zeros(_BINS, np.int64)
        self._points = [np.empty(0, np.int64)]
        self._unthinned = 0
        self._extents: dict[int, tuple[int, int]] = {}
        self._worst_of_top = self._worst_named = np.inf
        self._named: list[pl.DataFrame] = []

    @staticmethod
    def of(frame: pl.DataFrame) -> FrameDigest:
        log10_p_values = frame["log10_p_value"].to_numpy().astype(float, copy=False)
        is_tested = ~np.isnan(log10_p_values)
        if "reason" in frame.columns:
            is_tested &= frame["reason"].is_null().to_numpy()
        rows = np.flatnonzero(is_tested)
        log10_p_values = log10_p_values[rows]
        strengths = np.clip(-log10_p_values, 0, _STRONGEST).astype(np.float32)
        bins = ((strengths + _OFFSET).view(np.int32) >> _DROPPED_BITS) - _FIRST_BIN
        positions = np.nan_to_num(frame["base_pair_location"].to_numpy()[rows]).astype(np.int64)
        points = positions << _HEIGHT_BITS | bins // _BINS_PER_HEIGHT
        is_placed = (positions > 0) & (positions < 1 << _POSITION_BITS)
        names = frame["chromosome"]
        is_uniform = frame.height and names[0] is not None and (names == names[0]).all(ignore_nulls=False)
        distinct = [names[0]] if is_uniform else names.unique(maintain_order=True).to_list()
        by_chromosome = {
            name: points[is_placed if is_uniform else is_placed & names.eq_missing(name).to_numpy()[rows]]
            for name in distinct
            if name not in (None, "0")
        }
        weakest = np.inf
        if len(rows) > _FEWEST_NAMED_OF_FRAME:
            weakest = max(np.partition(log10_p_values, _FEWEST_NAMED_OF_FRAME)[_FEWEST_NAMED_OF_FRAME], _ALWAYS_NAMED)
        strong = np.flatnonzero(log10_p_values <= weakest)
        best = rows[strong[log10_p_values[strong].argsort(kind="stable")]]
        named = pl.DataFrame([frame[name].gather(best) for name in _NAMED_COLUMNS if name in frame.columns])
        rare_bins = None
        if "effect_allele_frequency" in frame.columns:
            frequency = frame["effect_allele_frequency"].to_numpy()[rows]
            rare_bins = bins[np.minimum(frequency, 1 - frequency) < _RARE_UNDER]
            if (hidden := is_private(frame).gather(best)).any():
                named = named.with_columns(is_private=hidden)
        return FrameDigest(frame[best[:TOP_VARIANTS]], named, bins, by_chromosome, rare_bins)

    @classmethod
    def of_table(cls, table: pl.DataFrame) -> ScanDigest:
        digest = cls()
        for frame in table.iter_slices(1 << 16):
            digest.merge(cls.of(frame))
        return digest

    def merge(self, part: FrameDigest) -> None:
        self.count += len(part.bins)
        np.add.at(self._histogram, part.bins, 1)
        if part.rare_bins is not None and len(part.rare_bins):
            if self._rare_histogram is None:
                self._rare_histogram = np.zeros_like(self._histogram)
            np.add.at(self._rare_histogram, part.rare_bins, 1)
        log10_p_values = part.named["log10_p_value"].to_numpy()
        self.significant += int((log10_p_values < -GENOME_WIDE).sum())
        if part.top.height and part.top["log10_p_value"][0] < self._worst_of_top:
            joined = pl.concat([self.top, part.top], how="diagonal_relaxed")
            self.top = joined.sort("log10_p_value", maintain_order=True).head(TOP_VARIANTS).rechunk()
            if self.top.height == TOP_VARIANTS:
                self._worst_of_top = self.top["log10_p_value"][-1]
        if contenders := int((log10_p_values <= self._worst_named).sum()):
            self._named.append(part.named.head(contenders))
        for name, points in part.points.items():
            if len(points) and (name in self.chromosomes or len(self.chromosomes) < _MOST_CHROMOSOMES):
                index = self.chromosomes.setdefault(name, len(self.chromosomes))
                first, last = int(points.min()) >> _HEIGHT_BITS, int(points.max()) >> _HEIGHT_BITS
                known_first, known_last = self._extents.get(index, (first, last))
                self._extents[index] = min(first, known_first), max(last, known_last)
                self._points.append(points | index << _POSITION_BITS + _HEIGHT_BITS)
                self._unthinned += len(points)
        if self._unthinned > _POINTS_BETWEEN_THINNINGS:
            self._thin()

    def _thin(self) -> None:
        """Rounds positions to a power of two that is about a pixel, and drops the points that then coincide."""
        if not self._unthinned and len(self._named) <= 1:
            return
        span = sum(last - first for first, last in self._extents.values())
        rounded_bits = max((span // _FEWEST_COLUMNS).bit_length() - 1, 0)
        points = np.concatenate(self._points) & ~((1 << rounded_bits) - 1 << _HEIGHT_BITS)
        points.sort()
        self._points, self._unthinned = [points[np.diff(points, prepend=-1) != 0]], 0
        if self._named:
            strength = -pl.col("log10_p_value").clip(-_STRONGEST, 0)
            spot = pl.struct(
                "chromosome", pl.col("base_pair_location") // 2**rounded_bits, (strength + 4).log() // 0.01
            )
            named = pl.concat(self._named, how="diagonal_relaxed").sort("log10_p_value", maintain_order=True)
            self._named = [named.filter(spot.is_first_distinct()).head(_MOST_NAMED).rechunk()]
            if self._named[0].height == _MOST_NAMED:
                self._worst_named = self._named[0]["log10_p_value"][-1]

    def named_points(self) -> pl.DataFrame:
        """The strongest variants of the Manhattan plot, the best first, without those that a page must not name."""
        self._thin()
        named = self._named[0]
        if "is_private" in named.columns:
            named = named.filter(pl.col("is_private").ne_missing(True)).drop("is_private")
        return named.filter(pl.col("chromosome").is_in(list(self.chromosomes)), pl.col("base_pair_location") > 0)

    def manhattan_points(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point's value in `chromosomes`, its position and its -log10 P."""
        self._thin()
        (points,) = self._points
        heights = points & (1 << _HEIGHT_BITS) - 1
        return (
            points >> _POSITION_BITS + _HEIGHT_BITS,
            points >> _HEIGHT_BITS & (1 << _POSITION_BITS) - 1,
            _strength_at((heights + 0.5) * _BINS_PER_HEIGHT),
        )

    @property
    def common_count(self) -> int:
        """Of the variants that are not known to be rare."""
        return self.count - (0 if self._rare_histogram is None else int(self._rare_histogram.sum()))

    def strengths_at_ranks(self, ranks: np.ndarray, *, common: bool = False) -> np.ndarray:
        """-log10 P, where rank 1 is the smallest P."""
        rare = self._rare_histogram if common else None
        weaker = (self._histogram if rare is None else self._histogram - rare).cumsum()
        return _strength_at(weaker.searchsorted(weaker[-1] + 1 - ranks) + 0.5)

    @property
    def inflation(self) -> float | None:
        """The genomic-control lambda: the median chi-square over that expected with no association."""
        return self._inflation(self.count, common=False) if self.count else None

    @property
    def common_inflation(self) -> float | None:
        return self._inflation(count, common=True) if (count := self.common_count) else None

    def lambdas(self) -> dict[str, float]:
        """Those worth showing: under "" that of all variants, and under `COMMON` if some are rare."""
        found = {"": self._inflation(self.count, common=False)} if self.count >= _FEWEST_FOR_LAMBDA else {}
        if _FEWEST_FOR_LAMBDA <= (count := self.common_count) < self.count:
            found[COMMON] = self._inflation(count, common=True)
        return found

    def _inflation(self, count: int, *, common: bool) -> float:
        middle = self.strengths_at_ranks(np.array([(count + 1) // 2, count // 2 + 1]), common=common)
        quantile = NormalDist().inv_cdf
        return float(np.mean([quantile(10 ** -min(each, 300) / 2) ** 2 for each in middle])) / quantile(0.25) ** 2


def _strength_at(bins: np.ndarray) -> np.ndarray:
    return ((bins + _FIRST_BIN) * (1 << _DROPPED_BITS)).astype(np.int32).view(np.float32).astype(float) - _OFFSET
