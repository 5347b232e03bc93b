"""The exposures' and outcomes' summary statistics, at the variants that may serve as instruments."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.fingerprints import paths_in
from kinlocus.io.instruments import EXPOSURE, OUTCOME, Pair
from kinlocus.io.library.panel import Panel
from kinlocus.io.sumstats.dialects import are_on_one_scale
from kinlocus.io.sumstats.harmonise import KEPT, NOT_FOUND, align
from kinlocus.io.sumstats.reader import SumstatsFile, named_columns, open_sumstats
from kinlocus.io.sumstats.sample_sizes import SIZE_EXTRAS, StatedSize, sample_sizes
from kinlocus.options.common import as_list, as_paths
from kinlocus.options.mr import MrOptions
from kinlocus.parallel import thread_count
from kinlocus.workflows.inputs.gwas_files import name_files, require_columns
from kinlocus.workflows.inputs.outcome import read_outcome
from kinlocus.workflows.mr.instruments import NOT_IN_PANEL, in_panel, with_outcome

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Study:
    name: str
    file: SumstatsFile
    n: float | None
    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    """An exposure's associated variants, once they are read."""


class Studies:
    """Every header is checked before any file is read."""

    def __init__(self, options: MrOptions) -> None:
        self._options = options
        self._exposures, self._outcomes = _open(options, EXPOSURE), _open(options, OUTCOME)
        self.failures: dict[str, str] = {}
        require_columns([study.file for study in (*self._exposures, *self._outcomes)], named_columns(options))
        paths = [path.resolve() for path in paths_in([options.exposure, options.outcome])]
        if len(set(paths)) < len(paths):
            raise InputError(f"{Counter(paths).most_common(1)[0][0]} is given twice. Each file must be another study.")
        if options.meta and not are_on_one_scale(study.file.dialect.scale for study in self._outcomes):
            listed = "; ".join(f"{one.name}: {one.file.dialect.scale or 'not stated'}" for one in self._outcomes)
            raise InputError(f"Effects on different scales cannot be pooled ({listed}). Leave out --meta.")

    def read_exposures(self) -> list[pl.DataFrame]:
        """The associated variants of each."""
        self._exposures = self._each(self._exposures, self._read_exposure)
        return [study.rows for study in self._exposures]

    def pairs(self, panel: Panel) -> list[Pair]:
        """Each exposure with each outcome."""
        names = panel.names.collect()
        exposures = self._each(self._exposures, lambda study: self._align_exposure(study, panel, names))
        outcomes = self._each(self._outcomes, lambda study: self._read_outcome(study, panel, exposures))
        return [pair for own in zip(*outcomes, strict=True) for pair in own]

    def _each[Read](self, studies: list[_Study], read: Callable[[_Study], Read]) -> list[Read]:
        results = []
        for study in studies:
            try:
                results.append(read(study))
            except InputError as error:
                if study is studies[-1] and not results:
                    raise
                self.failures[study.name] = str(error)
                logger.warning("%s failed: %s", study.name, error)
        return results

    def _read_exposure(self, study: _Study) -> _Study:
        file, threshold = study.file, self._options.rule().clump_p1
        read = file.read_significant(threshold, extras=SIZE_EXTRAS if file.has_only_z else ())
        if read.rows.is_empty():
            raise InputError(
                f"{file.name} has no variant with P at most {threshold:g}, and so no instrument. A higher --clump-p1 "
                "allows weaker ones, which bias the estimate."
            )
        return replace(study, rows=read.rows)

    def _align_exposure(self, study: _Study, panel: Panel, names: pl.DataFrame) -> Pair:
        file, located = study.file, panel.index.locate(study.rows)
        alignment = align(located, panel.index, file.name, value="z", builds=(file.build, panel.build))
        if not len(alignment.variants):
            cause = panel.explain_few_matches(located, alignment.counts, "the panel")
            raise InputError(f"{file.name}: none of its associated variants is in the panel. {cause}")
        rows = located.filter(alignment.rows)
        if not rows["standard_error"].count():
            if (sizes := sample_sizes(rows, file, StatedSize(study.n, replaces=True))) is None:
                raise InputError(f"{file.name} has neither effects nor a sample size. Give the size with --exposure-n.")
            rows = rows.with_columns(standard_error=sizes.errors_in_sds(panel.genotypes.variance[alignment.variants]))
        rows = rows.with_columns(beta=pl.col("z") * pl.col("standard_error") * pl.Series(alignment.signs))
        lost = {
            NOT_IN_PANEL if reason == NOT_FOUND else reason: count
            for reason, count in alignment.counts.items()
            if reason not in KEPT.values()
        }
        if rows.height < located.height / 2:
            logger.warning("%s: the panel has only %d of %d associated variants.", study.name, len(rows), len(located))
        pair = Pair(study.name, "", in_panel(rows, panel, names), lost)
        return pair.keep(pl.col("beta_exposure").is_not_null(), "without an effect")

    def _read_outcome(self, study: _Study, panel: Panel, exposures: list[Pair]) -> list[Pair]:
        outcome = read_outcome(study.file, panel, threads=thread_count(self._options.threads), n=study.n)
        z, errors = outcome.values["z"], outcome.values["standard_error"]
        if not outcome.found:
            raise outcome.too_few_error(panel, "the panel")
        if np.isnan(z * errors).all():
            raise InputError(
                f"{study.file.name} has neither effects nor a sample size. Give the size with --outcome-n."
            )
        variants = [pair.rows["variant"].to_numpy() for pair in exposures]
        return [with_outcome(pair, study.name, z[at], errors[at]) for pair, at in zip(exposures, variants, strict=True)]


def _open(options: MrOptions, side: str) -> list[_Study]:
    files, sizes = as_paths(getattr(options, side)), as_list(getattr(options, f"{side}_n"))
    if len(sizes) not in (0, len(files)):
        raise InputError(f"--{side}-n has {len(sizes)} values for {len(files)} files. Give one for each, in order.")
    if not all(size > 0 for size in sizes):
        raise InputError(f"--{side}-n is {' '.join(map(str, sizes))}. Give sample sizes above 0.")
    defaults = [f"{side}_{at + 1}" if files[1:] else side for at in range(len(files))]
    names = name_files(files, getattr(options, f"{side}_name"), defaults, f"--{side}-name")
    columns = named_columns(options)
    return [
        _Study(name, open_sumstats(file, {}, if_present=columns, name=name, autosomes=options.autosome_num), n)
        for name, file, n in zip(names, files, sizes or [None] * len(files), strict=True)
    ]
