"""The report of `kinlocus kinship`."""

from typing import TYPE_CHECKING, Any, cast

import polars as pl

from kinlocus.io.run_folder import RunFolder
from kinlocus.relatedness.repair import DUPLICATE
from kinlocus.report.figures import BLUE, new_axes
from kinlocus.report.page import Block, Facts, Figure, Notes, Section, Table, write_page

if TYPE_CHECKING:
    import matplotlib.figure

DEGREES = {"twin or duplicate": DUPLICATE, "first": 2**-1.5, "second": 2**-2.5, "third": 2**-3.5}
"""The lowest correlation of each degree. Inbred siblings can pass KING's usual limit for twins, so it is higher."""

_METHODS = {
    "grm": "A dense GRM, as GCTA and plink2 compute it. Shared ancestry counts as relatedness, and the components may "
    "pick out families.",
    "ibs": "Identity by state, as plink computes it. Degrees are read from the centred matrix, in which shared "
    "ancestry counts as relatedness.",
    "pedigree": "Twice the kinship that the pedigree implies, with inbreeding.",
    "sparse": "A sparse GRM of recent relatives. Ancestry was removed first, so a model needs the components as "
    "covariates; gwas adds them when it is given this matrix.",
}
_LABELS = {"variants": "Variants", "components": "Components removed", "cutoff": "Cutoff"}


def write_kinship_report(
    run: RunFolder,
    method: str,
    people: int,
    facts: dict[str, Any],
    relatives: pl.DataFrame,
    components: pl.DataFrame | None,
) -> None:
    shown = {"People": people} | {label: facts[key] for key, label in _LABELS.items() if key in facts}
    counts = pl.DataFrame({"degree": list(DEGREES), "pairs": [(relatives["degree"] == name).sum() for name in DEGREES]})
    sections = [
        Section("Summary", [Facts(shown), _METHODS[method], Notes(run.warnings, warning=True)]),
        Section("Relatives", [Table(counts, "The pairs are listed in relatives.tsv.")]),
    ]
    if components is not None:
        sections.append(Section("Principal components", [_scatter(components)]))
    write_page(run, "Kinship", sections)


def _scatter(components: pl.DataFrame) -> Block:
    axes = new_axes(5.5, 4.2, margins=(0.8, 0.55, 0.2, 0.15))
    axes.set_xlabel("PC1")
    if "PC2" in components.columns:
        axes.plot(components["PC1"], components["PC2"], ".", color=BLUE, markersize=4, alpha=0.5, markeredgewidth=0)
        axes.set_ylabel("PC2")
    else:
        axes.hist(components["PC1"], bins=60, color=BLUE, histtype="stepfilled")
        axes.set_ylabel("People")
    return Figure("components", cast("matplotlib.figure.Figure", axes.figure))
