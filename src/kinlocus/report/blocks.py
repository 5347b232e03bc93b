"""The parts of a page, and each one's HTML. All text is escaped here."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any
from urllib.parse import quote

import polars as pl

from kinlocus.report.charts import Plot
from kinlocus.report.numbers import format_value

_ROWS_IN_VIEW = 20
_POWER = re.compile(r"[\d.]+e-\d+")


@dataclass(frozen=True)
class Notes:
    """A list, left out when empty."""

    items: Sequence[str]
    warning: bool = False

    def html(self) -> str:
        style = ' class="warning"' * self.warning
        # A browser would break the line inside a number such as 2e-30.
        items = _POWER.sub(r"<span>\g<0></span>", _each("li", self.items))
        return f"<ul{style}>{items}</ul>" if self.items else ""


@dataclass(frozen=True)
class Preformatted:
    lines: Sequence[str]

    def html(self) -> str:
        return _each("pre", ["\n".join(self.lines)])


@dataclass(frozen=True)
class Links:
    """A paragraph that leads to other files, each given by its path from the page's folder."""

    opening: str
    paths: Mapping[str, str]

    def html(self) -> str:
        links = (f'<a href="./{quote(path)}">{escape(label)}</a>' for label, path in self.paths.items())
        return f"<p>{escape(self.opening)} {', '.join(links)}.</p>"


@dataclass(frozen=True)
class Facts:
    """Headline values with their labels."""

    values: Mapping[str, Any]

    def html(self) -> str:
        pairs = (f"<div>{_each('dt', [label])}{_each('dd', [value])}</div>" for label, value in self.values.items())
        return f"<dl>{''.join(pairs)}</dl>"


@dataclass(frozen=True)
class Table:
    """Shown as it is, and readers can sort it. `tables.readable` makes one from a result."""

    frame: pl.DataFrame
    caption: str = ""
    total_rows: int = 0
    """If `frame` is the head of a longer table."""

    def html(self, *, sortable: bool = True) -> str:
        frame, total = self.frame, max(self.total_rows, self.frame.height)
        styles = [_style(column) for column in frame]
        label = "<button>{}</button>" if sortable and frame.height > 1 else "{}"
        head = "".join(
            f"<th{s}>{label.format(escape(name))}</th>" for name, s in zip(frame.columns, styles, strict=True)
        )
        pattern = f"<tr>{''.join(f'<td{style}>{{}}</td>' for style in styles)}</tr>\n"
        body = "".join(pattern.format(*map(_cell, row)) for row in frame.iter_rows())
        title, _, remark = escape(self.caption).partition(". ")
        caption = f'<p class="caption"><b>{title.removesuffix(".")}{"." * bool(remark)}</b> {remark}</p>' * bool(title)
        shown = f"The first {frame.height:,} of " * (total > frame.height)
        more = f'<p class="more">{shown}{total:,} rows.</p>' * bool(shown or frame.height > _ROWS_IN_VIEW)
        table = f'<div class="rows"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
        return f'<div class="table">{caption}{table}{more}</div>'


@dataclass(frozen=True)
class Figure:
    """Shown in the page, and saved as `name`.svg and .png. Build a name from users' text with `safe_file_name`."""

    name: str
    figure: Plot
    caption: str = ""


Block = str | Notes | Preformatted | Links | Facts | Table | Figure


@dataclass(frozen=True)
class Section:
    """A heading and its blocks. A plain string is a paragraph."""

    title: str
    blocks: Sequence[Block]


def _each(tag: str, values: Iterable[Any]) -> str:
    return "".join(f"<{tag}>{escape(format_value(value))}</{tag}>" for value in values)


def _cell(value: Any) -> str:
    text = format_value(value)
    return escape(text if len(text) <= 300 else f"{text[:299]}\N{HORIZONTAL ELLIPSIS}")


def _style(column: pl.Series) -> str:
    if _is_numeric(column):
        return ' class="number"'
    return ' class="prose"' * (column.dtype == pl.String and bool((column.str.len_chars() > 30).any()))


def _is_numeric(column: pl.Series) -> bool:
    """Numbers that come as text, such as tiny P values, line up and sort like the others."""
    if column.dtype == pl.String:
        given = column.filter(~column.is_in(["NA", ""])).drop_nulls()
        return len(given) > 0 and given.str.strip_chars(" <").cast(pl.Float64, strict=False).null_count() == 0
    return column.dtype.is_numeric()
