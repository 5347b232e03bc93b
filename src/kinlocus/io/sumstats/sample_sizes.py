"""Which sample size goes with a z score."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.sumstats.dialects import HALF_EFFECTIVE
from kinlocus.io.sumstats.reader import SumstatsFile

SIZE_EXTRAS = ("n", "cases", "controls", "n_effective")
"""What `SumstatsFile.read` must be asked for."""
_HALF = 0.505  # with room for rounding


@dataclass(frozen=True)
class StatedSize:
    """What the user says of a study."""

    n: float | None = None
    cases: float | None = None
    controls: float | None = None
    replaces: bool = False
    """Whether it also holds against a file that has sizes of its own."""

    @property
    def total(self) -> float | None:
        return self.cases + self.controls if self.cases and self.controls else self.n


@dataclass(frozen=True)
class SampleSizes:
    values: np.ndarray
    """The size of a study with `case_share` that would be as precise. NaN where a row has none."""
    case_share: float | None
    """None unless cases and controls are counted, or the size is an effective one, which has a share of a half."""
    source: str
    is_effective: bool = False
    is_derived: bool = False
    """Whether `values` may differ from the numbers of people."""

    @property
    def effective(self) -> np.ndarray:
        """The size of an equally precise study with as many cases as controls, where that is known."""
        return self.values if self.case_share is None else self.values * 4 * self.case_share * (1 - self.case_share)

    def errors_in_sds(self, variance: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """For a trait of SD 1, at `rows` whose variants have this `variance`. A row without a size gets the median.

        A disease's SD is that in a balanced study, so that effects do not depend on the share of cases.
        """
        sizes = self.effective[rows]
        if np.isnan(sizes).any():
            sizes = np.where(np.isnan(sizes), typical(self.effective), sizes)
        return (sizes * np.maximum(variance, 1e-300)) ** -0.5


def typical(sizes: np.ndarray) -> float:
    """The median, from a sample if they are many."""
    known = sizes[~np.isnan(sizes)]
    return float(np.median(known[:: len(known) // 200_000 + 1]))


def sample_sizes(rows: pl.DataFrame, file: SumstatsFile, stated: StatedSize) -> SampleSizes | None:
    """The first that is there: an effective N; cases and controls; N; what is `stated`; what the file's YAML says."""

    def column(name: str) -> np.ndarray | None:
        if (stated.replaces and stated.total) or name not in rows or not (rows[name] > 0).any():
            return None
        values = rows[name].to_numpy()
        return values if (values > 0).all() else np.where(values > 0, values, np.nan)

    cases, controls, total = column("cases"), column("controls"), column("n")
    if cases is not None and controls is None and total is not None:
        controls = np.where(total > cases, total - cases, np.nan)
    if (effective := column("n_effective")) is not None:
        source = "the file's effective N"
        if cases is not None and controls is not None and _is_half(effective, cases, controls, file):
            effective, source = 2 * effective, f"twice {source}"
        return SampleSizes(effective, 0.5, source, is_effective=True, is_derived=True)
    if cases is not None and controls is not None and not np.isnan(both := cases + controls).all():
        share = float((cases / both)[both == np.nanmax(both)].mean())
        equivalent = cases * controls / both / (share * (1 - share))
        return SampleSizes(equivalent, share, "the file's cases and controls", is_derived=True)
    known, source = (stated, "as given") if stated.total else (described_size(file), "the file's YAML")
    case_share = known.cases / (known.cases + known.controls) if known.cases and known.controls else None
    if total is not None:
        return SampleSizes(total, case_share, "the file's N")
    return SampleSizes(np.full(rows.height, float(known.total)), case_share, source) if known.total else None


def _is_half(effective: np.ndarray, cases: np.ndarray, controls: np.ndarray, file: SumstatsFile) -> bool:
    """Ricopili long wrote half of the effective N under its plain name, and the PGC's files have it so.

    A whole one is that small only in a meta-analysis of cohorts with very different shares of cases.
    """
    shares = effective * (1 / cases + 1 / controls) / 4
    key = str(file.dialect.columns["n_effective"])
    if key in HALF_EFFECTIVE or np.isnan(shares).all() or (shares > _HALF).any():
        return False
    if file.dialect.name != "daner":
        column = file.table.require(key)
        raise InputError(
            f"{file.name}: {column} is at most half of 4 / (1 / cases + 1 / controls). If it is half of the effective "
            f"N, as in many files of the PGC, rename it Neff_half. If it is the whole, add --n-column {column}."
        )
    return True


def no_sample_size(file: SumstatsFile) -> InputError:
    return InputError(
        f"{file.name} has no sample size. Name its column with --n-column, or give it with --n, or with --n-cases and "
        "--n-controls, or in those columns of the manifest."
    )


def described_size(file: SumstatsFile) -> StatedSize:
    """GWAS-SSF lists a study's samples by ancestry."""
    samples = file.description.get("samples")

    def total(key: str) -> float | None:
        try:
            return max(sum(float(sample[key]) for sample in samples or ()), 0) or None
        except KeyError, TypeError, ValueError:
            return None

    return StatedSize(total("sample_size"), total("case_count"), total("control_count"))
