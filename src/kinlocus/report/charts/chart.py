"""A chart: marks on a pair of axes. Values are numbers, lists, arrays or polars columns; missing ones are left out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kinlocus.report.charts.colours import BLUE, GREY, INK, diverging_pixels
from kinlocus.report.charts.marks import Anchor, Lines, Mark, Names, Pixels, Points, Polygons, Scene, Shape, Texts

_LONGEST_LABEL, _LONGEST_AXIS_LABEL = 48, 70


@dataclass
class Axis:
    label: str = ""
    limits: tuple[float | None, float | None] = (None, None)
    """From left to right, or bottom to top. None follows the data."""
    ticks: Mapping[float, str] | None = None
    """None chooses round numbers."""
    log: bool = False
    bold_ticks: frozenset[float] = frozenset()
    upright_ticks: bool = False


@dataclass(frozen=True)
class Guide:
    """A line or a shaded range across the whole chart. It is upright if `slope` is None."""

    at: float
    slope: float | None
    colour: str
    dashed: bool = False
    label: str = ""
    shaded_to: float | None = None


class Plot:
    """Shows itself in a notebook. `save` writes a file, and `to_matplotlib` gives a figure to edit."""

    def grid(self) -> list[list[Chart]]:
        raise NotImplementedError

    def scene(self) -> Scene:
        from kinlocus.report.charts.layout import lay_out

        return lay_out(self.grid())

    def save(self, path: Path | str) -> None:
        """The format follows the ending: .svg, .png, or any other that matplotlib writes, such as .pdf or .tiff."""
        from kinlocus.report.charts.png import to_png
        from kinlocus.report.charts.svg import to_svg

        path = Path(path).expanduser()
        if path.suffix.lower() == ".svg":
            path.write_text(to_svg(self.scene()), encoding="utf-8")
        elif path.suffix.lower() == ".png":
            path.write_bytes(to_png(self.scene(), dots_per_pixel=4))
        else:
            self.to_matplotlib().savefig(path, dpi=300)

    def to_matplotlib(self) -> Any:
        from kinlocus.report.charts.matplotlib_figure import to_figure

        return to_figure(self.grid())

    def _repr_svg_(self) -> str:
        from kinlocus.report.charts.svg import to_svg

        return to_svg(self.scene(), with_names=True)

    def __repr__(self) -> str:
        first = self.grid()[0][0]
        return f"<plot of {first.title or first.y.label or first.x.label}: .save(path), .to_matplotlib()>"


@dataclass(repr=False)
class Panels(Plot):
    """Rows of charts, with their plotting areas aligned. Give equal `x.limits` to those that share an axis."""

    rows: list[list[Chart]]

    def grid(self) -> list[list[Chart]]:
        return self.rows


class Chart(Plot):
    """`width` and `height` are the plotting area's, at 96 pixels an inch. The margins fit the labels.

    A mark's `label` goes in the legend, and its `names` are shown under the cursor. All text is taken literally.
    """

    def __init__(self, width: float = 420, height: float = 280, *, title: str = "", x: str = "", y: str = "") -> None:
        self.width, self.height, self.title = round(width), round(height), title
        self.x, self.y = Axis(shorten(x, _LONGEST_AXIS_LABEL)), Axis(shorten(y, _LONGEST_AXIS_LABEL))
        self.marks: list[Mark | Guide] = []
        self.colour_scale: tuple[float, str] | None = None

    def grid(self) -> list[list[Chart]]:
        return [[self]]

    def points(
        self,
        x: Any,
        y: Any,
        colour: str = BLUE,
        *,
        size: float = 6,
        shape: Shape = "circle",
        outline: str | None = None,
        opacity: float = 1,
        label: str = "",
        names: Iterable[str] | None = None,
    ) -> None:
        x, y = _numbers(x, y)
        self.marks.append(Points(x, y, colour, size, shape, outline, opacity, label))
        self.name(x, y, names)

    def name(self, x: Any, y: Any, names: Iterable[str] | None) -> None:
        """Names places without drawing them. A name may have several lines."""
        if names is not None:
            x, y = _numbers(x, y)
            self.marks.append(Names(x, y, list(names)))

    def line(
        self,
        x: Any,
        y: Any,
        colour: str = BLUE,
        *,
        width: float = 1.6,
        dashed: bool = False,
        opacity: float = 1,
        label: str = "",
    ) -> None:
        x, y = _numbers(x, y)
        known = np.isfinite(x + y)
        self.marks.append(Lines(x[None, known], y[None, known], colour, width, dashed, opacity, label))

    def segments(
        self, x0: Any, y0: Any, x1: Any, y1: Any, colour: str = BLUE, *, width: float = 1.4, label: str = ""
    ) -> None:
        x0, y0, x1, y1 = _numbers(x0, y0, x1, y1)
        self.marks.append(Lines(np.c_[x0, x1], np.c_[y0, y1], colour, width, label=label))

    def boxes(
        self,
        x0: Any,
        y0: Any,
        x1: Any,
        y1: Any,
        colour: str = BLUE,
        *,
        opacity: float = 1,
        label: str = "",
        names: Iterable[str] | None = None,
    ) -> None:
        """Rectangles between opposite corners: bars, bins or exons."""
        x0, y0, x1, y1 = _numbers(x0, y0, x1, y1)
        self.marks.append(Polygons(np.c_[x0, x1, x1, x0], np.c_[y0, y0, y1, y1], colour, None, opacity, label))
        self.name((x0 + x1) / 2, (y0 + y1) / 2, names)

    def band(self, x: Any, low: Any, high: Any, colour: str = BLUE, *, opacity: float = 0.2, label: str = "") -> None:
        x, low, high = _numbers(x, low, high)
        x, low, high = (each[np.isfinite(x + low + high)] for each in (x, low, high))
        self.marks.append(Polygons(np.r_[x, x[::-1]][None], np.r_[low, high[::-1]][None], colour, None, opacity, label))

    def text(self, x: Any, y: Any, texts: str | Iterable[str], colour: str = INK, *, anchor: Anchor = "middle") -> None:
        x, y = _numbers(x, y)
        self.marks.append(Texts(x, y, [texts] if isinstance(texts, str) else list(texts), colour, 11, anchor))

    def horizontal(self, y: float, colour: str = GREY, *, dashed: bool = False, label: str = "") -> None:
        self.marks.append(Guide(y, 0, colour, dashed, label))

    def vertical(self, x: float, colour: str = GREY, *, dashed: bool = False, label: str = "") -> None:
        self.marks.append(Guide(x, None, colour, dashed, label))

    def sloped(
        self, intercept: float, slope: float, colour: str = GREY, *, dashed: bool = False, label: str = ""
    ) -> None:
        self.marks.append(Guide(intercept, slope, colour, dashed, label))

    def shade(self, x0: float, x1: float, colour: str, *, label: str = "") -> None:
        self.marks.append(Guide(x0, None, colour, label=label, shaded_to=x1))

    def heat_map(self, values: np.ndarray, limit: float, label: str) -> None:
        """`values[row, column]` at x = column and y = row, on a scale from -limit to limit. Follow it with `rows`."""
        height, width = values.shape
        self.marks.append(Pixels(np.r_[0, width] - 0.5, np.r_[0, height] - 0.5, diverging_pixels(values, limit)))
        self.x.limits, self.y.limits, self.x.ticks, self.y.ticks = (-0.5, width - 0.5), (height - 0.5, -0.5), {}, {}
        self.colour_scale = limit, label

    def rows(self, labels: Iterable[str], bold: Iterable[bool] = ()) -> None:
        """Labels y = 0, 1, ... from the top down. Allow about 18 pixels of height for each."""
        labels = list(labels)
        self.y.limits, self.y.ticks = (len(labels) - 0.5, -0.5), _category_ticks(labels)
        self.y.bold_ticks = frozenset(row for row, is_bold in enumerate(bold) if is_bold)

    def columns(self, labels: Iterable[str], *, upright: bool = True) -> None:
        """Labels x = 0, 1, ... from the left."""
        labels = list(labels)
        self.x.limits, self.x.ticks, self.x.upright_ticks = (-0.5, len(labels) - 0.5), _category_ticks(labels), upright


def shorten(text: str, longest: int = _LONGEST_LABEL) -> str:
    """Long names lose their middle, since a biobank's often differ only at the end."""
    half = longest // 2
    return text if len(text) <= longest else f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[1 - half :]}"


def _category_ticks(labels: Sequence[str]) -> dict[float, str]:
    return {at: shorten(str(label)) for at, label in enumerate(labels)}


def _numbers(*values: Any) -> tuple[np.ndarray, ...]:
    return tuple(np.broadcast_arrays(*(np.atleast_1d(np.asarray(each, dtype=float)) for each in values)))
