"""What a report says about priors from a published GWAS."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from kinlocus.io.run_folder import safe_file_name
from kinlocus.report.figures import BLUE, GREY, ORANGE, VERMILION, literal, new_panels
from kinlocus.report.page import Block, Figure, Table

if TYPE_CHECKING:
    import matplotlib.figure

_PANELS = {
    "posterior_mean": "Posterior mean and 95% interval",
    "posterior_sd": "Posterior SD",
    "posterior_z": "Posterior mean / SD",
    "neg_log10_tail_probability": "-log10 tail probability",
}


def prior_blocks(facts: Mapping[str, Any]) -> list[Block]:
    """`facts` are those of a `PriorTable`."""
    rows = pl.DataFrame({"What became of them": list(facts["rows"]), "Rows": list(facts["rows"].values())})
    return [
        "Prior: {file} ({dialect}), as the {model} model. It shapes the posterior, the tail probability and the Bayes "
        "factor. Beta, its SE and P come from this study alone.".format(**facts),
        Table(rows, "Rows of the prior file"),
    ]


def curve_blocks(trait: str, curves: pl.DataFrame) -> list[Block]:
    caption = (
        "The posterior of {} as its prior z varies. The grey line is the value at a prior z of 0, and between the "
        "dashed lines the prior weakens the evidence. The dot is the published z. In the shaded range the data "
        "conflict with the prior."
    )
    return [
        Figure(
            f"{safe_file_name(trait)}.prior_curve.{number}",
            _draw(curve, f"{trait}: {name}, allele {curve['effect_allele'][0]}"),
            caption.format(name),
        )
        for number, ((name,), curve) in enumerate(curves.group_by("id", maintain_order=True), start=1)
    ]


def _draw(curve: pl.DataFrame, title: str) -> "matplotlib.figure.Figure":
    figure, panels = new_panels(8.5, 5.6, 2, 2)
    figure.suptitle(literal(title), fontsize=11)
    z, is_published = curve["prior_z"].to_numpy(), curve["is_published"].to_numpy()
    at_zero, strength = np.abs(z).argmin(), curve["neg_log10_tail_probability"].to_numpy()
    weakening = z[strength <= strength[at_zero]]
    for axes, (column, label) in zip(panels, _PANELS.items(), strict=True):
        values, conflict = curve[column].to_numpy(), curve["prior_conflict"].to_numpy() == 1
        axes.fill_between(z, 0, 1, conflict, color=ORANGE, alpha=0.12, lw=0, transform=axes.get_xaxis_transform())
        axes.axhline(values[at_zero], color=GREY, lw=1)
        for end in weakening[[0, -1]] if len(weakening) > 1 else ():
            if z[0] < end < z[-1]:
                axes.axvline(end, color=GREY, lw=1, ls="--")
        axes.plot(z, values, color=BLUE)
        axes.plot(z[is_published], values[is_published], "o", color=VERMILION)
        axes.set(xlabel="Prior z", ylabel=label, xlim=(z[0], z[-1]))
    panels[0].fill_between(z, curve["posterior_lower"], curve["posterior_upper"], color=BLUE, alpha=0.15, lw=0)
    return figure
