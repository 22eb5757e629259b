"""Two rows, compared on every board that holds both."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from zslbench.errors import ZslbenchError, listing
from zslbench.reports.board import Board, Row
from zslbench.reports.interval import half_width
from zslbench.reports.leaderboard import FlatRow, Report, rows_named
from zslbench.reports.tables.table import Table
from zslbench.results.influence import Arrays, stored_estimate
from zslbench.results.record import Record

_NO_VERDICT = (
    "There is no verdict without the variance over classes. That needs both runs' predictions, which reference "
    "runs lack, two classes or more, and a metric that is made of means over classes."
)


class Difference(NamedTuple):
    """One metric of two rows. It has no interval if its variance over classes is unknown."""

    metric: str
    a_mean: float
    b_mean: float
    difference: float
    low: float | None
    high: float | None
    over: str  # what the interval allows for

    def verdict(self) -> str:
        """Return what the interval shows, in words."""
        if self.low is None or self.high is None:
            return "no verdict"
        if self.low > 0:
            return "A is higher"
        return "B is higher" if self.high < 0 else "not told apart"

    def cells(self) -> list[str]:
        """Return it as a table's row."""
        span = "-" if self.low is None else f"{self.low:+z.1f} to {self.high:+z.1f}"
        figures = f"{self.a_mean:z.1f}", f"{self.b_mean:z.1f}", f"{self.difference:+z.1f}"
        return [self.metric, self.verdict(), self.over, *figures, span]


@dataclass
class Comparison:
    """Two rows of one board, on the seeds that both have."""

    board: Board
    a: Row
    b: Row
    seeds: list[int]
    differences: list[Difference]

    def flat(self) -> list[FlatRow]:
        """Return a row for each metric, for programs to read."""
        shared = {"protocol": self.board.protocol.name, "dataset": ",".join(self.board.names)}
        shared |= {"selection": self.board.selection, "a": self.a.label, "b": self.b.label}
        return [
            {**shared, "seeds": len(self.seeds), **found._asdict(), "verdict": found.verdict()}
            for found in self.differences
        ]

    def table(self) -> Table:
        """Return a row for each metric, for people to read."""
        notes = [
            f"A is {self.a.label} and B is {self.b.label}, on the seed(s) that both have: {listing(self.seeds)}."
        ]
        if any(found.low is None for found in self.differences):
            notes.append(_NO_VERDICT)
        header = ["metric", "verdict", "over", "A", "B", "A - B", "95% interval"]
        return Table(self.board.title, header, [found.cells() for found in self.differences], 3, notes)


def comparisons(report: Report, a: str, b: str) -> list[Comparison]:
    """Compare two rows on every board that holds both. Each is a method's name, a label or a run's ID.

    Raises:
        ZslbenchError: If they share no board or no seed, or a name fits several rows of a board.
    """
    rows, found = [row for board in report.boards for row in board.rows], []
    named = [(spec, {id(row) for row in rows_named(rows, spec)}) for spec in (a, b)]
    for board in report.boards:
        sides = [(spec, [row for row in board.rows if id(row) in wanted]) for spec, wanted in named]
        if all(fitting for _, fitting in sides):
            found.append(_compared(report, board, *(_only(spec, fitting, board) for spec, fitting in sides)))
    if not found:
        raise ZslbenchError(
            f"'{a}' and '{b}' share no board. Only runs with one protocol, data and selection rule can be "
            "compared, and a joint upper bound only with another."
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
    runs_of_b = {(run.split, run.seed): run for run in b.runs}
    pairs = [(run, runs_of_b[run.split, run.seed]) for run in a.runs if (run.split, run.seed) in runs_of_b]
    if not pairs:
        raise ZslbenchError(
            f"'{a.label}' and '{b.label}' share no seed under {board.title}. Run both with one --seeds."
        )
    details = {run.id: report.details(run)[:1] for pair in pairs for run in pair}
    differences = [_difference(metric, pairs, details) for metric in a.metrics if metric in b.metrics]
    return Comparison(board, a, b, sorted({run.seed for run, _ in pairs}), differences)


def _difference(
    metric: str, pairs: Sequence[tuple[Record, Record]], details: dict[str, list[Arrays]]
) -> Difference:
    a_mean, b_mean = (fmean(run.mean[metric] for run in side) for side in zip(*pairs, strict=True))
    gap, by_pair = a_mean - b_mean, []
    for pair in pairs:
        first, second = (stored_estimate(run, details[run.id], metric) for run in pair)
        if first is None or second is None or not min(first.freedom, second.freedom):
            return Difference(metric, a_mean, b_mean, gap, None, None, "")
        by_pair.append(first - second)
        by_pair[-1].freedom = max(first.freedom, second.freedom)  # they are of the same classes
    varied: dict[str, Sized] = {
        "splits": {run.split for run, _ in pairs},
        "seeds": {run.seed for run, _ in pairs},
    }
    over = [*(name for name, values in varied.items() if len(values) > 1), "classes"]
    half = half_width(by_pair)
    return Difference(metric, a_mean, b_mean, gap, gap - half, gap + half, ", ".join(over))
