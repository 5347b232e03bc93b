"""Places charts, their axes and their legends on a page of pixels."""

from dataclasses import replace
from typing import Any

import numpy as np

from kinlocus.report.charts.chart import Chart, Guide, shorten
from kinlocus.report.charts.colours import GREY, INK, diverging_pixels
from kinlocus.report.charts.marks import Lines, Mark, Names, Pixels, Points, Polygons, Scene, Texts, Window
from kinlocus.report.charts.png import text_width
from kinlocus.report.charts.scales import Scale, scales

TICK_SIZE, LABEL_SIZE, TITLE_SIZE = 11, 12, 13
SHADE_OPACITY = 0.14
_EDGE, _LINE, _TICK, _KEY = 8, 18, 4, 20
_COLOUR_SCALE_WIDTH = 58
_BLEED = 4  # Marks on the edge of the plotting area show whole.


def lay_out(grid: list[list[Chart]]) -> Scene:
    frames = [[_Frame(chart) for chart in row] for row in grid]
    columns = [[row[at] for row in frames if at < len(row)] for at in range(max(map(len, frames)))]
    lefts, width = [], 0
    for column in columns:
        lefts.append(width + max(frame.left for frame in column))
        width = lefts[-1] + max(frame.chart.width + frame.right for frame in column)
    windows, furniture, height = [], [], 0
    for row in frames:
        margin = max(frame.top for frame in row)
        top = height + margin
        height = top + max(frame.chart.height + frame.bottom for frame in row)
        for frame, left in zip(row, lefts, strict=False):
            size = frame.chart.width + 2 * _BLEED, frame.chart.height + 2 * _BLEED
            windows.append(Window(left - _BLEED, top - _BLEED, *size, _moved(frame.marks(), _BLEED, _BLEED)))
            furniture += _moved(frame.furniture(margin), left, top)
    return Scene(width, height, [*windows, Window(0, 0, width, height, furniture)])


def _moved(marks: list[Mark], across: float, down: float) -> list[Mark]:
    return [replace(mark, x=mark.x + across, y=mark.y + down) for mark in marks]


class _Frame:
    """One chart with its margins. Pixels count from the top left corner of the plotting area."""

    def __init__(self, chart: Chart) -> None:
        self.chart = chart
        self.x, self.y = scales(chart)
        self.legend, self.legend_lines = self._legend()
        self.title = shorten(chart.title, max(chart.width // 8, 34))
        self.y_ticks_width = _widest(self.y, bold=bool(chart.y.bold_ticks))
        self.x_ticks_height = _widest(self.x) if chart.x.upright_ticks else 14 * bool(self.x.ticks)
        self.left = _EDGE + (_LINE + 2) * bool(chart.y.label) + self.y_ticks_width + 2 * _TICK
        self.bottom = _EDGE + (_LINE + 2) * bool(chart.x.label) + self.x_ticks_height + 2 * _TICK
        self.top = _EDGE + 4 + _LINE * (self.legend_lines + bool(chart.title))
        reach = max(text_width(self.title, TITLE_SIZE, bold=True), self._legend_width)
        reach = max(reach, (chart.width + text_width(chart.x.label, LABEL_SIZE)) / 2)
        self.right = _EDGE + max(_COLOUR_SCALE_WIDTH if chart.colour_scale else 10, round(reach) - chart.width)

    def marks(self) -> list[Mark]:
        placed = []
        for each in self.chart.marks:
            mark = self._guide(each) if isinstance(each, Guide) else each
            x, y = self.x.share(mark.x), 1 - self.y.share(mark.y)
            is_kept = np.isfinite(x + y)
            if isinstance(mark, Points | Names | Texts):
                is_kept &= (np.abs(x - 0.5) < 0.501) & (np.abs(y - 0.5) < 0.501)
            elif isinstance(mark, Lines | Polygons):
                is_kept = is_kept.all(axis=1) & (x.shape[1] > 1)
                if isinstance(mark, Polygons) or (
                    x.shape[1] == 2 and ((x[:, 0] == x[:, 1]) | (y[:, 0] == y[:, 1])).all()
                ):
                    x, y = x.clip(0, 1), y.clip(0, 1)
            if isinstance(mark, Names | Texts):
                mark = replace(mark, texts=[text for text, keep in zip(mark.texts, is_kept, strict=True) if keep])
            if is_kept.any():
                x, y = (np.clip(share[is_kept], -20, 20) for share in (x, y))
                placed.append(replace(mark, x=x * self.chart.width, y=y * self.chart.height))
        return placed

    def _guide(self, guide: Guide) -> Lines | Polygons:
        across, up = np.array([[self.x.first, self.x.last]]), np.array([[self.y.first, self.y.last]])
        if guide.shaded_to is not None:
            x = np.array([[guide.at, guide.shaded_to]])
            return Polygons(x[:, [0, 1, 1, 0]], up[:, [0, 0, 1, 1]], guide.colour, opacity=SHADE_OPACITY)
        if guide.slope is None:
            return Lines(np.full((1, 2), guide.at), up, guide.colour, 1, guide.dashed)
        if guide.slope:
            across = np.clip(across, *np.sort((up[0] - guide.at) / guide.slope))
        return Lines(across, guide.at + guide.slope * across, guide.colour, 1.4 if guide.label else 1, guide.dashed)

    def furniture(self, top_margin: int) -> list[Mark]:
        chart, width, height = self.chart, self.chart.width, self.chart.height
        across = self.x.share(np.array(list(self.x.ticks), float)) * width
        down = (1 - self.y.share(np.array(list(self.y.ticks), float))) * height
        marks = _moved(self.legend, 0, -_LINE * self.legend_lines - 4)
        if not chart.colour_scale:
            marks.append(_segments([0, 0], [0, height], [0, width], [height, height]))
            marks += [_segments(across, height, across, height + _TICK), _segments(-_TICK, down, 0, down)]
        if chart.x.upright_ticks:
            marks.append(_texts(across, height + 2 * _TICK, self.x.ticks.values(), anchor="end", upright=True))
        else:
            marks.append(_texts(across, height + 2 * _TICK + 6, self.x.ticks.values()))
        for bold in (False, True):
            rows = {at: y for at, y in zip(self.y.ticks, down, strict=True) if (at in chart.y.bold_ticks) == bold}
            marks.append(_texts(-2 * _TICK, list(rows.values()), map(self.y.ticks.get, rows), anchor="end", bold=bold))
        marks += [
            _texts(width / 2, height + self.bottom - _EDGE - 7, [chart.x.label], LABEL_SIZE),
            _texts(_EDGE + 7 - self.left, height / 2, [chart.y.label], LABEL_SIZE, upright=True),
            _texts(0, _EDGE + 6 - top_margin, [self.title], TITLE_SIZE, anchor="start", bold=True),
        ]
        if chart.colour_scale:
            limit, label = chart.colour_scale
            length, shades = min(height, 160), diverging_pixels(np.linspace(limit, -limit, 41)[:, None], limit)
            ends = [f"{limit:.3g}", "0", f"\N{MINUS SIGN}{limit:.3g}"]
            marks += [
                Pixels(np.array([10.0, 20]) + width, np.array([0.0, length]), shades),
                _texts(width + 24, [5, length / 2, length - 5], ends, anchor="start"),
                _texts(width + _COLOUR_SCALE_WIDTH - 6, length / 2, [label], LABEL_SIZE, upright=len(label) > 2),
            ]
        return [mark for mark in marks if mark.x.size]

    def _legend(self) -> tuple[list[Mark], int]:
        """Keys in lines above the chart."""
        labelled = {mark.label: mark for mark in self.chart.marks if not isinstance(mark, Texts | Pixels | Names)}
        marks: list[Mark] = []
        x, line, self._legend_width = 0.0, 0, 0.0
        for label, mark in labelled.items():
            if not label:
                continue
            needed = _KEY + text_width(shorten(label), TICK_SIZE)
            if x and x + needed > self.chart.width:
                x, line = 0, line + 1
            y = _LINE * line + 8.0
            marks += [_key(mark, x, y), _texts(x + _KEY, y, [shorten(label)], anchor="start")]
            self._legend_width = max(self._legend_width, x + needed)
            x += needed + 10
        return marks, line + bool(marks)


def _key(mark: Points | Lines | Polygons | Guide, x: float, y: float) -> Mark:
    if isinstance(mark, Points):
        return replace(mark, x=np.array([x + 10]), y=np.array([y]), size=max(mark.size, 6), opacity=1)
    if isinstance(mark, Lines) or (isinstance(mark, Guide) and mark.shaded_to is None):
        return Lines(np.array([[x, x + 16]]), np.array([[y, y]]), mark.colour, 2, mark.dashed)
    opacity = SHADE_OPACITY if isinstance(mark, Guide) else mark.opacity
    return Polygons(x + np.array([[5, 15, 15, 5]]), y + np.array([[-5, -5, 5, 5]]), mark.colour, opacity=opacity)


def _widest(scale: Scale, *, bold: bool = False) -> int:
    return round(max((text_width(text, TICK_SIZE, bold=bold) for text in scale.ticks.values()), default=0))


def _segments(*ends: Any) -> Lines:
    x0, y0, x1, y1 = np.broadcast_arrays(*ends)
    return Lines(np.c_[x0, x1].astype(float), np.c_[y0, y1].astype(float), GREY)


def _texts(x: Any, y: Any, texts: Any, size: float = TICK_SIZE, **style: Any) -> Texts:
    x, y = np.broadcast_arrays(np.array(x, float, ndmin=1), np.array(y, float, ndmin=1))
    return Texts(x, y, list(texts), INK, size, **style)
