"""An outcome's summary statistics at the variants of a library."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.library.markers import MARKER_COLUMNS, Markers
from kinlocus.io.library.panel import Panel
from kinlocus.io.sumstats.harmonise import align, describe_counts
from kinlocus.io.sumstats.reader import SumstatsFile
from kinlocus.io.sumstats.sample_sizes import SIZE_EXTRAS, StatedSize, sample_sizes, typical
from kinlocus.parallel import ordered_map

logger = logging.getLogger(__name__)

_PRECISION_FROM = ("standard_error", "frequency", "n")


@dataclass(frozen=True)
class Outcome:
    file: SumstatsFile
    values: dict[str, np.ndarray]
    """For each of the library's variants and its effect allele: `z`, `standard_error`, and any of `beta` and `place`
    that were asked for. NaN, or a place of 0, where the outcome lacks it."""
    n: float | None
    """The median sample size, where it was read: the effective one, where cases are counted."""
    found: int
    counts: dict[str, int]
    """Every row of the file, by what became of it."""
    in_same_build: bool | None
    contrasts: np.ndarray | None
    """At the markers, if any were given."""
    pair_weights: np.ndarray | None

    def too_few_error(self, panel: Panel, whose: str = "the library") -> InputError:
        cause = panel.explain_few_matches(self.file.examples(), self.counts, whose)
        return InputError(f"{self.file.name} has only {self.found:,} of {whose}'s {len(panel):,} variants. {cause}")


def read_outcome(
    file: SumstatsFile,
    panel: Panel,
    *,
    threads: int,
    extras: Collection[str] = (),
    n: float | None = None,
    as_written: bool = False,
    markers: Markers | None = None,
) -> Outcome:
    """`extras` may hold "beta", "place" and "n". A file with no effects gets them on the scale of a trait of SD 1."""
    columns = ["z", "standard_error", *(name for name in ("beta", "place") if name in extras)]
    index, at_markers = panel.index, []
    sieve = markers and markers.sieve
    of_size = SIZE_EXTRAS if "n" in extras or file.has_only_z else ()
    has_errors = bool(file.dialect.columns.keys() & {"se", "lower"})

    def narrow(rows: pl.DataFrame) -> pl.DataFrame:
        if sieve:
            sieved = rows.select(*MARKER_COLUMNS, *_PRECISION_FROM).filter(sieve(rows["id"], rows["place"].to_numpy()))
            at_markers.append(sieved)
        return index.locate(rows).select("variant", "flags", "frequency", *columns, *(c for c in of_size if c in rows))

    read = file.read(extras=of_size or ["n"] * (not has_errors), narrow=narrow, threads=threads)
    alignment = align(read.rows, index, file.name, value="z", as_written=as_written, builds=(file.build, panel.build))
    dropped = read.dropped_counts()
    counts = alignment.counts | {reason: count + alignment.counts.get(reason, 0) for reason, count in dropped.items()}
    share = f"{len(alignment.variants):,} of the {len(panel):,} variants wanted"
    logger.info("%s (%s) has %s. Its rows: %s.", file.name, file.dialect.name, share, describe_counts(counts))
    kept = pl.Series(alignment.rows)

    def spread(column: str) -> np.ndarray:
        values = np.zeros(len(panel), np.int64) if column == "place" else np.full(len(panel), np.nan)
        start = 0
        for chunk in read.rows[column].filter(kept).get_chunks():  # whole columns would need large temporary arrays
            span, given = slice(start, start := start + len(chunk)), chunk.to_numpy()
            values[alignment.variants[span]] = given * alignment.signs[span] if column in ("z", "beta") else given
        return values

    values = dict(zip(columns, ordered_map(spread, columns, threads), strict=True))
    if (of_size or n) and (sizes := sample_sizes(read.rows, file, StatedSize(n, replaces=True))):
        n = typical(sizes.effective)
        if not read.rows["standard_error"].count():
            variance = panel.genotypes.variance[alignment.variants]
            values["standard_error"][alignment.variants] = sizes.errors_in_sds(variance, alignment.rows)
    contrasts, weights = None, None
    if markers:
        precise = _with_precision(pl.concat(at_markers), has_errors)
        contrasts, weights = markers.weighted_contrasts(precise, (file.build, panel.build))
    return Outcome(file, values, n, len(alignment.variants), counts, alignment.in_same_build, contrasts, weights)


def _with_precision(rows: pl.DataFrame, has_errors: bool) -> pl.DataFrame:
    """A standard error that is derived from a rounded effect and a P would say more of z than of precision."""
    if not has_errors:
        return rows.with_columns(information="n", variance=1.0)
    variance = pl.col("frequency") * (1 - pl.col("frequency"))
    return rows.with_columns(information=pl.col("standard_error") ** -2, variance=pl.when(variance > 0).then(variance))
