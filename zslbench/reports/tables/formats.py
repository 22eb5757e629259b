"""A report as CSV, JSON, Markdown or LaTeX. Names from users stay text in each, and no note is left out."""

import csv
import html
import io
import json
import re
from collections.abc import Sequence
from dataclasses import replace

from zslbench.reports.leaderboard import FlatRow, Report
from zslbench.reports.tables.table import Table, board_tables, quoted_table, report_tables

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "†": r"$\dagger$", "‡": r"$\ddagger$"}
    | {"[": "{[}", "*": "{*}"}  # at the start of a row, they would belong to the line break before it
    | {"`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
    | dict.fromkeys(map(chr, [*range(32), 127]), " ")
)


def report_as(form: str, report: Report) -> str:
    """A report's boards, quoted tables and notes as text.

    Args:
        form: "csv", "json", "md" or "latex".
        report: What to print.

    Returns:
        The text. In CSV and JSON, each measured row has its board's notes under the key `notes`.
    """
    if form == "csv":
        return csv_text(_rows_with_notes(report))
    if form == "json":
        return json.dumps(_rows_with_notes(report), indent=1) + "\n"
    if form == "md":
        return _markdown(report_tables(report), report.notes)
    # A float may be moved, or copied to a paper alone, so each carries all the notes that apply to it.
    tables = [
        replace(table, notes=[*board.notes, *report.notes])
        for board in report.boards
        for table in board_tables(board)
    ]
    floats = [_latex(table) for table in [*tables, *map(quoted_table, report.quoted)]]
    return "\n".join([*floats, *([] if tables else latex_notes(report.notes))]) + "\n"


def latex_text(text: str) -> str:
    """Text that LaTeX prints as it is, on one line."""
    return re.sub(r"-(?=-)", "-{}", text.translate(_LATEX))  # or two hyphens would make a dash


def latex_notes(notes: Sequence[str]) -> list[str]:
    """The lines that print notes in small type under a table."""
    if not notes:
        return []
    paragraphs = [rf"{latex_text(note)}\par" for note in notes]
    return [r"\par\smallskip{\footnotesize\raggedright", *paragraphs, "}"]


def markdown_text(text: str) -> str:
    """Text that Markdown prints as it is, on one line."""
    return re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))


def markdown_line(cells: Sequence[str]) -> str:
    """A row of a Markdown table, from cells that are already escaped."""
    return f"| {' | '.join(cells)} |"


def _rows_with_notes(report: Report) -> list[FlatRow]:
    rows: list[FlatRow] = []
    for board in report.boards:
        notes = " ".join([*board.notes, *report.notes])
        rows += [row | {"notes": notes} for row in replace(report, boards=[board], quoted=[]).flat_rows()]
    return rows + replace(report, boards=[]).flat_rows()


def csv_text(rows: Sequence[FlatRow]) -> str:
    """Return rows as CSV with a header, in which users' text stays text."""

    def inert(value: object) -> object:
        """A spreadsheet would run text that begins like a formula."""
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value

    text = io.StringIO()
    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines: list[Sequence[object]] = [keys, *([row.get(key) for key in keys] for row in rows)] if rows else []
    csv.writer(text, lineterminator="\n").writerows(map(inert, line) for line in lines)
    return text.getvalue()


def _markdown(tables: Sequence[Table], notes: Sequence[str]) -> str:
    blocks = []
    for table in tables:
        rule = ["---" if column < table.text_columns else "--:" for column in range(len(table.header))]
        lines = [markdown_line([*map(markdown_text, cells)]) for cells in [table.header, rule, *table.rows]]
        blocks += [f"### {markdown_text(table.title)}", "\n".join(lines), *map(markdown_text, table.notes)]
    return "\n\n".join([*blocks, *map(markdown_text, notes)]) + "\n"


def _latex(table: Table) -> str:
    """A float that needs no package."""

    def line(cells: list[str]) -> str:
        return " & ".join(map(latex_text, cells)) + r" \\"

    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{latex_text(table.title)}}}"]
    lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline", line(table.header), r"\hline"]
    lines += [*map(line, table.rows), r"\hline", r"\end{tabular}", *latex_notes(table.notes)]
    return "\n".join([*lines, r"\end{table}", ""])
