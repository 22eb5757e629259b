"""Two rows, compared on every board that holds both."""

from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from zslbench.errors import ZslbenchError, listing
from zslbench.reports.board import Board, Row
from zslbench.reports.interval import class_variance, half_width, sides_of
from zslbench.reports.leaderboard import FlatRow, Report, rows_named
from zslbench.reports.tables.table import Table


class Difference(NamedTuple):
    metric: str
    a_mean: float
    b_mean: float
    difference: float
    low: float | None
    high: float | None
    over: str  # what the interval allows for

    def span(self) -> str:
        return "-" if self.low is None else f"{self.low:+z.1f} to {self.high:+z.1f}"

    def verdict(self) -> str:
        if self.low is None or self.high is None:
            return "needs more seeds"
        return "A is higher" if self.low > 0 else "B is higher" if self.high < 0 else "not told apart"


@dataclass
class Comparison:
    board: Board
    a: Row
    b: Row
    seeds: list[int]
    differences: list[Difference]

    def flat(self) -> list[FlatRow]:
        shared = {"protocol": self.board.protocol.name, "dataset": ",".join(self.board.names)}
        shared |= {"selection": self.board.selection, "a": self.a.label, "b": self.b.label}
        return [{**shared, "seeds": len(self.seeds), **found._asdict()} for found in self.differences]

    def table(self) -> Table:
        rows = [
            [
                d.metric,
                d.verdict(),
                d.over,
                f"{d.a_mean:z.1f}",
                f"{d.b_mean:z.1f}",
                f"{d.difference:+z.1f}",
                d.span(),
            ]
            for d in self.differences
        ]
        note = f"A is {self.a.label} and B is {self.b.label}, on the seed(s) that both have: {listing(self.seeds)}."
        header = ["metric", "verdict", "over", "A", "B", "A - B", "95% interval"]
        return Table(self.board.title, header, rows, 3, [note])


def comparisons(report: Report, a: str, b: str) -> list[Comparison]:
    rows, found = [row for board in report.boards for row in board.rows], []
    named = [(spec, {id(row) for row in rows_named(rows, spec)}) for spec in (a, b)]
    for board in report.boards:
        sides = [(spec, [row for row in board.rows if id(row) in own]) for spec, own in named]
        if all(own for _, own in sides):
            found.append(_compared(report, board, *(_only(spec, own, board) for spec, own in sides)))
    if not found:
        raise ZslbenchError(
            f"'{a}' and '{b}' share no board. Only runs with one protocol, data and selection rule can be compared."
        )
    return found


def _only(spec: str, rows: list[Row], board: Board) -> Row:
    """A bare name means the user's own, raw result. It never picks among settings."""
    rows = [row for row in rows if not row.first.reference] or rows
    rows = [row for row in rows if not row.first.calibrated] or rows
    if len(rows) > 1:
        choices = listing(f"{row.first.id[:8]} for '{row.label}'" for row in rows)
        raise ZslbenchError(
            f"'{spec}' has {len(rows)} rows under {board.title}. Give an ID or a label: {choices}."
        )
    return rows[0]


def _compared(report: Report, board: Board, a: Row, b: Row) -> Comparison:
    if not (seeds := sorted({run.seed for run in a.runs} & {run.seed for run in b.runs})):
        raise ZslbenchError(
            f"'{a.label}' and '{b.label}' share no seed under {board.title}. Run both with one --seeds."
        )
    runs = [
        [by_seed[seed] for seed in seeds]
        for by_seed in ({run.seed: run for run in row.runs} for row in (a, b))
    ]
    details, differences = [[report.details(run) for run in own] for own in runs], []
    tasks = range(len(board.datasets)) if all(all(own) for own in details) else ()
    for metric in (metric for metric in a.metrics if metric in b.metrics):
        first, second = ([run.mean[metric] for run in own] for own in runs)
        sides = [sides_of(metric, [[arrays[task] for arrays in own] for own in details]) for task in tasks]
        over_classes = class_variance(sides) if sides and all(sides) else None
        by_seed = [x - y for x, y in zip(first, second, strict=True)]
        middle, half = fmean(by_seed), half_width(by_seed, over_classes)
        low, high = (None, None) if half is None else (middle - half, middle + half)
        over = ", ".join(["seeds"] * (len(seeds) > 1) + ["classes"] * bool(over_classes and over_classes[1]))
        differences.append(Difference(metric, fmean(first), fmean(second), middle, low, high, over))
    return Comparison(board, a, b, seeds, differences)
