"""The report of `kinlocus mcmc`: traces and densities beside the scan's approximation."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.report.figures import BLUE, GREY, INK, SKY, VERMILION, literal, new_axes
from kinlocus.report.page import Block, Facts, Figure, Notes, Section, Table, format_log10, write_page

_MOST_TRACES, _MOST_TRACES_OF_TROUBLE, _DRAWS_SHOWN = 6, 3, 500


class SampledTrait(NamedTuple):
    name: str
    variants: pl.DataFrame
    parameters: pl.DataFrame
    effects: Any
    """[chains, draws, variants]."""
    labels: list[str]


def write_mcmc_report(run: RunFolder, traits: list[SampledTrait], notes: list[str], *, is_scans_model: bool) -> None:
    if run.path is not None:
        opening = Section("The model", [Notes(run.warnings, warning=True), Notes(notes)])
        write_page(run, "Exact posteriors", [opening, *(_section(trait, is_scans_model) for trait in traits)])


def _section(trait: SampledTrait, is_scans_model: bool) -> Section:
    if not trait.variants.height:
        return Section(trait.name, ["No variant was chosen."])
    table = trait.variants.with_row_index().with_columns(variant=pl.Series(trait.labels)).sort("scan_p_value")
    stem, scan = safe_file_name(trait.name), "scan" if is_scans_model else "scan (another model)"
    facts = {
        "Variants": table.height,
        "Converged": table["converged"].sum(),
        "Largest R-hat": table["r_hat"].max(),
        "Smallest ESS": int(table["ess"].to_numpy().min()),
        "Divergences": table["divergences"].sum(),
    }
    shown = table.select(
        "variant",
        pl.col("^posterior_.*$").name.replace("posterior_", ""),
        pl.Series("tail_probability", list(map(format_log10, table["log10_tail_probability"]))),
        *("mcse", pl.col("ess").cast(pl.Int64), "r_hat", "divergences", "converged"),
        pl.col("scan_posterior_mean", "scan_posterior_sd").name.replace("posterior_", ""),
    )
    first = table["variant"][0]
    blocks: list[Block] = [
        Facts(facts),
        Table(shown, "Each effect's posterior, by the scan's P. mcse is the Monte Carlo error of the mean."),
        Figure(f"{stem}.agreement", _agreement(table, scan), "Posterior means, with 95% intervals from the draws."),
    ]
    troubled = table.filter(~pl.col("converged") | (pl.col("divergences") > 0)).head(_MOST_TRACES_OF_TROUBLE)
    drawn = pl.concat([troubled, table]).unique("index", maintain_order=True).head(_MOST_TRACES)
    for row in drawn.iter_rows(named=True):
        caption = "{variant}: R-hat {r_hat:.3f}, ESS {ess:,.0f}, {divergences} divergences.".format(**row)
        caption += " The curve is a normal with the scan's mean and SD, and dashes mark the scan's 95% interval."
        figure = _trace(trait.effects[..., row["index"]], row, scan)
        blocks.append(Figure(f"{stem}.trace{row['index'] + 1}", figure, caption))
    rest = trait.parameters.filter(variant=first).drop("variant")
    return Section(trait.name, [*blocks, Table(rest, f"The other parameters, in the model with {first}.")])


def _agreement(table: pl.DataFrame, scan: str) -> Any:
    axes = new_axes(5, 4, margins=(0.8, 0.6, 0.2, 0.2))
    approximate = table["scan_posterior_mean"].to_numpy()
    axes.vlines(approximate, table["posterior_lower"].to_numpy(), table["posterior_upper"].to_numpy(), SKY, linewidth=1)
    axes.scatter(approximate, table["posterior_mean"].to_numpy(), 14, BLUE, zorder=3)
    axes.axline((table["posterior_mean"][0],) * 2, slope=1, color=GREY, linewidth=0.8)
    axes.set(xlabel=f"Posterior mean, {scan}", ylabel="Posterior mean, MCMC")
    return axes.figure


def _trace(effects: np.ndarray, row: dict[str, Any], scan: str) -> Any:
    axes = new_axes(8, 2.6, margins=(0.8, 0.55, 2.6, 0.35))
    stride = -(-effects.shape[1] // _DRAWS_SHOWN)
    axes.plot(np.arange(effects.shape[1])[::stride], effects[:, ::stride].T, linewidth=0.4, alpha=0.8)
    axes.set(xlabel="Saved draw", ylabel="Effect", xlim=(0, effects.shape[1]))
    axes.set_title(literal(row["variant"][:60]), loc="left", fontsize=10)

    side = axes.inset_axes((1.03, 0, 0.3, 1), sharey=axes)
    side.set_axis_off()
    side.stairs(*np.histogram(effects, 40, density=True), orientation="horizontal", fill=True, color=SKY, label="MCMC")
    mean, sd = row["scan_posterior_mean"], row["scan_posterior_sd"]
    if mean is not None and sd:
        z = np.linspace(-3.5, 3.5, 100)
        side.plot(np.exp(-(z**2) / 2) / (sd * np.sqrt(2 * np.pi)), mean + sd * z, color=VERMILION, label=scan)
        for end in ("lower", "upper"):
            side.axhline(row[f"scan_posterior_{end}"], xmax=0.6, color=VERMILION, linewidth=0.8, linestyle="--")
    side.legend(loc="upper left", bbox_to_anchor=(0.4, 1.18), frameon=False, fontsize=8, labelcolor=INK)
    return axes.figure
