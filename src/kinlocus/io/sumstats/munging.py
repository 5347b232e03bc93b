"""Summary statistics at the variants of a set of LD scores, filtered as LDSC's munge_sumstats.py would.

LD score files have no alleles. But unless a SNP is A/T or C/G, exactly one of its alleles is A or T, on either strand.
z is given for that allele, so any two traits agree in direction without a reference.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.ld_scores import LdScores
from kinlocus.io.sumstats.duplicates import judge_repeats, repeated_rows
from kinlocus.io.sumstats.harmonise import NOT_FOUND, base_numbers, describe_counts, explain_few_matches
from kinlocus.io.sumstats.reader import SumstatsFile
from kinlocus.io.sumstats.rows import z_from_p
from kinlocus.io.sumstats.sample_sizes import SIZE_EXTRAS, SampleSizes, StatedSize, no_sample_size, sample_sizes
from kinlocus.kernels.matching import BY_ID, IN_PLACE, MOVED
from kinlocus.scores.ldsc import FEWEST_VARIANTS

USED, EXCLUDED = "used", "in an excluded region"
UNORIENTED, TRANSITION, TRANSVERSION, LONE = 0, 1, 2, 3
"""Kinds of alleles: A/T, C/G or no SNP; A/G or C/T; A/C or G/T; the other allele unknown. Bits that two may share."""

_A, _C, _G, _T, _NO_BASE, _NO_ALLELE = range(6)
_KINDS = np.full((_NO_BASE + 1, _NO_ALLELE + 1), UNORIENTED, dtype=np.uint8)  # by the `base_numbers` of both alleles
_KINDS[[_A, _G, _C, _T], [_G, _A, _T, _C]] = TRANSITION
_KINDS[[_A, _C, _G, _T], [_C, _A, _T, _G]] = TRANSVERSION
_KINDS[:_NO_BASE, _NO_ALLELE] = LONE
_SIGNS = np.array([1.0, -1.0, -1.0, 1.0, 1.0])
_FEW_BY_ID, _FEW_BY_PLACE = 0.05, 0.25  # on a wrong build, a dense file still hits some positions by chance


@dataclass(frozen=True)
class Filters:
    """LDSC's defaults."""

    maf: float = 0.01
    info: float = 0.9
    n: float | None = None
    """The smallest sample size. By default two thirds of the 90th percentile."""
    excluded: np.ndarray | None = None
    """A flag for each variant of the LD scores that lies in a region to leave out."""


@dataclass(frozen=True)
class Munged:
    """Arrays over the variants of the LD scores."""

    z: np.ndarray
    """For the allele that is A or T. NaN where the variant is absent."""
    n: np.ndarray
    kinds: np.ndarray
    """Of alleles; `UNORIENTED` where the variant is absent."""
    case_share: float | None = None
    n_source: str = ""
    counts: dict[str, int] | None = None
    """Every row of the file, by what became of it."""

    @property
    def present(self) -> np.ndarray:
        return ~np.isnan(self.z)


def comparable(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """From two traits' `kinds`: where both have the variant, and their z are surely for the same allele."""
    shared = first & second
    return (shared != UNORIENTED) & (shared != LONE)


def is_munged(file: SumstatsFile) -> bool:
    """LDSC takes such a file as it is, and filtering twice would lose more variants than filtering once."""
    return file.dialect.name == "LDSC" and file.has_only_z and not _has_p(file)


def munge(
    file: SumstatsFile,
    ld: LdScores,
    *,
    size: StatedSize | None = None,
    filters: Filters = Filters(),
    threads: int = 1,
) -> Munged:
    """Reads the file. Too few variants, or no sample size, is an `InputError`."""
    index = ld.index

    def narrow(rows: pl.DataFrame) -> pl.DataFrame:
        rows = index.locate(rows)
        rows = rows if (rows["variant"] >= 0).all() else rows.filter(pl.col("variant") >= 0)
        effect, other = base_numbers(rows["effect_allele"]), base_numbers(rows["other_allele"])
        z = (z_from_p(rows) if "neg_log10_p" in rows else rows["z"].to_numpy()) * _SIGNS[effect]
        wanted = ("variant", "flags", "frequency", "info", *SIZE_EXTRAS)
        return rows.select(name for name in wanted if name in rows).with_columns(z=z, kind=_KINDS[effect, other])

    read = file.read(extras=["info", *SIZE_EXTRAS, *["p"] * _has_p(file)], narrow=narrow, threads=threads)
    rows, counts = read.rows, Counter(read.dropped_counts())
    counts[NOT_FOUND] = read.count - read.dropped.height - rows.height
    kept = np.ones(rows.height, dtype=bool)

    def drop(which: np.ndarray, reason: str) -> None:
        counts[reason] += int(np.count_nonzero(which & kept))
        kept[which] = False

    flags, variants = rows["flags"].to_numpy(), rows["variant"].to_numpy()
    by_id = flags & BY_ID > 0
    in_place, moved = (np.count_nonzero(by_id & (flags & flag > 0)) for flag in (IN_PLACE, MOVED))
    uses_places = 2 * np.count_nonzero(by_id) < len(by_id) and in_place >= moved
    drop(~(by_id | uses_places), NOT_FOUND)
    least = (_FEW_BY_PLACE if uses_places else _FEW_BY_ID) * min(read.count - read.dropped.height, len(ld))
    if np.count_nonzero(kept) < max(least, 1):
        raise _few_found(file, ld, int(np.count_nonzero(kept)))
    sizes = sample_sizes(rows, file, size or StatedSize())
    if sizes is None:
        raise no_sample_size(file)
    drop(np.isnan(sizes.values), "no sample size")
    for which, reason in _unfit(rows, filters, is_munged(file)):
        drop(which, reason)
    if filters.n is not None or (kept.any() and not is_munged(file)):
        smallest = np.quantile(sizes.values[kept], 0.9) / 1.5 if filters.n is None else filters.n
        drop(sizes.values < smallest, "small sample size")
    at = np.flatnonzero(kept)
    if len(repeats := at[repeated_rows(variants[at])]):
        reasons = judge_repeats(rows[repeats].select(key="variant", value="z", rank=pl.col("flags") & BY_ID))
        counts.update(reasons.drop_nulls())
        kept[repeats[reasons.is_not_null().to_numpy()]] = False
    account = dict(+Counter({USED: int(np.count_nonzero(kept))} | counts))
    if account.get(USED, 0) < FEWEST_VARIANTS:
        raise InputError(f"{file.name} has too few usable variants: {describe_counts(account)}.")
    return _spread(rows, kept, sizes, len(ld), account)


def _has_p(file: SumstatsFile) -> bool:
    return bool(file.dialect.columns.keys() & {"p", "log10p"})


def _unfit(rows: pl.DataFrame, filters: Filters, munged: bool) -> list[tuple[np.ndarray, str]]:
    found = [] if munged else [(rows["kind"].to_numpy() == UNORIENTED, "A/T, C/G or not a SNP")]
    if rows["frequency"].count():
        frequency = rows["frequency"].to_numpy()
        found.append((np.minimum(frequency, 1 - frequency) <= filters.maf, f"frequency of {filters.maf:g} or less"))
    if "info" in rows:
        found.append((rows["info"].to_numpy() < filters.info, f"INFO under {filters.info:g}"))
    if filters.excluded is not None:
        found.append((filters.excluded[rows["variant"].to_numpy()], EXCLUDED))
    return found


def _spread(rows: pl.DataFrame, kept: np.ndarray, sizes: SampleSizes, length: int, counts: dict[str, int]) -> Munged:
    variants = rows["variant"].to_numpy()[kept].astype(np.intp)
    z, n, kinds = np.full(length, np.nan), np.full(length, np.nan), np.zeros(length, dtype=np.uint8)
    z[variants], kinds[variants] = rows["z"].to_numpy()[kept], rows["kind"].to_numpy()[kept]
    n[variants] = sizes.values[kept]
    return Munged(z, n, kinds, sizes.case_share, sizes.source, counts)


def _few_found(file: SumstatsFile, ld: LdScores, found: int) -> InputError:
    known = pl.DataFrame({"id": ld.ids, "place": ld.places}).gather_every(len(ld) // 1000 + 1)
    cause = explain_few_matches(file.examples(), known, {}, "the LD scores")
    return InputError(f"{file.name} has only {found:,} of the {len(ld):,} variants with LD scores. {cause}")
