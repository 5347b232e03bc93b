"""The HTML report: one file that works offline, in which all text is escaped."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import polars as pl

from kinlocus.io.run_folder import RunFolder
from kinlocus.report.figures import to_png
from kinlocus.version import VERSION

if TYPE_CHECKING:
    import matplotlib.figure


@dataclass(frozen=True)
class Notes:
    """A list, left out when empty."""

    items: Sequence[str]
    warning: bool = False


@dataclass(frozen=True)
class Preformatted:
    lines: Sequence[str]


@dataclass(frozen=True)
class Facts:
    """Headline values with their labels."""

    values: dict[str, Any]


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    caption: str = ""
    most_rows: int = 200


@dataclass(frozen=True)
class Figure:
    """Shown in the page and saved as `name`.png. Build a name from users' text with `safe_file_name`."""

    name: str
    figure: "matplotlib.figure.Figure"
    caption: str = ""


Block = str | Notes | Preformatted | Facts | Table | Figure


@dataclass(frozen=True)
class Section:
    """A heading and its blocks. A plain string is a paragraph."""

    title: str
    blocks: Sequence[Block]


def write_page(run: RunFolder, title: str, sections: Sequence[Section], *, subtitle: str = "") -> None:
    """Writes report.html and the figures' files. It does nothing for a run without a folder."""
    if run.path is None:
        return
    import jinja2

    def save_and_inline(figure: Figure) -> str:
        png = to_png(figure.figure)
        with run.write(f"{figure.name}.png") as path:
            path.write_bytes(png)
        return "data:image/png;base64," + base64.b64encode(png).decode()

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"shown": format_value, "saved_and_inlined": save_and_inline, "numeric": _is_numeric}
    template = environment.from_string(files("kinlocus.report").joinpath("page.html").read_text(encoding="utf-8"))
    page = template.render(title=title, subtitle=subtitle, sections=sections, version=VERSION)
    with run.write("report.html") as path:
        path.write_text(page, encoding="utf-8")


def format_value(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "NA"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return str(value)


def format_log10(log10_value: float | None) -> str:
    """A probability to three digits from its logarithm, however small."""
    if log10_value is None or not math.isfinite(log10_value):
        return "0" if log10_value == -math.inf else "NA"
    if log10_value > -300:
        return f"{10**log10_value:.3g}"
    exponent = math.floor(log10_value)
    mantissa, _, carry = f"{10 ** (log10_value - exponent):.2e}".partition("e")
    return f"{float(mantissa):g}e{exponent + int(carry)}"


def _is_numeric(column: pl.Series) -> bool:
    """Numbers that come as text, such as tiny P values, line up like the others."""
    if column.dtype == pl.String:
        return column.drop_nulls().cast(pl.Float64, strict=False).null_count() == 0
    return column.dtype.is_numeric()
