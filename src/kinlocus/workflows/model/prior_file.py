"""A published GWAS, aligned to the variants of the genotypes."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.checkpoints import Checkpoints
from kinlocus.io.genotypes.sites import as_sites, part_size
from kinlocus.io.genotypes.source import GenotypeSource, Part
from kinlocus.io.sumstats.dialects import LINEAR, LINEAR_BINARY, LOG_ODDS, STANDARDISED
from kinlocus.io.sumstats.harmonise import VariantIndex, align, describe_counts, explain_few_matches, hash_names
from kinlocus.io.sumstats.reader import SumstatsFile, named_columns, open_sumstats
from kinlocus.kernels.packed import PeopleSubset, count_alleles
from kinlocus.mixed.priors import Published, uses_effects
from kinlocus.options.common import flag_of
from kinlocus.options.priors import PriorOptions
from kinlocus.options.sumstats import ColumnOptions
from kinlocus.parallel import ordered_map

logger = logging.getLogger(__name__)

_SMALLEST_PRIOR_SD = 1e-4
_ROWS_FOR_SCALE, _EXAMPLES = 20_000, 20
_LEAST_SD_OF_LOG_ODDS = 1.3  # A logistic regression implies 2 or more, an ordinal one 1.7, a standardised trait 1.
_LARGEST_SD_RATIO = 2.0
_FEW_MATCHED = 0.1
_USE_Z = "Use --prior-model z-hierarchical or z, which need no common scale."


@dataclass(frozen=True)
class PriorTable:
    """Threads may share it."""

    file: SumstatsFile
    counts: dict[str, int]
    """Every row of the file, by what became of it."""
    implied_sd: float | None
    """The SD of the published trait, as its standard errors and sample sizes imply."""
    _columns: list[np.ndarray]
    """What the index is made of."""
    _index: VariantIndex
    _published: Published
    """For each variant of the index, and then NaN for any other."""

    @property
    def model(self) -> str:
        return self._published.model

    @property
    def facts(self) -> dict[str, Any]:
        return {"file": self.file.name, "dialect": self.file.dialect.name, "model": self.model, "rows": self.counts}

    def of(self, variants: pl.DataFrame) -> Published:
        """For the `variants` of any block of the same genotypes."""
        located = self._index.locate(as_sites(variants, self.file.autosomes))
        return self._published.take(np.maximum(located["variant"].to_numpy(), -1))

    def check_scale(self, trait: str, kind: str, sd: float) -> None:
        """Refuses effects that cannot be on the trait's scale. `sd` is that of a quantitative trait."""
        if not uses_effects(self.model):
            return
        stated, implied = self.file.dialect.scale, self.implied_sd
        start = (
            f"--prior-model {self.model} needs effects on the scale of {trait}, which is {kind}, but {self.file.name}"
        )
        is_quantitative = kind == "quantitative"
        if stated in ((LOG_ODDS, LINEAR_BINARY) if is_quantitative else (LINEAR, LINEAR_BINARY)):
            raise InputError(f"{start} holds effects of another kind ({self.file.dialect.name}: {stated}). {_USE_Z}")
        if stated == LOG_ODDS:
            return
        if implied is None:
            scale = f"in the units of {trait}" if is_quantitative else "log odds ratios"
            logger.warning(
                "%s has no sample sizes by which to check its scale. Its effects are taken to be %s.",
                self.file.name,
                scale,
            )
        elif is_quantitative and not 1 / _LARGEST_SD_RATIO < implied / sd < _LARGEST_SD_RATIO:
            raise InputError(
                f"{start} has the standard errors of a trait with an SD of about {implied:.3g}, where that of {trait} "
                f"is {sd:.3g}. Convert the effects and standard errors to its units. Or: {_USE_Z}"
            )
        elif not is_quantitative and implied < _LEAST_SD_OF_LOG_ODDS:
            raise InputError(
                f"{start} has standard errors too small for log odds ratios at its sample size: they are those of a "
                f"linear model of a trait with an SD of about {implied:.2g}. {_USE_Z}"
            )


@contextmanager
def _own_flags() -> Iterator[None]:
    """The reader's messages name the column options as `kinlocus sumstats` has them."""
    try:
        yield
    except InputError as error:
        raise InputError(re.sub(r"--([a-z\d-]+-column)\b", r"--prior-\1", str(error))) from None


def open_prior(options: PriorOptions, autosomes: int = 22) -> SumstatsFile | None:
    """Checks the options and the file's header, which is quick."""
    if not options.prior_sd >= _SMALLEST_PRIOR_SD:
        raise InputError(
            f"--prior-sd is {options.prior_sd}. Give {_SMALLEST_PRIOR_SD} or more, or inf for the flat prior."
        )
    named = {option.name: getattr(options, f"prior_{option.name}") for option in fields(ColumnOptions)}
    columns = named_columns(ColumnOptions(**named))
    if options.prior is None:
        given = (f"prior_{quantity}_column" for quantity in columns)
        needs_file = uses_effects(options.prior_model) or not (
            options.prior_model == PriorOptions.prior_model or getattr(options, "prior_curve", None)
        )
        if name := next(given, "prior_model" if needs_file else None):
            raise InputError(f"{flag_of(name)} is about a prior file. Name one with --prior.")
        return None
    with _own_flags():
        file = open_sumstats(options.prior, columns, name="The prior", autosomes=autosomes)
    if uses_effects(options.prior_model) and file.dialect.scale == STANDARDISED:
        raise InputError(f"--prior-model {options.prior_model} needs effects, but {file.name} has only z. {_USE_Z}")
    return file


@_own_flags()
def _read_prior(
    file: SumstatsFile, model: str, source: GenotypeSource, build: str | None, threads: int, is_job: bool
) -> PriorTable:
    (sites, known), with_effects = _index_variants(source, file.autosomes, threads), uses_effects(model)
    index = VariantIndex(*sites)
    columns = ["variant", "flags", "frequency", "z", *(["standard_error", "n"] if with_effects else [])]
    read = file.read(
        extras=["n"] if with_effects else [], narrow=lambda rows: index.locate(rows).select(columns), threads=threads
    )
    rows, counts = read.rows, read.dropped_counts()
    if with_effects:
        rows = rows.filter(pl.col("standard_error").is_finite())
        counts |= {"no standard error": lacking} if (lacking := read.rows.height - rows.height) else {}
    alignment = align(rows, index, file.name, value="z", builds=(file.build, build))
    counts = alignment.counts | {reason: count + alignment.counts.get(reason, 0) for reason, count in counts.items()}
    logger.info("Prior %s (%s): %s.", file.name, file.dialect.name, describe_counts(counts))
    if (found := len(alignment.variants)) < _FEW_MATCHED * min(len(index), read.count):
        cause = explain_few_matches(
            file.read(narrow=lambda rows: rows.head(_EXAMPLES)).rows, known, counts, "the genotypes"
        )
        if not found and not is_job:
            raise InputError(f"No variant gets a prior from {file.name} ({describe_counts(counts)}). {cause}")
        logger.warning("Only %s variants get a prior from %s. %s", f"{found:,}", file.name, cause)

    z = np.full(len(index) + 1, np.nan)
    z[alignment.variants] = rows["z"].to_numpy()[alignment.rows] * alignment.signs
    errors = np.broadcast_to(np.nan, len(z))
    if with_effects:
        errors = errors.copy()
        errors[alignment.variants] = rows["standard_error"].to_numpy()[alignment.rows]
    return PriorTable(
        file, counts, _implied_sd(rows, index) if with_effects else None, sites, index, Published(model, z, errors)
    )


def kept_prior(
    saved: Checkpoints,
    file: SumstatsFile | None,
    model: str,
    source: GenotypeSource,
    build: str | None,
    threads: int,
    *,
    is_job: bool,
) -> PriorTable | None:
    """The file meets every variant of the genotypes, so that no variant filter can change another's prior.

    That takes a pass over the genotypes, so it is kept for the next attempt and for a cluster's workers.
    One job of an array may have a chromosome that the file lacks, and so may fit none of its rows.
    """
    if file is None:
        return None

    def store(table: PriorTable) -> tuple[Any, ...]:
        errors = table._published.standard_error if uses_effects(model) else np.nan
        return table.counts, table.implied_sd, table._columns, table._published.z, errors

    def restore(content: tuple[Any, ...]) -> PriorTable:
        counts, implied_sd, columns, z, errors = content
        published = Published(model, z, np.broadcast_to(errors, len(z)))
        return PriorTable(file, counts, implied_sd, columns, VariantIndex(*columns), published)

    # The index holds hashes, which change with the version of polars.
    compute = partial(_read_prior, file, model, source, build, threads, is_job)
    return saved.remember(f"prior-{pl.__version__}", "Aligning the prior", compute, store, restore)


def _index_variants(source: GenotypeSource, autosomes: int, threads: int) -> tuple[list[np.ndarray], pl.DataFrame]:
    """The arguments of `VariantIndex`, and some examples.

    The dosages tell the strand of A/T and C/G variants, and expose mislabelled alleles.
    """
    everyone = PeopleSubset(np.arange(source.people.height), source.people.height)

    def load(part: Part) -> tuple[np.ndarray, np.ndarray, np.ndarray, pl.DataFrame]:
        block = part.load()
        sites, counts = as_sites(block.variants, autosomes), count_alleles(block.genotypes, everyone)
        dosage = np.where(counts.called > 0, counts.mean, 1).astype(np.float32)
        return (
            hash_names(sites),
            sites["place"].to_numpy(),
            dosage,
            pl.DataFrame(sites.head(1).to_dicts(), sites.schema),
        )

    *arrays, examples = zip(*ordered_map(load, source.parts(part_size(source)), threads), strict=True)
    columns = [np.concatenate(parts, axis=-1) for parts in arrays]
    if (columns[1][1:] < columns[1][:-1]).any():
        order = np.argsort(columns[1], kind="stable")
        columns = [column.take(order, axis=-1) for column in columns]
    return columns, pl.concat(examples)


def _implied_sd(rows: pl.DataFrame, index: VariantIndex) -> float | None:
    """A standard error is about SD / sqrt(2 p q n). Our frequencies stand in where the file has none."""
    rows = rows.filter(pl.col("variant") >= 0)
    rows = rows.gather_every(rows.height // _ROWS_FOR_SCALE + 1)
    assert index.dosage is not None
    frequency = rows["frequency"].fill_null(pl.Series(index.dosage[rows["variant"].to_numpy()] / 2))
    squares = rows["standard_error"] ** 2 * rows["n"] * 2 * frequency * (1 - frequency)
    squares = squares.filter(squares > 0)
    return float(np.sqrt(np.median(squares.to_numpy()))) if len(squares) else None
