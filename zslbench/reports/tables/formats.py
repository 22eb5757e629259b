"""A report as CSV, JSON, Markdown or LaTeX. Names from users stay text in each."""

import csv
import html
import io
import json
import re
from collections.abc import Sequence

from zslbench.reports.leaderboard import FlatRow, Report
from zslbench.reports.tables.table import Table, report_tables

_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "\n": " "}
)


def _csv(rows: Sequence[FlatRow]) -> str:
    def inert(value: object) -> object:
        """A spreadsheet would run text that begins like a formula."""
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value

    text = io.StringIO()
    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines: list[Sequence[object]] = [keys, *([row.get(key) for key in keys] for row in rows)] if rows else []
    csv.writer(text, lineterminator="\n").writerows(map(inert, line) for line in lines)
    return text.getvalue()


def _markdown(tables: Sequence[Table], notes: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))

    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(escaped, cells))} |"

    blocks = []
    for table in tables:
        rule = ["---" if column < table.text_columns else "--:" for column in range(len(table.header))]
        blocks += [f"### {escaped(table.title)}", "\n".join(map(line, [table.header, rule, *table.rows]))]
        blocks += map(escaped, table.notes)
    return "\n\n".join([*blocks, *map(escaped, notes)]) + "\n"


def _latex(tables: Sequence[Table], notes: Sequence[str]) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(cell.translate(_LATEX) for cell in cells) + r" \\"

    lines = []
    for table in tables:
        columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{table.title.translate(_LATEX)}}}"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline", line(table.header), r"\hline"]
        lines += [*map(line, table.rows), r"\hline", r"\end{tabular}"]
        lines += [rf"\par{{\footnotesize {note.translate(_LATEX)}}}" for note in table.notes]
        lines += [r"\end{table}", ""]
    return "\n".join([*lines, *(f"% {note.translate(_LATEX)}" for note in notes)]) + "\n"


def tables_as(form: str, tables: Sequence[Table], notes: Sequence[str] = ()) -> str:
    return (_markdown if form == "md" else _latex)(tables, notes)


def report_as(form: str, report: Report) -> str:
    if form in ("csv", "json"):
        return _csv(report.flat_rows()) if form == "csv" else json.dumps(report.flat_rows(), indent=1) + "\n"
    return tables_as(form, report_tables(report), report.notes)
