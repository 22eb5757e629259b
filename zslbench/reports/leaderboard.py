"""A results folder as boards, filtered as the user asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import isnan
from pathlib import Path

from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError, unknown
from zslbench.reports.board import Board, Row, make_boards
from zslbench.reports.quoted import Quoted, read_quoted, shipped_folder
from zslbench.results.record import Record
from zslbench.results.store import Arrays, Store
from zslbench.support.arguments import items, split_options
from zslbench.support.config import results_folder

FlatRow = dict[str, object]


@dataclass
class Report:
    """Boards, with what else a command prints beside them."""

    boards: list[Board]
    store: Store = field(default_factory=lambda: Store(Path()))  # which holds the runs' predictions
    quoted: list[Quoted] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # files that could not be read
    records: list[Record] = field(default_factory=list)  # also those that no board shows

    def details(self, record: Record) -> list[Arrays]:
        """A run's arrays for each task, or none if they are missing or damaged."""
        try:
            found = [] if record.reference else self.store.details(record)
            return [arrays for arrays in found if "class_names" in arrays]
        except ZslbenchError as error:
            if str(error) not in self.faults:
                self.faults.append(str(error))
            return []

    def all_notes(self) -> list[str]:
        """Return the boards' notes and the report's own, once each."""
        return list(dict.fromkeys([*(note for board in self.boards for note in board.notes), *self.notes]))

    def flat_rows(self) -> list[FlatRow]:
        """Return every row with its board's conditions, for programs to read."""
        rows = [_flat(board, row) for board in self.boards for row in board.rows]
        for table in self.quoted:
            rows += [
                {"kind": "quoted", "protocol": table.protocol, "dataset": dataset, "method": method}
                | {key: value for key, value in zip(table.metrics, values, strict=True) if not isnan(value)}
                | {"source": table.source, "conditions": table.conditions}
                for method, by_dataset in table.figures.items()
                for dataset, values in by_dataset.items()
            ]
        return rows


def _flat(board: Board, row: Row) -> FlatRow:
    figures = dict(row.metrics)
    if len(board.names) > 1:
        figures |= {
            f"{board.task_metric}:{name}": value
            for name, value in zip(board.tasks, row.by_task, strict=False)
        }
    return (
        {"kind": "measured", "protocol": board.protocol.name, "dataset": ",".join(board.names)}
        | {"rank": row.rank, "method": row.method, "preset": row.preset}
        | {"overrides": row.overrides, "calibrated": row.first.calibrated, "seeds": row.seeds}
        | {key: spread.mean for key, spread in figures.items()}
        | {f"{key}_std": spread.std for key, spread in figures.items()}
        | ({} if row.external else {"seconds": row.seconds, "state_bytes": row.state_bytes})
        | {"separate_models": row.separate_models, "external": row.external, "selection": board.selection}
        | {"joint": board.joint, "inductive": row.first.inductive, "splits": board.splits}
        | {"protocol_version": board.protocol.version}
        | {"data_digest": ",".join(dataset.digest for dataset in board.datasets)}
        | {"reference": row.first.reference, "run": row.first.id}
    )


@dataclass(frozen=True)
class View:
    """Which runs a command looks at."""

    results: str | Path | None = None
    protocol: str | Sequence[str] | None = None
    dataset: str | Sequence[str] | None = None
    method: str | Sequence[str] | None = None
    quoted: bool = False
    reference: bool = False


def existing_store(results: str | Path | None) -> Store:
    """The default folder may be missing, and is then empty."""
    folder = results_folder(results)
    if results and not folder.is_dir():
        raise ZslbenchError(
            f"There is no results folder {folder}. Give the one that `zslbench run` wrote to."
        )
    return Store(folder)


def read_leaderboard(view: View) -> Report:
    """Read a results folder as boards.

    Raises:
        ZslbenchError: If the folder is missing, or a filter names nothing that is known.
    """
    store, protocol, dataset = existing_store(view.results), view.protocol, view.dataset
    records, faults = store.all()
    if view.reference:
        for record in Store(shipped_folder()).all()[0]:
            record.reference = True
            records.append(record)
    report = Report(make_boards(records), store, read_quoted() if view.quoted else [], [], faults, records)
    total = len(report.boards)
    if protocol:
        present = [b.protocol.name for b in report.boards] + [table.protocol for table in report.quoted]
        asked = [_protocol_filter(text, present) for text in items(protocol)]
        report.boards = [b for b in report.boards if _fits(b.protocol.name, b.protocol.options, asked)]
        report.quoted = [table for table in report.quoted if _fits(table.protocol, {}, asked)]
    if dataset:
        present = [d.name for record in records for d in record.datasets]
        names = _wanted("dataset", items(dataset), present + [d for t in report.quoted for d in t.datasets])
        report.boards = [b for b in report.boards if any(d.name.casefold() in names for d in b.datasets)]
        report.quoted = [t for t in report.quoted if any(name.casefold() in names for name in t.datasets)]
    if hidden := total - len(report.boards):
        report.notes.append(f"Hidden: {hidden} board(s) of other protocols or data sets.")
    if view.method:
        rows = [row for board in report.boards for row in board.rows]
        shown = {id(row) for spec in items(view.method) for row in rows_named(rows, spec)}
        for board in report.boards:
            board.rows = [row for row in board.rows if id(row) in shown]
        report.boards = [board for board in report.boards if board.rows]
        if len(shown) < len(rows):
            report.notes.append(f"Hidden: {len(rows) - len(shown)} row(s) of other methods.")
    if view.reference:
        report.notes.append("Rows marked reference ship with zslbench. Their times are another machine's.")
    if not records:
        report.notes.append(
            f"No runs in {store.folder} yet. Try: zslbench run --method lzsl --protocol lifelong-gzsl"
        )
    return report


def rows_named(rows: Sequence[Row], spec: str) -> list[Row]:
    """The rows with this label, else of this method, else with a run whose ID begins so."""
    wanted = " ".join(spec.split()).casefold()
    stem = Path(wanted).name.removesuffix(".json")
    for found in (
        [row for row in rows if wanted == row.label.casefold() != row.method.casefold()],
        [row for row in rows if stem in map(str.casefold, _method_names(row))],
        [row for row in rows if len(stem) >= 4 and any(run.id.startswith(stem) for run in row.runs)],
    ):
        if found:
            return found
    raise unknown("method or run", spec, {row.method for row in rows})


def _method_names(row: Row) -> tuple[str, ...]:
    run = row.first
    return row.method, run.method, run.origin, f"{run.origin}:{run.method}"


def _protocol_filter(text: str, present: list[str]) -> tuple[set[str], dict[str, str]]:
    """The names that NAME:key=value stands for, and the options that it asks for."""
    name, options = split_options(text)
    name = name.rpartition(".py:")[2]
    return _wanted("protocol", [name], [split_options(known)[0] for known in present]), options


def _fits(name: str, options: Mapping[str, object], asked: list[tuple[set[str], dict[str, str]]]) -> bool:
    """A bare name takes a protocol with any options."""
    bare, in_name = split_options(name)
    values = {key.casefold(): str(value).casefold() for key, value in (in_name | dict(options)).items()}
    return any(
        bare.casefold() in names
        and all(values.get(key.casefold()) == value.casefold() for key, value in wanted.items())
        for names, wanted in asked
    )


def _wanted(kind: str, given: list[str], present: list[str]) -> set[str]:
    """The folded names that a filter stands for: a sequence's members, a path's folder, a file's protocol."""
    offered = {o.entry.name.casefold(): o.entry.target for o in Registry.discover().offers if o.kind == kind}
    known, names = {name.casefold() for name in present} | offered.keys(), set()
    for text in given:
        path = Path(text.casefold())
        guesses = text.casefold(), path.name.removesuffix(".toml"), f"{path.parent.name}-{path.stem}"
        if not (name := next((guess for guess in guesses if guess in known), None)):
            raise unknown(kind.replace("dataset", "data set"), text, [*offered, *present])
        target = offered.get(name)
        names |= {member.casefold() for member in target} if isinstance(target, tuple) else {name}
    return names
