"""Charts as a matplotlib figure, to edit or to save as PDF, EPS or TIFF."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from kinlocus.report.charts.chart import Chart, Guide
from kinlocus.report.charts.colours import GREY, diverging_pixels
from kinlocus.report.charts.layout import LABEL_SIZE, SHADE_OPACITY, TICK_SIZE, TITLE_SIZE, lay_out
from kinlocus.report.charts.marks import Lines, Mark, Pixels, Points, Polygons, Texts
from kinlocus.report.charts.scales import scales

_POINTS_PER_PIXEL = 0.75
_MARKERS = {"circle": "o", "square": "s", "diamond": "D", "triangle": "^"}
_ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}


class _SelfShowingFigure(Figure):
    """A notebook shows a plain figure only once pyplot is in use."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=96)
        return buffer.getvalue()


def to_figure(grid: list[list[Chart]]) -> Figure:
    scene = lay_out(grid)
    figure = _SelfShowingFigure((scene.width / 96, scene.height / 96), dpi=144, layout="constrained")
    cells = figure.add_gridspec(
        len(grid),
        len(widest := max(grid, key=len)),
        height_ratios=[row[0].height for row in grid],
        width_ratios=[chart.width for chart in widest],
    )
    for down, row in enumerate(grid):
        for across, chart in enumerate(row):
            _fill(figure.add_subplot(cells[down, across]), chart)
    return figure


def _fill(axes: Axes, chart: Chart) -> None:
    keys = {getattr(mark, "label", ""): _draw(axes, mark) for mark in chart.marks}
    keys.pop("", None)
    for axis, given, scale in zip((axes.xaxis, axes.yaxis), (chart.x, chart.y), scales(chart), strict=True):
        letter = "x" if axis is axes.xaxis else "y"
        axes.set(**{f"{letter}scale": "log" if scale.log else "linear", f"{letter}lim": (scale.first, scale.last)})
        axis.set_label_text(_literal(given.label), fontsize=LABEL_SIZE * _POINTS_PER_PIXEL)
        if given.ticks is not None:
            axis.set_ticks(
                list(scale.ticks), list(map(_literal, scale.ticks.values())), rotation=90 * given.upright_ticks
            )
            for at, tick in zip(scale.ticks, axis.get_ticklabels(), strict=True):
                tick.set_fontweight("bold" if at in given.bold_ticks else "normal")
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    size = TICK_SIZE * _POINTS_PER_PIXEL
    axes.tick_params(color=GREY, labelsize=size)
    axes.set_title(_literal(chart.title), loc="left", fontsize=TITLE_SIZE * _POINTS_PER_PIXEL, fontweight="bold")
    if keys:
        axes.legend(keys.values(), map(_literal, keys), fontsize=size, edgecolor="none")
    if chart.colour_scale:
        limit, label = chart.colour_scale
        shades = ListedColormap(diverging_pixels(np.linspace(-1, 1, 255), 1) / 255)
        axes.figure.colorbar(ScalarMappable(Normalize(-limit, limit), shades), ax=axes, label=_literal(label))


def _draw(axes: Axes, mark: Mark | Guide) -> Any:
    style: dict[str, Any]
    dashes = "--" if getattr(mark, "dashed", False) else "-"
    match mark:
        case Points():
            style = {"markeredgecolor": mark.outline or "none", "markersize": mark.size * _POINTS_PER_PIXEL}
            return axes.plot(mark.x, mark.y, _MARKERS[mark.shape], color=mark.colour, alpha=mark.opacity, **style)[0]
        case Lines():
            style = {"linewidths": mark.width * _POINTS_PER_PIXEL, "linestyles": dashes, "alpha": mark.opacity}
            return axes.add_collection(LineCollection(list(np.dstack([mark.x, mark.y])), colors=mark.colour, **style))
        case Polygons():
            corners = list(np.dstack([mark.x, mark.y]))
            return axes.add_collection(PolyCollection(corners, facecolors=mark.colour, alpha=mark.opacity))
        case Pixels():
            axes.imshow(mark.rgb, aspect="auto", interpolation="nearest")
        case Texts():
            style = {"color": mark.colour, "size": mark.size * _POINTS_PER_PIXEL, "ha": _ALIGNMENTS[mark.anchor]}
            for x, y, text in zip(mark.x, mark.y, mark.texts, strict=True):
                axes.text(x, y, _literal(text), va="center", **style)
        case Guide(shaded_to=None):
            style = {"color": mark.colour, "linestyle": dashes, "linewidth": _POINTS_PER_PIXEL}
            if mark.slope:
                return axes.axline((0, mark.at), slope=mark.slope, **style)
            return (axes.axvline if mark.slope is None else axes.axhline)(mark.at, **style)
        case Guide(shaded_to=end) if end is not None:
            return axes.axvspan(mark.at, end, color=mark.colour, alpha=SHADE_OPACITY, linewidth=0)
    return None


def _literal(text: str) -> str:
    """matplotlib would read dollar signs as mathematics."""
    return text.replace("$", r"\$")
