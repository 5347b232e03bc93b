"""The report of a library."""

from typing import Any

import polars as pl

from kinlocus.io.library.store import OK, Library
from kinlocus.io.run_folder import RunFolder
from kinlocus.report.page import Facts, Notes, Section, Table, write_page


def library_facts(library: Library) -> dict[str, Any]:
    scores = int((library.traits["status"] == OK).sum())
    return {
        "Scores": scores,
        "Failed traits": library.traits.height - scores,
        "Weights": len(library.weights.values),
        "Variants": len(library.panel),
        "People in the panel": library.panel.genotypes.people,
        "Genome build": library.panel.build or ("not known" if library.panel.has_positions else "no positions"),
    }


def write_library_report(run: RunFolder, library: Library) -> None:
    failed = library.traits.filter(pl.col("status") != OK).select("trait", "status")
    scores = library.traits.filter(pl.col("status") == OK).drop(
        "status", "source", "total_weight", "path", strict=False
    )
    scores = scores.select(column.name for column in scores if column.count())
    sections = [Section("Overview", [Facts(library_facts(library)), Notes(run.warnings[:50], warning=True)])]
    if failed.height:
        sections.append(Section("Traits without weights", [Table(failed)]))
    write_page(run, "Library of scores", [*sections, Section("Scores", [Table(scores, "All are in traits.tsv.")])])
