"""The report of `fit`. It shows estimates and counts, and nothing about any one person."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.report.figures import BLUE, GREY, literal, new_axes
from kinlocus.report.page import Block, Facts, Figure, Notes, Section, Table, format_log10, write_page

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.figure

_MOST_ROWS_DRAWN, _LONGEST_LABEL = 30, 48
_FDR = 0.05
_SCORE_COLUMNS = ("trait", "score", "n", "beta_per_sd", "standard_error_per_sd", "z", "p_value", "q_value", "status")
_CAPTIONS = {
    "parameters": "Posterior means, SDs and 95% intervals. Effects are conditional on the random effects.",
    "level_probabilities": "Probability of each level, averaged over the other covariates and the random effects.",
    "proportional_odds": "Proportional odds: a small P says that a term's odds ratio differs between cut points.",
}


def write_fit_report(
    run: RunFolder,
    traits: Mapping[str, Mapping[str, Any]],
    tables: Mapping[str, pl.DataFrame],
    associations: pl.DataFrame | None,
    *,
    people: pl.DataFrame,
    kinship: str,
    failures: Mapping[str, str],
) -> None:
    if run.path is None:
        return
    warnings = [*dict.fromkeys(run.warnings)]
    sections = [
        Section("Study", [Notes(warnings, warning=True), f"Kinship: {kinship}", Table(people, "People kept and lost")])
    ]
    if failures:
        sections.append(Section("Failed traits", [Notes([f"{name}: {cause}" for name, cause in failures.items()])]))
    if associations is not None:
        sections.append(Section("Scores", _score_blocks(associations)))
    for name, facts in traits.items():
        own = {table: frame.filter(trait=name).drop("trait") for table, frame in tables.items()}
        sections.append(Section(name, _trait_blocks(name, facts, own, with_figures=associations is None)))
    write_page(run, "Mixed model", sections)


def _trait_blocks(
    name: str, facts: Mapping[str, Any], tables: Mapping[str, pl.DataFrame], *, with_figures: bool
) -> list[Block]:
    shown = {"Type": facts["type"], "People": facts["people"]}
    if facts["rows"] > facts["people"]:
        shown["Visits"] = facts["rows"]
    shown["Heritability"] = facts["heritability"]
    if mcmc := facts.get("mcmc"):
        shown |= {
            "Largest R-hat": mcmc["r_hat"],
            "Smallest ESS": round(mcmc["ess"]),
            "Divergences": mcmc["divergences"],
        }
    blocks: list[Block] = [Facts(shown)]
    stem, probabilities = safe_file_name(name), tables["level_probabilities"]
    effects = tables["parameters"].drop_nulls("z").head(_MOST_ROWS_DRAWN)
    if with_figures and effects.height:
        figure = _intervals(effects["parameter"], effects["mean"], effects["lower"], effects["upper"])
        figure.axes[0].set_xlabel("Log odds ratio per unit" if facts["levels"] else "Effect per unit")
        blocks.append(Figure(f"{stem}.effects", figure, "Effects with 95% intervals."))
    if with_figures and probabilities.height:
        blocks.append(Figure(f"{stem}.levels", _stacked_levels(probabilities), _CAPTIONS["level_probabilities"]))
    if facts["levels"]:
        counts = pl.DataFrame({"level": list(facts["levels"]), "count": list(facts["levels"].values())})
        blocks.append(Table(counts, "Levels"))
    for table, frame in tables.items():
        if frame.height:
            blocks.append(Table(frame.select(column for column in frame if column.count()), _CAPTIONS[table]))
    return blocks


def _score_blocks(associations: pl.DataFrame) -> list[Block]:
    tested = associations.drop_nulls("p_value")
    passing = int((tested["q_value"] <= _FDR).sum())
    blocks: list[Block] = [
        Facts({"Tests": tested.height, "Not tested": associations.height - tested.height, "FDR of 5%": passing})
    ]
    exact = pl.Series([format_log10(None if log is None else -log) for log in associations["neg_log10_p"]])
    caption = "Strongest first. The q values are over all scores and traits."
    return [*blocks, Table(associations.with_columns(p_value=exact).select(_SCORE_COLUMNS), caption)]


def _rows_of(labels: list[str], *, top: float = 0.15) -> "matplotlib.axes.Axes":
    labels = [label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 3] + "..." for label in labels]
    left = 0.3 + 0.085 * max(map(len, labels))
    axes = new_axes(5.5 + left, 0.65 + top + 0.26 * len(labels), margins=(left, 0.55, 0.2, top))
    axes.set_yticks(range(len(labels)), [literal(label) for label in labels])
    axes.set_ylim(len(labels) - 0.4, -0.6)
    return axes


def _intervals(labels: pl.Series, means: pl.Series, lower: pl.Series, upper: pl.Series) -> "matplotlib.figure.Figure":
    axes = _rows_of(labels.to_list())
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(range(len(labels)), lower, upper, color=BLUE)
    axes.plot(means, range(len(labels)), "o", color=BLUE, markersize=4)
    return axes.figure  # type: ignore[return-value]


def _stacked_levels(probabilities: pl.DataFrame) -> "matplotlib.figure.Figure":
    from matplotlib import colormaps

    levels = probabilities["level"].unique(maintain_order=True).to_list()
    shown = probabilities.head(_MOST_ROWS_DRAWN * len(levels))
    shares = shown["probability"].to_numpy().reshape(-1, len(levels))
    labels = (shown["by"] + " = " + shown["value"]).gather_every(len(levels)).to_list()
    axes = _rows_of(labels, top=0.2 + 0.25 * -(-len(levels) // 5))
    colours = colormaps["viridis_r"](np.linspace(0.05, 0.9, len(levels)))
    bars = [
        axes.barh(range(len(shares)), share, left=start, color=colour)
        for share, start, colour in zip(shares.T, (shares.cumsum(axis=1) - shares).T, colours, strict=True)
    ]
    names = [literal(level) for level in levels]
    axes.legend(bars, names, ncols=5, loc="lower left", bbox_to_anchor=(0, 1), frameon=False, fontsize=9)
    axes.set(xlabel="Probability", xlim=(0, 1))
    return axes.figure  # type: ignore[return-value]
