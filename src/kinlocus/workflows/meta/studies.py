"""The studies of a meta-analysis, each read onto the union of their variants."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.library.panel import spill
from kinlocus.io.sumstats.harmonise import describe_counts
from kinlocus.io.sumstats.rows import z_from_p
from kinlocus.io.sumstats.sample_sizes import SIZE_EXTRAS, SampleSizes, no_sample_size, sample_sizes, typical
from kinlocus.io.sumstats.union import Joined, VariantUnion
from kinlocus.options.meta import MetaOptions
from kinlocus.parallel import ordered_map, thread_count
from kinlocus.scores.meta import genomic_inflation
from kinlocus.workflows.inputs.gwas_files import GwasFile

logger = logging.getLogger(__name__)

Z, ERROR, FREQUENCY, TOTAL_N, EFFECTIVE_N = "z", "error", "frequency", "n", "n_effective"
_MOST_BYTES_HELD = 1 << 30
_LEAST_COMMON, _ENOUGH_COMMON = 0.01, 100


@dataclass(frozen=True)
class Study:
    name: str
    dialect: str
    values: dict[str, np.ndarray | float]
    """By quantity: one number for every variant, or an array over the union as it was then, with NaN where absent.

    `ERROR` is what weights the study: its standard error, or one over the root of its effective sample size.
    """
    lambda_gc: float
    n: float | None
    """The median."""
    case_share: float | None
    counts: dict[str, int]
    used: int

    def at(self, quantity: str, variants: np.ndarray | slice, out: np.ndarray) -> None:
        """Fills `out` for some of the final union's variants."""
        values = self.values.get(quantity, np.nan)
        if not isinstance(values, np.ndarray):
            out[:] = values
        elif isinstance(variants, slice):
            known = values[variants]
            out[: len(known)], out[len(known) :] = known, np.nan
        else:
            values.take(variants, out=out, mode="clip")  # the array ends with a spare NaN


def gather(studies: list[Study], quantity: str, variants: np.ndarray | slice, count: int) -> np.ndarray:
    """[studies, count]."""
    values = np.empty((len(studies), count))
    for study, row in zip(studies, values, strict=True):
        study.at(quantity, variants, row)
    return values


def _lambda_gc(z: np.ndarray, used: np.ndarray, frequency: np.ndarray) -> float:
    """Without rare variants, whose tests are too discrete for their median to show inflation."""
    common = used & ~(np.minimum(frequency, 1 - frequency) < _LEAST_COMMON)
    return genomic_inflation(z[common if np.count_nonzero(common) >= _ENOUGH_COMMON else used])


class StudyReader:
    def __init__(self, options: MetaOptions, union: VariantUnion, folder: Path | None) -> None:
        self._options, self._union, self._folder = options, union, folder
        self._by_size, self._threads = options.method == "sample-size", thread_count(options.threads)
        self._bytes_held = 0

    def read(self, source: GwasFile) -> Study:
        file, options, filtered = source.opened(), self._options, list[tuple[str, int]]()
        extras = [*SIZE_EXTRAS, *["p"] * self._by_size, *["info"] * (options.info_min is not None)]
        if options.info_min is not None and "info" not in file.dialect.columns:
            logger.warning("%s has no imputation quality, so --info-min does not apply to it.", file.name)
        if options.maf_min is not None and "frequency" not in file.dialect.columns:
            logger.warning("%s has no allele frequency, so --maf-min does not apply to it.", file.name)
        unneeded = ["neg_log10_p", "info", "beta", *["standard_error"] * self._by_size]

        def narrow(rows: pl.DataFrame) -> pl.DataFrame:
            for reason, fails in self._filters(rows).items():
                if (failed := rows.select(fails.fill_null(False)).to_series()).any():
                    rows = rows.filter(~failed)
                    filtered.append((reason, int(failed.sum())))
            return (rows.with_columns(z=z_from_p(rows)) if self._by_size else rows).drop(unneeded, strict=False)

        joined = self._union.add(file, extras, narrow, self._threads)
        counts = sum((Counter({reason: count}) for reason, count in filtered), Counter(joined.counts))
        if joined.rows.is_empty():
            raise InputError(f"{file.name} has no row left to pool: {describe_counts(counts)}.")
        logger.info("%s (%s): %s.", file.name, file.dialect.name, describe_counts(counts))
        sizes = sample_sizes(joined.rows, file, source.size)
        if sizes is None and self._by_size:
            raise no_sample_size(file)
        return self._study(source, joined, sizes, dict(counts))

    def _filters(self, rows: pl.DataFrame) -> dict[str, pl.Expr]:
        options, filters = self._options, {}
        if options.maf_min is not None:
            frequency = pl.col("frequency")
            filters[f"frequency of {options.maf_min:g} or less"] = (
                frequency.clip(None, 1 - frequency) <= options.maf_min
            )
        if options.info_min is not None and "info" in rows:
            filters[f"INFO under {options.info_min:g}"] = pl.col("info") < options.info_min
        if not self._by_size and rows["standard_error"].has_nulls():
            filters["no standard error"] = pl.col("standard_error").is_null()
        return filters

    def _study(self, source: GwasFile, joined: Joined, sizes: SampleSizes | None, counts: dict[str, int]) -> Study:
        rows, used = joined.rows, joined.variants >= 0
        z = rows["z"].to_numpy(writable=True)
        z *= joined.signs
        columns: dict[str, np.ndarray] = {}
        if sizes is not None:
            unsized = used & np.isnan(sizes.values)
            if self._by_size and unsized.any():
                counts["then left out for want of a sample size"], used = int(unsized.sum()), used & ~unsized
            columns[TOTAL_N] = rows["n"].to_numpy() if sizes.is_derived and rows["n"].count() else sizes.values
            if sizes.case_share is not None:
                columns[EFFECTIVE_N] = sizes.effective
        error = sizes.effective**-0.5 if sizes and self._by_size else rows["standard_error"].to_numpy()
        step = 1 if self._options.genomic_control else len(z) // 200_000 + 1
        lambda_gc = _lambda_gc(z[::step], used[::step], rows["frequency"].gather_every(step).to_numpy())
        if self._options.genomic_control and lambda_gc > 1:
            z, error = z / lambda_gc**0.5, error if self._by_size else error * lambda_gc**0.5
        columns |= {Z: z, ERROR: error}
        if rows["frequency"].count():
            centred = (rows["frequency"].to_numpy() - 0.5) * joined.signs
            columns[FREQUENCY] = np.where(np.abs(centred) <= 0.5, centred + 0.5, np.nan)
        variants = np.where(used, joined.variants, np.intp(len(self._union)))

        def spread(quantity: str) -> np.ndarray | float:
            given = columns[quantity]
            if quantity != Z and given[0] == given[-1] and (given == given[0]).all():
                return float(given[0])
            values = np.full(len(self._union) + 1, np.nan)
            values[variants] = given
            values[-1] = np.nan
            return values

        values = dict(zip(columns, map(self._hold, ordered_map(spread, columns, self._threads)), strict=True))
        n = typical(columns[TOTAL_N]) if sizes else None
        share = sizes.case_share if sizes and not sizes.is_effective else None
        return Study(source.name, source.opened().dialect.name, values, lambda_gc, n, share, counts, int(used.sum()))

    def _hold(self, values: np.ndarray | float) -> np.ndarray | float:
        """Past a limit, arrays go to temporary files, so that memory does not grow with the number of studies."""
        if not isinstance(values, np.ndarray):
            return values
        self._bytes_held += values.nbytes
        return values if self._bytes_held < _MOST_BYTES_HELD else spill([values[None]], self._folder)[0]
