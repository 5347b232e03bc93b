"""How a result shows itself in a notebook."""

from collections.abc import Mapping
from html import escape

import polars as pl

from kinlocus.report.blocks import Table
from kinlocus.report.charts import Plots

_ROWS, _MOST_NAMES = 10, 20
_SUMMARY_STYLE = "white-space:pre-wrap;word-break:normal;font-family:monospace;margin:0 0 .8em"
_UNBROKEN_CELL = '<td style="white-space:nowrap"'


def notebook_html(summary: str, tables: Mapping[str, pl.DataFrame | None], plots: Plots) -> str:
    """A result's summary, the head of its first table in memory, and the names of its other tables and its plots."""
    parts = [f'<pre style="{_SUMMARY_STYLE}">{escape(summary)}</pre>']
    first = next((name for name, frame in tables.items() if frame is not None), "")
    if (frame := tables.get(first)) is not None:
        table = Table(frame.head(_ROWS), f".{first}", frame.height).html(sortable=False)
        parts.append(f'<div style="overflow-x:auto">{table.replace("<td", _UNBROKEN_CELL)}</div>')
    calls = [f".plots.{name}" if name.isidentifier() else f".plots[{name!r}]" for name in plots]
    for label, names in {"Also": [f".{name}" for name in tables if name != first], "Plots": calls}.items():
        if names:
            listed = ", ".join(f"<code>{escape(name)}</code>" for name in names[:_MOST_NAMES])
            parts.append(f"<p>{label}: {listed}{', ...' * (len(names) > _MOST_NAMES)}</p>")
    # The classes keep a notebook from reading dollar signs in names as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
