"""What all figures share. They are drawn without pyplot, so they need no display."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .palette import Pen

MUTED = "#595959"
_STYLE = {
    "text.parse_math": False,  # a name such as $x$ is not a formula
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "svg.hashsalt": "onlooker",  # the same results give the same file
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b0b0b0",
    "axes.labelcolor": MUTED,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": "medium",
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ededed",
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "figure.constrained_layout.use": True,
}
# Narrow enough that the text can be read when a figure is as wide as a phone.
WIDTH = 4.8
COLUMN_WIDTH, _COLUMN_POINTS = 3.25, 7.5  # of a paper in two columns


def line_style(pen: Pen) -> dict[str, Any]:
    dashes = (0, pen.dashes) if pen.dashes else "solid"
    return {"color": pen.colour, "linestyle": dashes, "linewidth": pen.width}


def label_text(name: str, width: int) -> str:
    """At most two lines, without the control characters that SVG forbids."""
    printable = "".join(sign if sign.isprintable() else " " for sign in name)
    lines = textwrap.wrap(printable, width)
    return "\n".join(lines[:2]) + ("…" if len(lines) > 2 else "")


@contextmanager
def new_figure(width: float, height: float, points: float = 10) -> Iterator[Figure]:
    # "default" sets aside the user's matplotlibrc, which might send names through LaTeX.
    with style.context(["default", _STYLE, {"font.size": points}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure(figsize=(width, height))


def rendered(
    draw: Callable[[Figure], object],
    height: float,
    legend: Sequence[tuple[str, Pen]],
    kind: str,
    for_paper: bool,
) -> bytes:
    width, points = (COLUMN_WIDTH, _COLUMN_POINTS) if for_paper else (WIDTH, 10)
    longest = max((len(label) for label, _ in legend), default=0)
    across = 3 if longest <= 10 else 2 if longest <= 22 else 1
    rows = math.ceil(len(legend) / across)
    with new_figure(width, (height + 0.24 * rows) * points / 10, points) as figure:
        draw(figure)
        if legend:
            add_legend(figure, legend, across)
        for line in figure.findobj(Line2D):
            line.set_linewidth(line.get_linewidth() * points / 10)
            line.set_markersize(line.get_markersize() * points / 10)
        return saved(figure, kind, dpi=300 if for_paper else 150)


def add_legend(figure: Figure, entries: Sequence[tuple[str, Pen]], across: int) -> None:
    legend = figure.legend(
        [Line2D([], [], **line_style(pen)) for _, pen in entries],
        ["name"] * len(entries),
        loc="outside lower center",
        ncols=across,
        frameon=False,
        handlelength=2.4,
        columnspacing=1.2,
    )
    # Set afterwards, because a legend may drop labels that begin with an underscore.
    for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(label_text(label, 36))


def saved(figure: Figure, kind: str, dpi: int = 100) -> bytes:
    content = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    figure.savefig(content, format=kind, dpi=dpi, metadata=undated)
    return content.getvalue()
