"""A study's results as a paper sets them out: methods down, data sets across, and a figure of its settings."""

from collections.abc import Sequence
from pathlib import Path

from zslbench.reports.board import Board, Row, Spread, grouped, make_boards
from zslbench.reports.tables.formats import tables_as
from zslbench.reports.tables.table import Table, figure
from zslbench.results.ledger import study_stem
from zslbench.results.record import Record
from zslbench.results.store import Store
from zslbench.studies.study import Study


def write_summary(
    name: str, study: Study, records: Sequence[Record], store: Store
) -> tuple[list[Table], list[Path]]:
    """The tables, and the files that hold them and the figures."""
    if not records:
        return [], []

    def across(board: Board) -> object:  # each order of tasks has a table of its own
        return board.protocol.name, board.selection, board.protocol.kind == "lifelong" and tuple(board.names)

    place = {record.id: at for at, record in enumerate(records)}
    boards = sorted(make_boards(records), key=lambda board: min(place[row.first.id] for row in board.rows))
    for board in boards:
        board.rows.sort(key=lambda row: place[row.first.id])
    stem, tables, written = study_stem(name), [], []
    for number, group in enumerate(grouped(boards, across)):
        protocol = group[0].protocol
        metrics = [metric for metric in study.metrics if metric in protocol.metrics] or [protocol.main_metric]
        tables.append(_table(study.description or name, group, metrics))
        if any(len(values) > 2 for grid in study.grids() for values in grid.values()):
            from zslbench.reports.figures import canvas, charts

            for drawn in filter(None, [charts.by_setting(group, metrics[-1])]):
                own = f"{stem}-{number + 1}" if number else stem
                written += [
                    store.write(f"{own}.{form}", canvas.rendered(drawn, form)) for form in ("png", "pdf")
                ]
    for form, suffix in (("md", "md"), ("latex", "tex")):
        written.append(store.write(f"{stem}.{suffix}", tables_as(form, tables).encode()))
    return tables, written


def _table(title: str, boards: Sequence[Board], metrics: Sequence[str]) -> Table:
    def cells(row: Row | None, tasks: int) -> list[str]:
        if row is None:
            return ["-"] * tasks * len(metrics)
        by_run = [[run.scores[d.name][m] for d in run.datasets for m in metrics] for run in row.runs]
        return [figure(Spread.of(values)) for values in zip(*by_run, strict=True)]

    found = [{row.label: row for row in board.rows} for board in boards]
    rows, sequence = [], len(boards[0].names) > 1
    for label in dict.fromkeys(label for own in found for label in own):
        present = [own[label] for own in found if label in own]
        counts = sorted({row.seeds for row in present})
        rows.append([label, "-".join(map(str, dict.fromkeys([counts[0], counts[-1]])))])
        rows[-1] += [
            cell for own, b in zip(found, boards, strict=True) for cell in cells(own.get(label), len(b.names))
        ]
        rows[-1] += [figure(present[0].metrics[metrics[-1]])] * sequence
    header = [
        "method",
        "seeds",
        *(f"{name} {metric}" for b in boards for name in b.names for metric in metrics),
    ]
    header += [f"mean {metrics[-1]}"] * sequence
    notes = list(dict.fromkeys(note for board in boards for note in board.notes))
    return Table(f"{title}: {boards[0].protocol.name}{boards[0].caveat}", header, rows, 1, notes)
