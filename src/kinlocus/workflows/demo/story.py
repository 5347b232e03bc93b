"""The demo's story: for each question, the commands, what they found beside what was planted, and what that shows."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from kinlocus.report.blocks import Block, Figure, Links, Notes, Preformatted, Section, Table
from kinlocus.report.charts import Plot
from kinlocus.report.numbers import counted
from kinlocus.simulation.biobank import NONE
from kinlocus.workflows.demo.data import IN_FAMILIES, TRAITS
from kinlocus.workflows.demo.figures import CAPTIONS, trait_plots, variant_plots
from kinlocus.workflows.demo.steps import SCORE_STEPS, VARIANT_STEPS, Step

_WIDTH = 110


@dataclass(frozen=True)
class Chapter:
    title: str
    opening: str
    steps: Sequence[Step]
    table: pl.DataFrame
    """Of text."""
    remarks: list[str]
    plots: Mapping[str, Callable[[], Plot]]

    def lines(self) -> list[str]:
        cells = [self.table.columns, *self.table.fill_null("").rows()]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = ["  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]
        remarks = [line for remark in self.remarks for line in textwrap.wrap(remark, _WIDTH)]
        return [self.title, *textwrap.wrap(self.opening, _WIDTH), "", *_commands(self.steps), "", *table, "", *remarks]

    def section(self) -> Section:
        figures = (Figure(name, make(), CAPTIONS[name]) for name, make in self.plots.items())
        links = Links("Each step has its own report:", {step.out: f"{step.out}/report.html" for step in self.steps})
        results: list[Block] = [Table(self.table.fill_null("")), Notes(self.remarks)]
        return Section(self.title, [self.opening, *figures, *results, Preformatted(_commands(self.steps)), links])


def about_variants(rows: pl.DataFrame, folder: Path) -> Chapter:
    columns = {"Variant": "{id}", "Planted": "{planted:5.2f}", "P": "{p_value:.1e}", "Locus": "{locus}, {gene}"}
    for heading, name in (("Scan (SD)", "scan"), ("Exact, by MCMC", "mcmc"), ("With the prior", "prior")):
        columns[heading] = f"{{{name}:5.2f}} ({{{name}_sd:.2f}})"
    gap = ((rows["scan"] - rows["mcmc"]).abs() / rows["mcmc_sd"]).to_numpy().max()
    narrowing = 1 - (rows["prior_sd"] / rows["scan_sd"]).to_numpy().mean()
    return Chapter(
        "Which variants matter?",
        f"{IN_FAMILIES} people in families have a disease of four stages. Three variants were given large effects, in "
        "log odds of a later stage.",
        VARIANT_STEPS,
        _as_text(rows, columns),
        [
            f"{rows['locus'].count()} of the {rows.height} planted variants lie in a locus that the scan found.",
            f"The scan's posterior means are within {gap:.2f} SD of exact sampling. The earlier study narrows the "
            f"posteriors by {narrowing:.0%}, and changes no P.",
        ],
        variant_plots(rows, folder),
    )


def about_traits(rows: pl.DataFrame) -> Chapter:
    columns = {"Trait": "{trait}", "Planted link": "{link}", "z": "{z:5.1f}"}
    columns |= {"Replic.": "{z_replication:5.1f}", "Evidence": "{evidence}", "Condit.": "{z_conditional:5.1f}"}
    columns |= {"MR (SE)": "{mr:5.2f} ({mr_se:.2f})", "Planted": "{planted:5.2f}", "Families": "{z_families:5.1f}"}
    is_linked, is_hit = pl.col("link") != NONE, pl.col("significant").fill_null(False)
    linked, unlinked = rows.filter(is_linked), rows.filter(~is_linked)
    remarks = [
        f"{linked.filter(is_hit).height} of the {counted(linked.height, 'trait')} with a planted link to the disease "
        f"are significant, and {unlinked.filter(is_hit).height} of the {unlinked.height} without one.",
        "z pools both GWAS. Replic. is z in the replication alone, Condit. is z given cholesterol and education, and "
        "Families is z in the family study. MR is in log odds per SD of the trait.",
        "A trait that only shares genes with a cause passes MR as well. Given the cause, most of its z goes.",
    ]
    for trait in rows.filter(pl.col("mr_p_without_one") > 0.05, pl.col("mr").abs() > 3 * pl.col("mr_se"))["trait"]:
        remarks.append(f"The MR estimate of {trait} rests on one variant: without it, P is above 0.05.")
    return Chapter(
        "Which risk factors matter?",
        f"A biobank has GWAS of {len(TRAITS)} traits. Two of them cause the disease, two are genetically correlated "
        "with those, and one shares a locus with it. The disease has a published GWAS and a replication.",
        SCORE_STEPS,
        _as_text(rows.filter(is_linked | is_hit), columns),
        remarks,
        trait_plots(rows),
    )


def _as_text(rows: pl.DataFrame, formats: dict[str, str]) -> pl.DataFrame:
    """A cell is null where a value that it needs is."""

    def cell(pattern: str, row: dict[str, object]) -> str | None:
        try:
            return pattern.format(**{name: value for name, value in row.items() if value is not None})
        except KeyError:
            return None

    cells = {heading: [cell(pattern, row) for row in rows.rows(named=True)] for heading, pattern in formats.items()}
    return pl.DataFrame(cells, schema=dict.fromkeys(formats, pl.String))


def _commands(steps: Sequence[Step]) -> list[str]:
    """As a shell takes them, with lines broken between options."""
    lines = []
    for step in steps:
        first, *options = step.command.split(" --")
        lines += [f"  # {step.purpose}", f"  {first}"]
        for option in options:
            if len(lines[-1]) + len(option) > _WIDTH - 5:
                lines[-1:] = [f"{lines[-1]} \\", "     "]
            lines[-1] += f" --{option}"
    return lines
