"""What a report says about priors from a published GWAS."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from kinlocus.io.run_folder import safe_file_name
from kinlocus.report.blocks import Block, Figure
from kinlocus.report.charts import NEG_LOG10_P, ORANGE, VERMILION, Chart, Panels
from kinlocus.report.tables import counts_table

_PANELS = {
    "posterior_mean": "Posterior mean and 95% interval",
    "posterior_sd": "Posterior SD",
    "posterior_z": "Posterior mean / SD",
    "neg_log10_tail_probability": f"{NEG_LOG10_P[:-1]}tail probability",
}


def prior_blocks(facts: Mapping[str, Any]) -> list[Block]:
    """`facts` are those of a `PriorTable`."""
    return [
        "Prior: {file} ({dialect}), as the {model} model. It shapes the posterior, the tail probability and the Bayes "
        "factor. Beta, its SE and P come from this study alone.".format(**facts),
        *[counts_table(facts["rows"], "Rows of the prior file", "what became of them", "rows")] * bool(facts["rows"]),
    ]


def curve_blocks(trait: str, curves: pl.DataFrame) -> list[Block]:
    caption = (
        "The posterior of {} as its prior z varies. The grey line is the value at a prior z of 0, and dashed lines "
        "bound the range in which the prior weakens the evidence. A dot marks the published z. In a shaded "
        "range the data conflict with the prior."
    )
    return [
        Figure(f"{safe_file_name(trait)}.prior_curve.{number}", prior_chart(trait, curve), caption.format(name))
        for number, ((name,), curve) in enumerate(curves.group_by("id", maintain_order=True), start=1)
    ]


def prior_chart(trait: str, curve: pl.DataFrame) -> Panels:
    """`curve` has the rows of one variant."""
    z, is_published = curve["prior_z"].to_numpy(), curve["is_published"].to_numpy()
    at_zero, strength = np.abs(z).argmin(), curve["neg_log10_tail_probability"].to_numpy()
    weakening = z[strength <= strength[at_zero]]
    conflicts = np.flatnonzero(np.diff(curve["prior_conflict"].to_numpy() == 1, prepend=False, append=False))
    charts = [Chart(330, 190, x="Prior z", y=label) for label in _PANELS.values()]
    charts[0].title = f"{trait}: {curve['id'][0]}, allele {curve['effect_allele'][0]}"
    charts[0].band(z, curve["posterior_lower"], curve["posterior_upper"])
    for chart, column in zip(charts, _PANELS, strict=True):
        values, chart.x.limits = curve[column].to_numpy(), (z[0], z[-1])
        for first, after in conflicts.reshape(-1, 2):
            chart.shade(z[first], z[after - 1], ORANGE)
        chart.horizontal(values[at_zero])
        for end in weakening[[0, -1]] if len(weakening) > 1 else ():
            if z[0] < end < z[-1]:
                chart.vertical(end, dashed=True)
        chart.line(z, values)
        chart.name(z, values, (f"Prior z {prior:.3g}: {value:.3g}" for prior, value in zip(z, values, strict=True)))
        chart.points(z[is_published], values[is_published], VERMILION, size=8)
    return Panels([charts[:2], charts[2:]])
