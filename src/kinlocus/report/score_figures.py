"""Figures of a scan of scores. Tables come sorted by P, and have a label in `score`."""

import math
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from kinlocus.report.figures import BLUE, GREY, INK, ORANGE, VERMILION, literal, new_axes
from kinlocus.scores.association import POLYGENIC, SINGLE_LOCUS, UNCONFIRMED
from kinlocus.scores.significance import size_of_z

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STYLES = {None: (GREY, "o"), UNCONFIRMED: (ORANGE, "s"), SINGLE_LOCUS: (VERMILION, "D"), POLYGENIC: (BLUE, "o")}
_MOST_RANKED, _MOST_LABELLED, _LONGEST_LABEL = 20, 50, 40


def ranked_scores(rows: pl.DataFrame, threshold: float) -> "Figure":
    shown = rows.head(_MOST_RANKED).with_row_index("rank")
    labels = _labels(shown["score"])
    axes = new_axes(8, 1 + 0.22 * shown.height, margins=(_room(labels), 0.55, 0.2, 0.4))
    axes.hlines(shown["rank"], 0, shown["z"], color=GREY, linewidth=0.6)
    _points(axes, shown, "z", "rank")
    limit = float(size_of_z(np.array(-math.log10(threshold))))
    for z in (-limit, 0, limit):
        axes.axvline(z, color=GREY, linestyle="--" if z else "-", linewidth=0.8)
    axes.set(xlabel="z", ylim=(shown.height - 0.3, -0.7), yticks=[])
    _label_rows(axes, labels)
    return axes.figure  # type: ignore[return-value]


def discovery_against_replication(rows: pl.DataFrame) -> "Figure":
    axes = new_axes(6, 4.4, margins=(0.75, 0.55, 0.2, 0.4))
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.axvline(0, color=GREY, linewidth=0.8)
    _points(axes, rows, "z_discovery", "z_replication")
    axes.set(xlabel="z in discovery", ylabel="z in replication")
    return axes.figure  # type: ignore[return-value]


def correlation_map(clusters: pl.DataFrame, correlations: pl.DataFrame) -> "Figure":
    count = clusters.height
    named = clusters["score"] + " (" + clusters["evidence"] + ")"
    labels = _labels(named, _LONGEST_LABEL + 15) if count <= _MOST_LABELLED else []
    side, left = min(2 + 0.15 * count, 6.5), _room(labels)
    axes = new_axes(left + side + 0.9, side + 0.4, margins=(left, 0.2, 0.9, 0.2))
    _heat_map(axes, correlations["r"].to_numpy().reshape(count, count), 1, "r")
    edges = np.cumsum([0, *clusters["cluster"].rle().struct["len"]]) - 0.5
    first, last, gap = edges[:-1], edges[1:], np.full(len(edges) - 1, np.nan)
    corners = [first, last, last, first, first, gap], [first, first, last, last, first, gap]
    axes.plot(*(np.column_stack(values).ravel() for values in corners), color=INK, linewidth=1)
    _label_rows(axes, labels, bold=clusters["representative"].to_list())
    return axes.figure  # type: ignore[return-value]


def traits_by_outcomes(rows: pl.DataFrame) -> "Figure":
    traits = rows.sort("neg_log10_p", descending=True, nulls_last=True).unique(
        "trait", keep="first", maintain_order=True
    )
    traits, outcomes = (
        traits.head(_MOST_LABELLED if traits["q_value"].lt(0.05).sum() > _MOST_RANKED else _MOST_RANKED),
        rows["outcome"].unique(maintain_order=True),
    )
    cells = rows.select(
        pl.col("trait").cast(pl.Enum(traits["trait"]), strict=False).to_physical(),
        pl.col("outcome").cast(pl.Enum(outcomes)).to_physical(),
        "z",
        "q_value",
        "evidence",
    ).drop_nulls(["trait", "z"])
    z = np.full((traits.height, len(outcomes)), np.nan)
    z[cells["trait"], cells["outcome"]] = cells["z"]
    labels, headings = _labels(traits["score"]), _labels(outcomes) if len(outcomes) <= _MOST_LABELLED else []
    left, bottom = _room(labels), _room(headings)
    width, height = min(1 + 0.3 * len(outcomes), 8), 0.6 + 0.18 * traits.height
    axes = new_axes(left + width + 0.9, bottom + height + 0.2, margins=(left, bottom, 0.9, 0.2))
    _heat_map(axes, z, float(np.clip(np.abs(np.nan_to_num(z)).max(), 3, 10)), "z")
    for kind, (_, marker) in _STYLES.items():
        found = cells.filter(
            pl.col("evidence") == kind if kind else pl.col("evidence").is_null() & (pl.col("q_value") < 0.05)
        )
        axes.plot(
            found["outcome"], found["trait"], marker, markersize=6 if kind else 3, color="white", markeredgecolor=INK
        )
    axes.set_xticks(range(len(headings)), headings, rotation=90)
    _label_rows(axes, labels)
    return axes.figure  # type: ignore[return-value]


def _points(axes: "Axes", rows: pl.DataFrame, x: str, y: str) -> None:
    for kind, (colour, marker) in _STYLES.items():
        if (own := rows.filter(pl.col("evidence").eq_missing(kind))).height:
            axes.plot(
                own[x], own[y], marker, color=colour, markersize=5 if kind else 3.5, label=kind or "not significant"
            )
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, fontsize=9, handletextpad=0, borderaxespad=0.2
    )


def _heat_map(axes: "Axes", values: np.ndarray, limit: float, quantity: str) -> None:
    image = axes.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    axes.set(xticks=[], yticks=[], facecolor=GREY)
    axes.set_autoscale_on(False)
    box, width = axes.get_position(), axes.figure.get_figwidth()  # type: ignore[union-attr]
    scale = axes.figure.add_axes((box.x1 + 0.12 / width, box.y0, 0.12 / width, box.height))
    axes.figure.colorbar(image, cax=scale, ticks=[-round(limit), 0, round(limit)], label=quantity)


def _label_rows(axes: "Axes", labels: list[str], bold: list[bool] | None = None) -> None:
    """Plain texts, which take a fraction of the time of as many ticks."""
    for row, label in enumerate(labels):
        style = {"ha": "right", "va": "center", "fontsize": 8, "fontweight": "bold" if bold and bold[row] else "normal"}
        axes.text(-0.012, row, label, transform=axes.get_yaxis_transform(), color=INK, **style)  # type: ignore[arg-type]


def _labels(names: pl.Series, longest: int = _LONGEST_LABEL) -> list[str]:
    """Long names lose their middle, since a biobank's often differ only at the end."""
    half = longest // 2
    return [literal(name if len(name) <= longest else f"{name[:half]}\u2026{name[1 - half :]}") for name in names]


def _room(labels: list[str]) -> float:
    """Inches."""
    return 0.35 + 0.068 * max(map(len, labels), default=0)
