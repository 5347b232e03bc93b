"""What the `library` commands share: their result, and making or adding to a library."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from kinlocus.errors import InputError
from kinlocus.io.library.contents import FAILED, OK, Library, Score, require_weights
from kinlocus.io.library.panel import Panel
from kinlocus.io.library.store import DESCRIPTION, open_library, write_library
from kinlocus.io.run_folder import RunFolder, open_run
from kinlocus.options.library import PanelOptions
from kinlocus.parallel import thread_count
from kinlocus.report.library import library_facts, write_library_report
from kinlocus.report.numbers import format_value
from kinlocus.workflows.api.result import Result, written_to

logger = logging.getLogger(__name__)

_FAILURES_SHOWN = 10


@dataclass(frozen=True, repr=False)
class LibraryResult(Result):
    """Pass it as the `library` of `bwas`, with or without a folder."""

    library: Library
    path: Path | None
    failures: dict[str, str]
    """The traits of this run that have no weights, and why."""

    @property
    def traits(self) -> pl.DataFrame:
        return self.library.traits.drop("source")

    @cached_property
    def weights(self) -> pl.DataFrame:
        """The long table that `library import` reads."""
        return self.library.long_table()

    def _tables(self) -> dict[str, pl.DataFrame]:
        return {"traits": self.traits}

    def summary(self) -> str:
        lines = [f"{label}: {format_value(value)}" for label, value in library_facts(self.library).items()]
        failed = self.traits.filter(pl.col("status").str.starts_with(FAILED)).select("trait", "status")
        lines += [f"  {trait} {status}" for trait, status in failed.head(_FAILURES_SHOWN).iter_rows()]
        return "\n".join([*lines, *written_to(self.path)])


class LibraryUpdate:
    """A run that makes a library, or adds to the one in its folder."""

    def __init__(self, run: RunFolder, panel: Panel, earlier: Library | None, options: PanelOptions) -> None:
        self.fingerprint, self._options = panel.fingerprint(), options
        if earlier is not None and earlier.panel_fingerprint != self.fingerprint:
            raise InputError(
                f"The library in {run.path} was made with another panel, or other filters of it. Give the same ones "
                "to add traits, choose another --out, or add --overwrite to start afresh."
            )
        self._run, self._panel = run, replace(panel, build=panel.build or (earlier.panel.build if earlier else None))
        self._scores = {score.facts["trait"]: score for score in earlier.scores()} if earlier else {}
        self.markers = earlier.contrasts.markers if earlier and earlier.contrasts else None
        """All built traits share them, so a library keeps its first ones."""

    def finished(self, trait: str, source: str | None) -> Score | None:
        """The library's score for a trait that needs no more work. A `source` of None is a file that is gone."""
        score = self._scores.get(trait)
        if score is None or score.has_failed:
            return None
        if source not in (None, score.facts["source"]):
            if score.facts["status"] != OK:
                return None
            raise InputError(
                f"The library in {self._run.path} already has the trait {trait!r}, from another file or with other "
                "settings. Give the new one another name, or add --overwrite to start afresh."
            )
        return score

    def commit(self, scores: list[Score]) -> LibraryResult:
        own = [score.facts["trait"] for score in scores]
        failures = {score.facts["trait"]: score.facts["status"] for score in scores if score.has_failed}
        self._scores |= {score.facts["trait"]: score for score in scores}
        require_weights(list(self._scores.values()))
        scores, threads = list(self._scores.values()), thread_count(self._options.threads)
        library = Library.assemble(scores, self._panel, self.fingerprint, self._run.path, threads, self.markers)
        for trait, status in failures.items():
            logger.warning("%s %s", trait, status)
        if self._run.path is not None:
            write_library(library, self._run.path)
        self._run.record(counts=library_facts(library), failures=failures)
        return describe_library(self._run, library, failures, self._options, own)


@contextmanager
def open_library_run(
    name: str, options: PanelOptions, inputs: Iterable[Path]
) -> Iterator[tuple[RunFolder, Library | None]]:
    """The run, and the library to which it adds. The files that describe a library are always rewritten with it."""
    exists = options.out is not None and Path(options.out, DESCRIPTION).exists()
    with open_run(name, replace(options, overwrite=options.overwrite or exists), inputs) as run:
        yield run, open_library(run.path) if exists and not options.overwrite else None


def describe_library(
    run: RunFolder, library: Library, failures: dict[str, str], options: object, own: list[str] | None = None
) -> LibraryResult:
    result = LibraryResult(library, run.path, failures)
    run.write_table("traits.tsv", result.traits)
    write_library_report(run, library, options, own)
    return result
