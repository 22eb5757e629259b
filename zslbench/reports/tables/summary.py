"""A study's results as a paper sets them out, and a figure of its settings."""

from collections.abc import Hashable, Sequence
from pathlib import Path

from zslbench.reports.board import Board, grouped, make_boards
from zslbench.reports.tables.paper import paper_table
from zslbench.reports.tables.table import Table
from zslbench.reports.tables.typeset import for_terminal, paper_as
from zslbench.results.ledger import study_stem
from zslbench.results.record import Record
from zslbench.results.store import Store
from zslbench.studies.study import Study


def write_summary(
    name: str, study: Study, records: Sequence[Record], store: Store
) -> tuple[list[Table], list[Path]]:
    """Write a study's tables as Markdown and LaTeX, and its figures, to the results folder.

    Single data sets share one table. Each sequence has its own under each protocol, since a study may
    try dozens of orders.

    Args:
        name: The study's, from which the files are named.
        study: What was run.
        records: Its finished runs, in the order that the rows should have.
        store: The results folder.

    Returns:
        The tables for the terminal, and the files written.
    """
    if not records:
        return [], []
    boards = _boards_in_order(records)
    tables = [
        paper_table(group, metrics=study.metrics, title=study.description or name)
        for group in grouped(boards, _sequence)
    ]
    stem = study_stem(name)
    written = _write_figures(stem, study, boards, store)
    for form, suffix in (("md", "md"), ("latex", "tex")):
        text = "\n".join(paper_as(form, table) for table in tables)
        written.append(store.write(f"{stem}.{suffix}", text.encode()))
    return [for_terminal(table) for table in tables], written


def _boards_in_order(records: Sequence[Record]) -> list[Board]:
    place = {record.id: position for position, record in enumerate(records)}
    boards = make_boards(records)
    for board in boards:
        board.rows.sort(key=lambda row: place[row.first.id])
    return sorted(boards, key=lambda board: place[board.rows[0].first.id])


def _sequence(board: Board) -> Hashable:
    """The same for all boards of a single data set."""
    return (board.protocol.name, *board.names) if len(board.names) > 1 else None


def _write_figures(stem: Path | str, study: Study, boards: list[Board], store: Store) -> list[Path]:
    """For each protocol, the last metric against a setting that has three values or more."""
    if not any(len(values) > 2 for grid in study.grids() for values in grid.values()):
        return []
    from zslbench.reports.figures import canvas, charts  # slow to import

    written = []
    groups = grouped(boards, lambda board: (board.protocol.name, board.selection, _sequence(board)))
    for number, group in enumerate(groups, start=1):
        protocol = group[0].protocol
        metrics = [metric for metric in study.metrics if metric in protocol.metrics] or [protocol.main_metric]
        if figure := charts.by_setting(group, metrics[-1]):
            name = stem if number == 1 else f"{stem}-{number}"
            for form in ("png", "pdf"):
                written.append(store.write(f"{name}.{form}", canvas.rendered(figure, form)))
    return written
