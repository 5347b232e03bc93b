"""The HTML report: one file that works offline. It opens with findings and cautions, and ends with methods."""

import base64
import hashlib
import re
from collections.abc import Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

from kinlocus.io.run_folder import RunFolder
from kinlocus.parallel import ordered_map
from kinlocus.report.blocks import Block, Figure, Notes, Section
from kinlocus.report.charts.chart import shorten
from kinlocus.report.charts.marks import Scene
from kinlocus.report.citations import references_in
from kinlocus.report.numbers import counted
from kinlocus.version import VERSION

_MOST_BYTES = 4_500_000
_MOST_FOUND, _MOST_CAUTIONS, _MOST_LINKS = 20, 30, 60
_QUOTED_CELL = re.compile(
    r"""(, (?:line|row) \d+, column .*?: |neither 1 nor 2 \(.*? has )(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
)


def write_page(
    run: RunFolder,
    title: str,
    sections: Sequence[Section],
    *,
    found: Sequence[str],
    methods: str,
    care: Sequence[str] = (),
    subtitle: str = "",
) -> None:
    """Writes report.html and the figures' files. It does nothing for a run without a folder.

    `found` and `care` are plain sentences, and the run's warnings follow `care`. `methods` is a paragraph for a paper,
    with `cite`. What would take the page past its size is left out, so put the important sections first.
    """
    if run.path is None:
        return
    # A message about one cell of a table quotes it, and that may be somebody's phenotype.
    unquoted = (_QUOTED_CELL.sub(r"\1the value (see run.log)", each) for each in (*care, *run.warnings))
    cautions = _at_most(list(dict.fromkeys(unquoted)), _MOST_CAUTIONS, "in run.log and the tables")
    parts = {
        "found": ("What was found", Notes(_at_most(found, _MOST_FOUND, "below") or ["There is no result."]).html()),
        "care": ("What needs care", Notes(cautions, warning=True).html() or "<p>No check raised a warning.</p>"),
    }
    body = _Body(_MOST_BYTES - sum(len(html.encode()) for _, html in parts.values()))
    for number, section in enumerate(sections, start=1):
        if html := body.html(section):
            parts[f"section-{number}"] = section.title, html
    if body.left_out:
        text = f"To keep this page small, {counted(body.left_out, 'part')} did not go in. The folder has every result."
        parts["left-out"] = "Left out", f"<p>{text}</p>"
    if methods:
        methods += f" The analysis used kinlocus {VERSION}."
        references = Notes(references_in(methods)).html()
        parts["methods"] = "Methods", f"<p>{escape(methods)}</p>" + (references and f"<h3>References</h3>{references}")
    if body.scenes:
        _save_figures(run, body.scenes)
    with run.write("report.html") as path:
        path.write_text(_document(title, subtitle, parts), encoding="utf-8")


class _Body:
    """Turns sections into HTML while there is room. `scenes` has every figure, whether or not it is shown."""

    def __init__(self, room: int) -> None:
        self._room, self.left_out = room, 0
        self.scenes: dict[str, Scene] = {}

    def html(self, section: Section) -> str:
        kept: list[str] = []
        heading = 2 * len(escape(section.title).encode()) + 100
        for block in section.blocks:
            html = self._block(block)
            needed = len(html.encode()) + heading * (not kept)
            if html and needed <= self._room:
                kept.append(html)
                self._room -= needed
            elif html:
                self.left_out += 1
        return "\n".join(kept)

    def _block(self, block: Block) -> str:
        if isinstance(block, str):
            return f"<p>{escape(block)}</p>"
        return self._figure(block) if isinstance(block, Figure) else block.html()

    def _figure(self, figure: Figure) -> str:
        from kinlocus.report.charts.svg import to_svg

        scene = self.scenes[figure.name] = figure.figure.scene()
        links = " ".join(f'<a href="./{quote(figure.name)}.{ending}">{ending.upper()}</a>' for ending in ("svg", "png"))
        caption = f"<figcaption>{escape(figure.caption)} {links}</figcaption>"
        return f'<figure style="width:{scene.width}px">{to_svg(scene, with_names=True)}{caption}</figure>'


def _save_figures(run: RunFolder, scenes: dict[str, Scene]) -> None:
    from kinlocus.report.charts.png import to_png
    from kinlocus.report.charts.svg import to_svg

    def save(name: str) -> None:
        run.stage(f"{name}.svg").write_text(to_svg(scenes[name]), encoding="utf-8")
        run.stage(f"{name}.png").write_bytes(to_png(scenes[name]))

    list(ordered_map(save, scenes, run.settings["threads"]))
    run.publish(*(f"{name}.{ending}" for name in scenes for ending in ("svg", "png")))


def _at_most(items: Sequence[str], most: int, where: str) -> list[str]:
    return [*items[:most], *[f"{len(items) - most:,} more are {where}."] * (len(items) > most)]


def _document(title: str, subtitle: str, parts: dict[str, tuple[str, str]]) -> str:
    style, script = ((Path(__file__).parent / name).read_text(encoding="utf-8") for name in ("page.css", "page.js"))
    # Only this script may run, and nothing may be fetched.
    allowed = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{allowed}'"
    linked = [key for at, key in enumerate(parts) if at < _MOST_LINKS or key == "methods"]
    links = " ".join(f'<a href="#{key}">{escape(shorten(parts[key][0]))}</a>' for key in linked)
    sections = (
        f'<section id="{key}"><h2>{escape(name)}</h2>\n{html}\n</section>' for key, (name, html) in parts.items()
    )
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            f"<title>{escape(title)}</title>\n<style>\n{style}</style>\n</head>\n<body>",
            f"<header><h1>{escape(title)}</h1><p>{escape(subtitle)}</p><nav>{links}</nav></header>",
            *sections,
            f"<footer>Made by kinlocus {VERSION}. The settings and inputs are in run.json, and the messages in run.log."
            "</footer>",
            f'<div id="tip" role="tooltip" hidden></div>\n<script>{script}</script>\n</body>\n</html>\n',
        ]
    )
