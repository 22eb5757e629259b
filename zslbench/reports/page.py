"""A report as one HTML page that needs no other file and no network."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from zslbench.reports.figures.canvas import rendered
from zslbench.reports.figures.drawing import board_figures
from zslbench.reports.leaderboard import Report
from zslbench.reports.tables.table import board_tables, quoted_table

_MOST_DRAWN = 30  # boards


def page(report: Report, images: Path) -> str:
    """Figures are images, in which nothing runs, and the page's policy allows its own script alone."""
    sections, notes = [], list(report.notes)
    for place, board in enumerate(report.boards):
        figures = board_figures(report, board, images) if place < _MOST_DRAWN else ()
        drawn = [(name, figure.get_suptitle(), _text(rendered(figure, "svg"))) for name, figure in figures]
        sections.append((board_tables(board), drawn))
    sections += [([quoted_table(table)], []) for table in report.quoted]
    if len(report.boards) > _MOST_DRAWN:
        notes.append(
            f"Only the first {_MOST_DRAWN} boards have figures. Choose others with --protocol and --dataset."
        )
    template, script = (
        (files("zslbench.reports") / name).read_text(encoding="utf-8")
        for name in ("page.html.jinja", "sort.js")
    )
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    html = environment.from_string(template).render(
        sections=sections,
        notes=notes + report.faults,
        script=script,
        script_hash=_text(hashlib.sha256(script.encode()).digest()),
    )
    return html.encode("ascii", "xmlcharrefreplace").decode() + "\n"  # whatever the terminal's encoding


def _text(content: bytes) -> str:
    return base64.b64encode(content).decode()
