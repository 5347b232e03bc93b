"""The report of `kinlocus kinship`."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from kinlocus.io.run_folder import RunFolder
from kinlocus.relatedness.repair import DUPLICATE
from kinlocus.report.blocks import Block, Facts, Figure, Section
from kinlocus.report.charts import Chart, Plots
from kinlocus.report.citations import cite
from kinlocus.report.distributions import histogram
from kinlocus.report.numbers import counted
from kinlocus.report.page import write_page
from kinlocus.report.tables import counts_table
from kinlocus.report.wording import paragraph

DEGREES = {"twin or duplicate": DUPLICATE, "first": 2**-1.5, "second": 2**-2.5, "third": 2**-3.5}
"""The lowest correlation of each degree. Inbred siblings can pass KING's usual limit for twins, so it is higher."""

_LABELS = {"variants": "Variants", "components": "Components removed", "cutoff": "Cutoff"}
_CAPTIONS = {"relatives": "The pairs of third degree or closer.", "components": "The first principal components."}
_CELLS = 150


def kinship_plots(relatives: pl.DataFrame, components: pl.DataFrame | None) -> Plots:
    makers = {}
    if relatives.height:
        makers["relatives"] = partial(histogram, relatives["value"].to_numpy(), "Entry of the matrix", "Pairs")
    if components is not None:
        makers["components"] = partial(_components, components)
    return Plots(makers)


def write_kinship_report(
    run: RunFolder,
    method: str,
    people: int,
    facts: dict[str, Any],
    relatives: pl.DataFrame,
    components: pl.DataFrame | None,
) -> None:
    shown = {"People": people} | {label: facts[key] for key, label in _LABELS.items() if key in facts}
    pairs = {name: int((relatives["degree"] == name).sum()) for name in DEGREES}
    blocks: list[Block] = [Facts(shown)]
    blocks += [Figure(name, plot, _CAPTIONS[name]) for name, plot in kinship_plots(relatives, components).items()]
    blocks.append(counts_table(pairs, "Pairs in relatives.tsv", "degree", "pairs"))
    related = pl.concat(relatives.select(fid=f"FID{side}", iid=f"IID{side}") for side in (1, 2)).n_unique()
    found = f"None of the {people:,} people has a relative of third degree or closer in the cohort."
    if related:
        found = (
            f"{related:,} of {people:,} people have a relative of third degree or closer in the cohort. They make "
            f"{counted(relatives.height, 'pair')}, {pairs['first']:,} of them of first degree."
        )
    care = _cautions(method, facts, has_components=components is not None)
    methods = _methods(method, people, facts, run.settings, has_components=components is not None)
    write_page(run, "Kinship", [Section("Relatives and ancestry", blocks)], found=[found], care=care, methods=methods)


def _cautions(method: str, facts: dict[str, Any], *, has_components: bool) -> list[str]:
    if method == "pedigree":
        return ["The matrix has only the relatives that the pedigree records."]
    if method == "sparse":
        return [
            "Ancestry was removed from this matrix, so a model needs the components as covariates. gwas adds them "
            "when it is given this matrix."
        ] * bool(facts["components"])
    families = ", and its components may pick out families" * has_components
    listed = " It was removed before relatives were listed." * bool(facts.get("components_removed_for_relatives"))
    return [f"Shared ancestry counts as relatedness in this matrix{families}.{listed}"]


def _methods(method: str, people: int, facts: dict[str, Any], settings: dict[str, Any], *, has_components: bool) -> str:
    if method == "pedigree":
        return (
            f"We computed the relationship of {people:,} people as twice the kinship that their pedigree implies, "
            "allowing for inbreeding."
        )
    limits = {"a minor allele frequency of at least": settings["maf"] or None, "a missing rate up to": settings["geno"]}
    filters = " and ".join(f"{words} {limit:g}" for words, limit in limits.items() if limit is not None)
    source = (
        f"{people:,} people from {counted(facts['variants'], 'autosomal variant')}{f' with {filters}' * bool(filters)}"
    )
    if method == "sparse":
        removed = counted(facts["components"], "principal component")
        return paragraph(
            f"We estimated the relationship of {source}.",
            f"Each variant was first regressed on {removed} of ancestry, found in unrelated people."
            * bool(facts["components"]),
            f"Values under {facts['cutoff']:.3g} were set to zero.",
        )
    count = facts.get("components_removed_for_relatives", 0)
    degrees = f"Relatives were found after regressing variants on {counted(count, 'principal component')} of ancestry."
    if method == "ibs":
        return paragraph(
            f"We computed identity by state {cite('plink')} between {source}.",
            "Principal components came from the centred matrix." * has_components,
            degrees if count else "Degrees of relationship came from the centred matrix.",
        )
    return paragraph(
        f"We computed the genomic relationship matrix {cite('gcta')} of {source}.",
        "Principal components were its leading eigenvectors." * has_components,
        degrees * bool(count),
    )


def _components(components: pl.DataFrame) -> Chart:
    """People are rounded to a grid and sorted, so that the figure neither grows with them nor keeps their order."""
    if "PC2" not in components.columns:
        return histogram(components["PC1"].to_numpy(), "PC1", "People")
    values = components["PC1", "PC2"].to_numpy()
    step = np.ptp(values, axis=0) / _CELLS + 1e-12
    cells = np.unique((values / step).round() @ [1, 1j])
    chart = Chart(420, 320, x="PC1", y="PC2")
    chart.points(cells.real * step[0], cells.imag * step[1], size=4, opacity=0.7)
    return chart
