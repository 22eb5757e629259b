"""A paper's table as LaTeX, as Markdown and for the terminal."""

from collections.abc import Callable, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from rich.cells import cell_len

from zslbench.reports.tables.formats import latex_notes, latex_text, markdown_line, markdown_text
from zslbench.reports.tables.paper import Cell, Column, Line, PaperTable
from zslbench.reports.tables.table import Table

_GAP = 2  # spaces that the terminal puts between columns


class _Span(NamedTuple):
    """A heading above several columns."""

    text: str
    start: int
    stop: int


def as_latex(table: PaperTable) -> str:
    """A float that needs booktabs. If graphicx is loaded too, a wide table shrinks to fit the line."""

    def figure(cell: Cell) -> str:
        mean = cell.mean.replace("-", "$-$")
        spread = rf"{{\scriptsize$\pm${cell.spread}}}" if cell.spread else ""
        return (rf"\textbf{{{mean}}}" if cell.best else mean) + spread

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    left = _left_headings(table)
    lines = [
        r"% Needs \usepackage{booktabs}. With \usepackage{graphicx} too, a wide table shrinks to fit.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{latex_text(_caption(table, 'bold'))}}}",
        r"\smallskip\small\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'c' * (len(left) - 1 + len(table.columns))}}}",
        r"\toprule",
    ]
    for spans in _heading_rows(table.columns):
        headings = [rf"\multicolumn{{{s.stop - s.start}}}{{c}}{{{latex_text(s.text)}}}" for s in spans]
        lines.append(line([*[""] * len(left), *headings]))
        lines.append(
            " ".join(rf"\cmidrule(lr){{{len(left) + s.start + 1}-{len(left) + s.stop}}}" for s in spans)
        )
    lines.append(line([*left, *(latex_text(column.metric) for column in table.columns)]))
    for heading, rows in table.sections:
        lines.append(r"\midrule")
        if heading:
            width = len(left) + len(table.columns)
            lines.append(line([rf"\multicolumn{{{width}}}{{l}}{{\textit{{{latex_text(heading)}}}}}"]))
        for row in rows:
            mark = rf"\textsuperscript{{{latex_text(row.mark)}}}" if row.mark else ""
            lines.append(line([latex_text(row.label) + mark, *_figures(table, row, figure, "--")]))
    lines += [r"\bottomrule", r"\end{tabular}}", *latex_notes(table.notes), r"\end{table}"]
    return "\n".join(lines) + "\n"


def as_markdown(table: PaperTable) -> str:
    """Markdown has one row of headings, so each names its data set, and its protocol if the metric does not."""

    def figure(cell: Cell) -> str:
        return (f"**{cell.mean}**" if cell.best else cell.mean) + _spread(cell)

    def heading(column: Column) -> str:
        protocols = {other.protocol for other in table.columns if other.metric == column.metric}
        return markdown_text(" ".join(column if len(protocols) > 1 else (column.dataset, column.metric)))

    header = [*_left_headings(table), *map(heading, table.columns)]
    lines = [header, ["---", *["--:"] * (len(header) - 1)]]
    for title, rows in table.sections:
        if title:
            lines.append([f"*{markdown_text(title)}*", *[""] * (len(header) - 1)])
        lines += [[markdown_text(_label(row)), *_figures(table, row, figure, "-")] for row in rows]
    caption, *notes = map(markdown_text, [_caption(table, "bold"), *table.notes])
    return "\n\n".join([caption, "\n".join(map(markdown_line, lines)), *notes]) + "\n"


def for_terminal(table: PaperTable) -> Table:
    """The upper headings become lines of the title, and a star, which survives a pipe, stands for bold."""

    def figure(cell: Cell) -> str:
        return ("*" if cell.best else "") + cell.mean + _spread(cell)

    left = _left_headings(table)
    header = [*left, *(column.metric for column in table.columns)]
    rows, explanations = [], []
    for heading, lines in table.sections:
        if heading:  # in full, it would widen the first column
            rows += [[text, *[""] * (len(header) - 1)] for text in ("", f"{heading.partition(':')[0]}:")]
            explanations.append(f"{heading}.")
        rows += [[_one_line(_label(line)), *_figures(table, line, figure, "-")] for line in lines]

    widths = [max(map(cell_len, cells)) for cells in zip(header, *rows, strict=True)]
    upper = [
        [_Span(_one_line(text), len(left) + start, len(left) + stop) for text, start, stop in spans]
        for spans in _heading_rows(table.columns)
    ]
    for text, start, stop in (span for spans in reversed(upper) for span in spans):
        room = sum(widths[start:stop]) + _GAP * (stop - start - 1)
        widths[start] += max(0, cell_len(text) - room)
    edges = [0, *accumulate(width + _GAP for width in widths)]
    title = [_caption(table, "starred")]
    for spans in upper:
        headings = [_centred(text, edges[stop] - edges[start] - _GAP) for text, start, stop in spans]
        title.append(" " * edges[len(left)] + (" " * _GAP).join(headings))
    header[1:] = [text.rjust(width) for text, width in zip(header[1:], widths[1:], strict=True)]
    return Table("\n".join(title), header, rows, 1, [*explanations, *table.notes])


def paper_as(form: str, table: PaperTable) -> str:
    """The table as "md" or "latex"."""
    return as_markdown(table) if form == "md" else as_latex(table)


def _heading_rows(columns: list[Column]) -> list[list[_Span]]:
    """The data sets and, if there is more than one, the protocols."""
    rows = []
    for depth in (1, 2) if len({column.protocol for column in columns}) > 1 else (1,):
        spans, start = [], 0
        for headings, same in groupby(column[:depth] for column in columns):
            spans.append(_Span(headings[-1], start, start + len(list(same))))
            start = spans[-1].stop
        rows.append(spans)
    return rows


def _left_headings(table: PaperTable) -> list[str]:
    return ["Method", "Seeds"] if table.shows_seeds else ["Method"]


def _figures(table: PaperTable, line: Line, figure: Callable[[Cell], str], blank: str) -> list[str]:
    """Every cell of a line after its label."""
    seeds = [line.seeds or blank] if table.shows_seeds else []
    return [*seeds, *(figure(line.cells[c]) if c in line.cells else blank for c in table.columns)]


def _caption(table: PaperTable, emphasis: str) -> str:
    if table.sections[0].heading:  # every row stands apart
        return table.caption
    among = ", among the rows that are not set apart," if len(table.sections) > 1 else ""
    return f"{table.caption} The best in each column{among} is {emphasis}."


def _label(line: Line) -> str:
    return f"{line.label} {line.mark}".rstrip()


def _spread(cell: Cell) -> str:
    return f"±{cell.spread}" if cell.spread else ""


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _centred(text: str, width: int) -> str:
    """With a rule on each side, to show which columns it spans."""
    spare = width - cell_len(text) - 2
    if spare < 2:
        return " " * (spare + 2) + text
    return f"{'-' * (spare // 2)} {text} {'-' * (spare - spare // 2)}"
