"""What `ldsc h2` and `ldsc rg` share: reading each trait at the variants with LD scores."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from kinlocus import progress
from kinlocus.errors import InputError
from kinlocus.io.ld_scores import read_ld_scores
from kinlocus.io.library.panel import build_shown
from kinlocus.io.regions import within
from kinlocus.io.run_folder import RunFolder
from kinlocus.io.sumstats.munging import Filters, Munged, munge
from kinlocus.options.ldsc import RegressionOptions
from kinlocus.options.limits import check_limits
from kinlocus.parallel import ordered_map, thread_count
from kinlocus.scores.ldsc import Design, liability_factor
from kinlocus.workflows.api.result import Result, written_to
from kinlocus.workflows.inputs.exclusion import Exclusion, build_of_regions
from kinlocus.workflows.inputs.gwas_files import GwasFile, open_gwas_files

logger = logging.getLogger(__name__)


_LIMITS = {
    "m": (1, 10**12),
    "maf_min": (0, 0.5),
    "info_min": (0, 2),
    "n_min": (0, 10**10),
    "chisq_max": (1, math.inf),
    "two_step": (1, math.inf),
    "n_blocks": (3, 100_000),
}
_PER_TRAIT = {"pop_prev": (0, 1), "samp_prev": (0, 1), "intercept_h2": (0, 100)}


@dataclass(frozen=True)
class Trait:
    name: str
    values: Munged
    intercept: float | None
    """If it is fixed."""
    sample_prevalence: float | None
    population_prevalence: float | None

    @property
    def to_liability(self) -> float:
        """NaN without a population prevalence."""
        if self.sample_prevalence is None or self.population_prevalence is None:
            return math.nan
        return liability_factor(self.sample_prevalence, self.population_prevalence)


@dataclass(frozen=True, repr=False, kw_only=True)
class RegressionResult(Result):
    matching: pl.DataFrame
    """Every row of every file, by what became of it."""
    cautions: list[str]
    failures: dict[str, str]
    """By trait; for rg, by pair where both traits could be read."""
    path: Path | None

    def _summary(self, found: list[str]) -> str:
        failed = [f"{trait} failed: {problem}" for trait, problem in self.failures.items()]
        cautions = [f"Take care: {caution}" for caution in self.cautions]
        return "\n".join([*found, *cautions, *failed, *written_to(self.path)])

    def _tables(self) -> dict[str, pl.DataFrame]:
        tables = super()._tables()
        tables["matching"] = tables.pop("matching")  # after the estimates
        return tables


class Traits:
    """The traits of a run. Its `failures` and `matching` fill as they are read."""

    def __init__(self, options: RegressionOptions) -> None:
        check_limits(options, _LIMITS)
        if options.no_intercept and options.intercept_h2 is not None:
            raise InputError("--no-intercept fixes the intercept at 1. Give it or --intercept-h2, not both.")
        self.files, paths = open_gwas_files(options, _PER_TRAIT)
        self.threads, self._options = thread_count(options.threads), options
        self.ld = read_ld_scores(options, m=options.m, autosomes=options.autosome_num, threads=self.threads)
        exclusion = Exclusion(options.exclude_region)
        self.inputs: list[Path] = [*paths, *self.ld.paths, *exclusion.files]
        excluded = None
        if exclusion:
            shown, whose = build_shown(self.ld.ids, self.ld.places), "the set of LD scores"
            build = build_of_regions(shown, options.build, whose, has_coordinates=exclusion.has_coordinates)
            excluded = within(self.ld.places, exclusion.intervals(build))
        self._filters = Filters(options.maf_min, options.info_min, options.n_min, excluded)
        self.failures: dict[str, str] = {}
        self._counts: dict[str, dict[str, int]] = {}

    @property
    def matching(self) -> pl.DataFrame:
        """Every row of every file, by what became of it."""
        rows = [(file.name, *item) for file in self.files for item in self._counts.get(file.name, {}).items()]
        return pl.DataFrame(rows, {"trait": pl.String, "rows": pl.String, "count": pl.Int64}, orient="row")

    def design(self, rows: np.ndarray) -> Design:
        design = self.ld.design
        return Design(design.ld[rows], design.weight_ld[rows], design.m, self._options.n_blocks)

    def read(self, file: GwasFile, threads: int) -> Trait:
        values = munge(file.opened(), self.ld, size=file.size, filters=self._filters, threads=threads)
        self._counts[file.name] = values.counts or {}
        intercept = 1.0 if self._options.no_intercept else file.numbers["intercept_h2"]
        return Trait(file.name, values, intercept, _sample_prevalence(file, values), file.numbers["pop_prev"])

    def each[Made](self, files: list[GwasFile], use: Callable[[Trait], Made]) -> Iterator[Made]:
        """Reads and uses a few traits at a time. One that fails is left out, unless all do."""
        _ = self.ld.index  # built once, before the threads start

        def attempt(file: GwasFile) -> Made | InputError:
            try:
                return use(self.read(file, max(self.threads // len(files), 1)))
            except InputError as error:
                return error

        with progress.track("Reading traits", len(files)) as advance:
            for file, result in zip(files, ordered_map(attempt, files, self.threads), strict=True):
                advance(1)
                if not isinstance(result, InputError):
                    yield result
                    continue
                self.failures[file.name] = str(result)
                if all(file.name in self.failures for file in files):
                    raise result
                logger.warning("%s failed: %s", file.name, result)

    def record(self, run: RunFolder) -> None:
        run.write_table("matching.tsv", self.matching)
        counts = {"traits": len(self.files), "variants": len(self.ld), "m": self.ld.design.m}
        run.record(counts=counts, failures=self.failures)


def _sample_prevalence(file: GwasFile, values: Munged) -> float | None:
    """Where the sizes came with a share of cases, they hold only for that share."""
    given, own = file.numbers["samp_prev"], values.case_share
    if given is not None and own is not None and abs(given / own - 1) > 0.02:
        message = "%s: the sample size (%s) goes with a share of cases of %.3g, which is used in place of %g."
        logger.warning(message, file.name, values.n_source, own, given)
    if (own or given) is None and file.numbers["pop_prev"] is not None:
        raise InputError(
            f"{file.name}: the liability scale needs the share of cases. Give --n-cases and --n-controls, or "
            "--samp-prev (0.5 if N is an effective sample size)."
        )
    return own or given
