"""One run in full."""

import json
from collections.abc import Iterator
from math import isnan
from pathlib import Path

from zslbench.errors import ZslbenchError, listing
from zslbench.reports.board import changes, make_boards
from zslbench.reports.leaderboard import Report, View, read_leaderboard, rows_named
from zslbench.reports.quoted import Quoted, read_quoted
from zslbench.reports.tables.table import Table
from zslbench.results.record import Record
from zslbench.results.store import Arrays, Store, read_record

_PAPER_NAMES = {"awa1": "awa"}  # as older papers call it


def find_run(spec: str, seed: int | None, view: View) -> tuple[Report, Record, list[str]]:
    """The run, and a note if the name fits others too. An ID also finds a run that the board hides."""
    if spec.endswith(".json") and Path(spec).is_file():
        return Report([], Store(Path(spec).parent)), read_record(Path(spec)), []
    report = read_leaderboard(view)
    runs = [record for record in report.records if len(spec) >= 4 and record.id.startswith(spec)]
    rows = [] if runs else rows_named([row for board in report.boards for row in board.rows], spec)
    runs = [run for run in runs or [run for row in rows for run in row.runs] if seed in (None, run.seed)]
    if not runs:
        raise ZslbenchError(f"'{spec}' has no run with seed {seed}.")
    *others, newest = sorted(runs, key=lambda run: (not run.calibrated, run.created))
    named = (
        f"{run.id[:8]} ({run.protocol}, {run.datasets[0].name}, seed {run.seed})" for run in reversed(others)
    )
    note = f"Of {len(runs)} runs that fit, this is the newest. Others: {listing(named)}."
    return report, newest, [note] if others else []


def run_tables(report: Report, record: Record) -> Iterator[Table]:
    """Yield a run's facts, settings, results, stages and classes, and the published figures."""
    (board,) = make_boards([record])
    facts = {"board": board.title, "seed": record.seed, "created": f"{record.created:%Y-%m-%d %H:%M %Z}"}
    facts |= {"time": f"{record.seconds:.1f} s", "state": f"{record.state_bytes / 1e6:.1f} MB"}
    facts |= {"environment": changes(record.environment)}
    if tuning := record.tuning:
        facts["tuned"] = (
            f"{tuning.trials} trials under {tuning.protocol} on {listing(tuning.datasets)} ({tuning.selection})"
        )
    rows = [[key, str(value)] for key, value in facts.items()]
    yield Table(f"Run {record.id}", ["method", board.rows[0].label], rows, 2, board.notes)
    if record.settings:
        rows = [
            [key, json.dumps(value), "set" if key in record.overrides else ""]
            for key, value in record.settings.items()
        ]
        yield Table("Settings", ["setting", "value", ""], rows, 3)
    yield _scores(record)
    yield _stages(record)
    details = report.details(record)
    for exam, arrays in zip(record.exams, details, strict=False):
        yield _classes(exam, arrays)
    for quoted in read_quoted():
        if table := _published(record, quoted):
            yield table


def _scores(record: Record) -> Table:
    tables = list(record.scores.items())
    if len(tables) > 1:
        tables.append(("mean", record.mean))
    metrics = list(dict.fromkeys(key for _, figures in tables for key in figures))
    return Table(
        "Results", ["data", *metrics], [[name, *_cells(figures, metrics)] for name, figures in tables], 1
    )


def _stages(record: Record) -> Table:
    """With one exam, all its figures at each stage. With several, one figure of each."""
    metric, exams = record.stage_metric, list(dict.fromkeys(exam for s in record.stages for exam in s.scores))
    if len(exams) == 1:
        title, by_stage = "Results by stage", [stage.scores.get(exams[0], {}) for stage in record.stages]
    else:
        title = f"{metric} by stage and task"
        by_stage = [{exam: f[metric] for exam, f in s.scores.items() if metric in f} for s in record.stages]
    columns = list(dict.fromkeys(key for figures in by_stage for key in figures))
    rows = []
    for stage, figures in zip(record.stages, by_stage, strict=True):
        rounded = {key: value and float(f"{value:.4g}") for key, value in stage.diagnostics.items()}
        rows.append([stage.learned, changes(rounded), *_cells(figures, columns)])
    return Table(title, ["after learning", "diagnostics", *columns], rows, 2)


def _cells(figures: dict[str, float], keys: list[str]) -> list[str]:
    return [f"{figures[key]:z.1f}" if key in figures else "" for key in keys]


def _classes(dataset: str, arrays: Arrays) -> Table:
    table = {
        key.removeprefix("classes/"): value for key, value in arrays.items() if key.startswith("classes/")
    }
    labels, seen, counts = table.pop("label"), table.pop("seen"), table.pop("rows")
    first = next(iter(table.values())) if "top1" not in table else table["top1"]
    rows = [
        [arrays["class_names"][labels[at]].decode(), "seen" if seen[at] else "unseen", str(counts[at])]
        + [f"{column[at]:.1f}" for column in table.values()]
        for at in sorted(range(len(labels)), key=lambda at: (seen[at], first[at]))
    ]
    return Table(f"Classes of {dataset}, the worst first", ["class", "side", "images", *table], rows, 2)


def _published(record: Record, quoted: Quoted) -> Table | None:
    """The paper's figures for this method, beside ours where the data sets have the same names."""
    method = record.method.casefold()
    quoted_rows = [row for row in quoted.figures if quoted.names.get(row, row).casefold() == method]
    if quoted.protocol != record.protocol or not quoted_rows:
        return None
    ours = {}
    for name, figures in record.scores.items():
        plain = name.casefold().partition("@")[0]
        ours[plain] = ours[_PAPER_NAMES.get(plain, plain)] = figures
    rows = [
        [dataset, metric, str(value), f"{mine[metric]:.1f}" if metric in mine else "-"]
        for dataset, values in quoted.figures[quoted_rows[0]].items()
        for mine in [ours.get(dataset.casefold(), {})]
        for metric, value in zip(quoted.metrics, values, strict=True)
        if not isnan(value)
    ]
    notes = [
        f"{quoted.source}. {quoted.conditions}",
        f"This run differs: {'; '.join(_differences(record, quoted))}.",
    ]
    return Table("Published, not measured here", ["data", "metric", "published", "this run"], rows, 2, notes)


def _differences(record: Record, quoted: Quoted) -> Iterator[str]:
    if unofficial := [dataset.name for dataset in record.datasets if not dataset.published]:
        yield f"its data ({listing(unofficial)}) is not the published files"
    names = [dataset.name.casefold() for dataset in record.datasets]
    in_turn = len(names) > 1 or "backward_transfer" in record.mean
    if in_turn and names != [name.casefold() for name in quoted.datasets]:
        yield f"its tasks are not {listing(quoted.datasets)} in that order"
    if record.preset not in (None, "paper"):
        yield f"its preset is {record.preset}"
    if record.overrides:
        yield f"it sets {changes(record.overrides)}"
    if record.calibrated:
        yield "it is calibrated"
    if record.split is not None:
        yield "its classes were split at random"
    if record.selection in ("test", "overlap"):
        yield "its settings were chosen on test data"
    else:
        yield "nothing in it was chosen on test data"
