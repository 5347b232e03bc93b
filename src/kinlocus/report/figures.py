"""One look for every figure. matplotlib loads on first use."""

import io
import threading
import warnings
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, YELLOW = PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#56B4E9",
    "#CC79A7",
    "#F0E442",
)
GREY, INK = "#8A939B", "#22282E"
DOTS_PER_INCH = 130


def start_importing() -> None:
    """Loads the drawing libraries on another thread, so that they are ready when the report is due."""

    def load() -> None:
        for module in ("matplotlib.figure", "matplotlib.backends.backend_agg", "scipy.special", "jinja2"):
            import_module(module)

    threading.Thread(target=load, name="kinlocus-imports").start()


def new_axes(width: float, height: float, *, margins: tuple[float, float, float, float] | None = None) -> "Axes":
    """Axes on a figure of their own, in inches. Fixed `margins` (left, bottom, right, top) halve the drawing time."""
    from matplotlib.figure import Figure

    figure = Figure((width, height), dpi=DOTS_PER_INCH, layout=None if margins else "constrained")
    if margins:
        left, bottom, right, top = margins
        figure.subplots_adjust(left / width, bottom / height, 1 - right / width, 1 - top / height)
    return _styled(figure.add_subplot())


def new_panels(width: float, height: float, rows: int, columns: int) -> tuple["Figure", list["Axes"]]:
    """A figure of several axes, row by row."""
    from matplotlib.figure import Figure

    figure = Figure((width, height), dpi=DOTS_PER_INCH, layout="constrained")
    return figure, [_styled(figure.add_subplot(rows, columns, at + 1)) for at in range(rows * columns)]


def _styled(axes: "Axes") -> "Axes":
    axes.set_prop_cycle(color=PALETTE)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelcolor=INK, labelsize=9)
    return axes


def literal(text: str) -> str:
    """Users' text for a label, where matplotlib would read dollar signs as mathematics."""
    return text.replace("$", r"\$")


def to_png(figure: "Figure") -> bytes:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        # The bundled font lacks some scripts. The page shows the same names in the reader's own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        canvas.draw()
    image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=2, dpi=(figure.dpi, figure.dpi))
    return buffer.getvalue()
