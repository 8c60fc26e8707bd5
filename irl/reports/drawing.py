"""What all figures share. They are drawn without pyplot, so they need no display."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from .palette import Pen

MUTED = "#595959"
_STYLE = {
    "text.parse_math": False,  # a name such as $x$ is not a formula
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "svg.hashsalt": "onlooker",  # the same results give the same file
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b0b0b0",
    "axes.labelcolor": MUTED,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 11,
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


def line_style(pen: Pen) -> dict[str, Any]:
    dashes = (0, pen.dashes) if pen.dashes else "solid"
    return {"color": pen.colour, "linestyle": dashes, "linewidth": pen.width}


def label_text(name: str, width: int) -> str:
    """At most two lines, without the control characters that SVG forbids."""
    printable = "".join(sign if sign.isprintable() else " " for sign in name)
    lines = textwrap.wrap(printable, width)
    return "\n".join(lines[:2]) + ("…" if len(lines) > 2 else "")


@contextmanager
def new_figure(width: float, height: float) -> Iterator[Figure]:
    # "default" sets aside the user's matplotlibrc, which might send names through LaTeX.
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure(figsize=(width, height))


def saved(figure: Figure, kind: str, dpi: int = 100) -> bytes:
    content = io.BytesIO()
    undated = {"Date": None} if kind == "svg" else None
    figure.savefig(content, format=kind, dpi=dpi, metadata=undated)
    return content.getvalue()
