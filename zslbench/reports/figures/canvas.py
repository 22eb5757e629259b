"""What all figures share: panels, colours, and text that is only ever text."""

import io
import math
import textwrap
from functools import cache

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's colours, which stay apart under colour blindness, and then greys.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
MARKERS = "os^vDPX*"
_FONT = "DejaVu Sans"
_COLUMNS = 4


def panels(title: str, count: int, width: float = 3.2, height: float = 3.0) -> tuple[Figure, list[Axes]]:
    """Return a titled figure with so many panels, each of this size in inches."""
    columns, lines = min(count, _COLUMNS), math.ceil(count / _COLUMNS)
    drawn = Figure((max(columns * width, 6), lines * height + 0.9), layout="constrained")
    drawn.suptitle(legible(title, round(11 * drawn.get_figwidth()), 2), size=10)
    axes = [drawn.add_subplot(lines, columns, place + 1) for place in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
    return drawn, axes


def name_axes(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    """Give a panel its title and the names of its axes, as plain text."""
    axes.set_title(legible(title, 40, 2), size=9)
    axes.set_xlabel(legible(x), size=9)
    axes.set_ylabel(legible(y), size=9)


def legend(drawn: Figure, entries: dict[str, Line2D]) -> None:
    """Below the panels, which keep their size."""
    labels = [legible(label) for label in entries]
    columns = max(1, min(len(labels), int(drawn.get_figwidth() / (0.6 + 0.065 * max(map(len, labels))))))
    drawn.set_figheight(drawn.get_figheight() + 0.17 * math.ceil(len(labels) / columns))
    drawn.legend(
        entries.values(), labels, loc="outside lower center", ncols=columns, fontsize=8, frameon=False
    )


def legible(text: str, width: int = 60, lines: int = 1) -> str:
    """Cut to size, with no mathematics, and with a character that the font lacks as its code point."""
    text = "".join(c if ord(c) in _characters() else f"U+{ord(c):04X}" for c in " ".join(text.split()))
    wrapped = textwrap.wrap(text, width) if lines > 1 else [text[:width], *text[width : width + 1]]
    ending = "…" if len(wrapped) > lines else ""
    return ("\n".join(wrapped[:lines]) + ending).replace("$", r"\$")


def rendered(drawn: Figure, form: str) -> bytes:
    """The same figure always gives the same bytes."""
    content = io.BytesIO()
    dates = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(form, {})
    with matplotlib.rc_context({"svg.hashsalt": "zslbench", "svg.fonttype": "none", "pdf.fonttype": 42}):
        drawn.savefig(content, format=form, dpi=150, metadata=dates)
    return content.getvalue()


@cache
def _characters() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont(_FONT)).get_charmap())
