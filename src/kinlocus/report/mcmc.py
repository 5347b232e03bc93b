"""The report of `kinlocus mcmc`: traces and densities beside the scan's approximation."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kinlocus.io.run_folder import RunFolder, safe_file_name
from kinlocus.report.blocks import Block, Facts, Figure, Section
from kinlocus.report.charts import BLUE, GREEN, ORANGE, PURPLE, SKY, VERMILION, Chart, Panels, Plot, Plots
from kinlocus.report.citations import cite
from kinlocus.report.intervals import interval_chart
from kinlocus.report.numbers import counted, format_log10, format_value
from kinlocus.report.page import write_page
from kinlocus.report.privacy import private_note, without_private
from kinlocus.report.tables import readable
from kinlocus.report.wording import failure_sentences, paragraph

_MOST_TRACES, _MOST_TRACES_OF_TROUBLE, _DRAWS_SHOWN, _CHAINS_SHOWN = 6, 3, 400, 8
_MOST_INTERVALS, _MOST_DENSITIES, _DENSITIES_IN_ROW = 20, 12, 4
_CHAIN_COLOURS = (BLUE, ORANGE, GREEN, PURPLE)
_CAPTIONS = {
    "posteriors": "Posterior means and 95% highest-density intervals, by the scan's P.",
    "agreement": "Posterior means against the scan's, with 95% intervals from the draws.",
    "parameters": "Posteriors of the other parameters, in the model with the first variant. The central 95% is darker.",
}


class SampledTrait(NamedTuple):
    name: str
    variants: pl.DataFrame
    parameters: pl.DataFrame
    draws: Any
    """Arrays of [chains, draws, variants, ...]: `effect`, then the others in the order of `parameters`."""
    labels: list[str]


def trait_plots(trait: SampledTrait, is_scans_model: bool = True) -> Plots:
    return _plots(trait, _ranked(trait), is_scans_model) if trait.variants.height else Plots()


def _plots(trait: SampledTrait, table: pl.DataFrame, is_scans_model: bool) -> Plots:
    scan = "scan" if is_scans_model else "scan (another model)"
    best = table.head(_MOST_INTERVALS)
    estimates = best.select("posterior_mean", "posterior_lower", "posterior_upper")
    makers: dict[str, Callable[[], Plot]] = {
        "posteriors": partial(interval_chart, best["variant"], estimates, "Effect of one allele", trait.name),
        "agreement": partial(_agreement, table, scan),
    }
    draws = trait.draws if isinstance(trait.draws, dict) else {"effect": trait.draws}
    if len(draws) > 1:
        makers["parameters"] = partial(_parameters, trait, table["index"][0])
    for row in table.iter_rows(named=True):
        makers[f"trace_{row['variant']}"] = partial(_trace, draws["effect"][..., row["index"]], row, scan)
    return Plots(makers)


def write_mcmc_report(
    run: RunFolder,
    traits: list[SampledTrait],
    notes: list[str],
    *,
    is_scans_model: bool,
    model_methods: str = "",
    failures: Mapping[str, str] | None = None,
) -> None:
    """`notes` say how the model relates to the scan's, and `model_methods` describes it for a paper."""
    if run.path is None:
        return
    sampled = [trait for trait in traits if trait.variants.height]
    sections = [_section(trait, is_scans_model) for trait in sampled]
    care = failure_sentences(failures or {}) + ([] if is_scans_model else notes)
    care += [each for trait in sampled for each in private_note(trait.name, _ranked(trait), "variant", "its table")]
    methods = paragraph(model_methods, _sampling_methods(run.settings, sampled)) if sampled else ""
    found = [*map(_finding, traits), *(notes if is_scans_model else [])]
    write_page(run, "Exact posteriors", sections, found=found, care=care, methods=methods)


def _ranked(trait: SampledTrait) -> pl.DataFrame:
    table = trait.variants.with_row_index().with_columns(variant=pl.Series(trait.labels))
    table = table.rename({f"scan_{name}": name for name in ("effect_allele_frequency", "n")}, strict=False)
    return table.sort("scan_p_value", "log10_tail_probability", nulls_last=True, maintain_order=True)


def _finding(trait: SampledTrait) -> str:
    if not trait.variants.height:
        return f"{trait.name}: no variant was chosen."
    table = _ranked(trait)
    count = (
        f"{trait.name}: the chains converged for {table['converged'].sum():,} of {counted(table.height, 'variant')}."
    )
    if without_private(table.head(1)).is_empty():
        return count
    best = table.row(0, named=True)
    effect = "an effect of {posterior_mean:.3g} (95% interval {posterior_lower:.3g} to {posterior_upper:.3g})"
    return paragraph(
        count,
        f"The strongest in the scan, {best['variant']}, has {effect.format(**best)} for each {best['effect_allele']} "
        f"allele, and a tail probability of {format_log10(best['log10_tail_probability'])}.",
        "Its chains did not converge." * (not best["converged"]),
    )


def _sampling_methods(settings: Mapping[str, Any], traits: list[SampledTrait]) -> str:
    table = pl.concat(trait.variants.select("r_hat", "ess", "divergences") for trait in traits)
    choices = [f"had P at most {format_value(settings['p'])} in the scan"] if settings["p"] else []
    choices += ["were named in a list"] * (settings["extract"] is not None)
    return (
        f"For variants that {' and '.join(choices)}, the posterior was sampled one variant at a time by Hamiltonian "
        f"Monte Carlo {cite('hmc')} in {settings['chains']} chains. Sampling went on until the rank-normalised split "
        f"R-hat {cite('r_hat')} was at most 1.01 and the effect had {settings['min_ess']:,} effective draws, or for "
        f"{settings['max_draws']:,} draws a chain. The largest R-hat was {table['r_hat'].to_numpy().max():.3f} and the "
        f"smallest effective sample size of an effect {table['ess'].to_numpy().min():,.0f}, with "
        f"{counted(int(table['divergences'].sum()), 'divergent transition')}. Effects are posterior means with 95% "
        "highest-density intervals, and the tail probability is twice the posterior mass on the far side of zero."
    )


def _section(trait: SampledTrait, is_scans_model: bool) -> Section:
    table, stem = _ranked(trait), safe_file_name(trait.name)
    facts = {
        "Variants": table.height,
        "Converged": table["converged"].sum(),
        "Largest R-hat": f"{table['r_hat'].to_numpy().max():.3f}",
        "Smallest ESS": int(table["ess"].to_numpy().min()),
        "Divergences": table["divergences"].sum(),
    }
    if (table := without_private(table)).is_empty():
        return Section(trait.name, [Facts(facts)])
    plots = _plots(trait, table, is_scans_model)
    shown = table.select(
        "variant",
        pl.col("^posterior_.*$").name.replace("posterior_", ""),
        pl.col("log10_tail_probability").map_elements(format_log10, pl.String).alias("tail_probability"),
        *("mcse", pl.col("ess").cast(pl.Int64), "r_hat", "divergences", "converged"),
        pl.col("scan_posterior_mean", "scan_posterior_sd").name.replace("posterior_", ""),
    )
    blocks: list[Block] = [
        Facts(facts),
        readable(shown, "Each effect's posterior, by the scan's P. MCSE is the Monte Carlo error of the mean."),
        *(Figure(f"{stem}.{name}", plots[name], caption) for name, caption in _CAPTIONS.items() if name in plots),
    ]
    first = table["variant"][0]
    rest = trait.parameters.filter(variant=first).drop("variant")
    rest = rest.with_columns(pl.col("kind").str.replace("_", " "), pl.col("ess").cast(pl.Int64, strict=False))
    blocks.append(readable(rest, f"The other parameters, in the model with {first}."))
    troubled = table.filter(~pl.col("converged") | (pl.col("divergences") > 0)).head(_MOST_TRACES_OF_TROUBLE)
    drawn = pl.concat([troubled, table]).unique("index", maintain_order=True).head(_MOST_TRACES)
    for row in drawn.iter_rows(named=True):
        caption = "R-hat {r_hat:.3f}, ESS {ess:,.0f}, {divergences} divergences.".format(**row)
        caption += " The curve is a normal with the scan's mean and SD, and dashes mark the scan's 95% interval."
        blocks.append(Figure(f"{stem}.trace{row['index'] + 1}", plots[f"trace_{row['variant']}"], caption))
    return Section(trait.name, blocks)


def _agreement(table: pl.DataFrame, scan: str) -> Chart:
    chart, approximate = (
        Chart(340, 280, x=f"Posterior mean, {scan}", y="Posterior mean, MCMC"),
        table["scan_posterior_mean"],
    )
    chart.sloped(0, 1)
    chart.segments(approximate, table["posterior_lower"], approximate, table["posterior_upper"], SKY)
    chart.points(approximate, table["posterior_mean"], names=table["variant"])
    return chart


def _parameters(trait: SampledTrait, variant: int) -> Panels:
    draws = np.dstack([values[:, :, variant] for name, values in trait.draws.items() if name != "effect"])
    rows = trait.parameters.filter(variant=trait.labels[variant]).head(_MOST_DENSITIES)
    charts = []
    for at, row in enumerate(rows.iter_rows(named=True)):
        kind = row["kind"].replace("_", " ")
        is_plain = row["kind"] in ("coefficient", row["parameter"])
        chart = Chart(210, 70, x=row["parameter"] if is_plain else f"{kind} {row['parameter']}")
        heights, edges = np.histogram(draws[..., at], 40, tuple(np.quantile(draws[..., at], [0.001, 0.999])))
        centres = (edges[1:] + edges[:-1]) / 2
        x = np.sort(np.r_[centres, row["lower"], row["upper"]])
        y, inside = (
            np.interp(x, centres, np.convolve(heights, [1, 3, 4, 3, 1], "same")),
            (x >= row["lower"]) & (x <= row["upper"]),
        )
        chart.band(x, 0, y)
        chart.band(x[inside], 0, y[inside], opacity=0.45)
        chart.line(x, y)
        chart.y.limits, chart.y.ticks = (0, None), {}
        charts.append(chart)
    return Panels([charts[at : at + _DENSITIES_IN_ROW] for at in range(0, len(charts), _DENSITIES_IN_ROW)])


def _trace(effects: np.ndarray, row: dict[str, Any], scan: str) -> Panels:
    trace, side = Chart(340, 140, title=row["variant"], x="Saved draw", y="Effect"), Chart(110, 140, x="Density")
    shown = np.arange(0, effects.shape[1], -(-effects.shape[1] // _DRAWS_SHOWN))
    for number, chain in enumerate(effects[:_CHAINS_SHOWN]):
        trace.line(shown, chain[shown], _CHAIN_COLOURS[number % len(_CHAIN_COLOURS)], width=0.5, opacity=0.8)
    heights, edges = np.histogram(effects, 40, density=True)
    side.boxes(0, edges[:-1], heights, edges[1:], SKY, label="MCMC")
    mean, sd, ends = row["scan_posterior_mean"], row["scan_posterior_sd"], [edges[0], edges[-1]]
    if mean is not None and sd:
        z = np.linspace(-3.5, 3.5, 100)
        side.line(np.exp(-(z**2) / 2) / (sd * np.sqrt(2 * np.pi)), mean + sd * z, VERMILION, label=scan)
        for end in ("lower", "upper"):
            side.horizontal(row[f"scan_posterior_{end}"], VERMILION, dashed=True)
        ends += [mean - 3.5 * sd, mean + 3.5 * sd]
    trace.y.limits = side.y.limits = min(ends), max(ends)
    trace.x.limits, side.x.limits, side.x.ticks, side.y.ticks = (0, effects.shape[1]), (0, None), {}, {}
    return Panels([[trace, side]])
