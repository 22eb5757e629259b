"""The runs of sweeps by their state, as tables."""

from collections import Counter
from collections.abc import Sequence

from zslbench.reports.board import changes, grouped, labelled
from zslbench.reports.tables.table import Table
from zslbench.results.ledger import Standing


def status_tables(standings: Sequence[Standing]) -> list[Table]:
    """Return a table for each study, with a row for each method, protocol and data."""
    tables = []
    for study in grouped(standings, lambda standing: standing.study):
        counts = Counter[str](standing.state for standing in study)
        states = ["done", "failed", "missing", *(["skipped"] if counts["skipped"] else [])]
        rows = [
            [*_names(cell[0]), *(_seeds(cell, state) for state in states)] for cell in grouped(study, _names)
        ]
        title = f"{study[0].study or 'Outside any sweep'}: {', '.join(f'{counts[s]} {s}' for s in states)}"
        notes = []
        for alike in grouped(
            (standing for standing in study if standing.error), lambda standing: standing.error
        ):
            where = f" Traceback: {alike[0].traceback}" if alike[0].traceback else ""
            notes.append(f"{len(alike)} {alike[0].state}: {alike[0].error}{where}")
        tables.append(Table(title, ["method", "protocol", "data", *states], rows, 3, notes))
    return tables


def _names(standing: Standing) -> tuple[str, str, str]:
    run = standing.run
    return (
        labelled(run.method, run.preset, changes(run.overrides), run.calibrated),
        run.protocol,
        ",".join(run.datasets) + ("" if run.split is None else f" split {run.split}"),
    )


def _seeds(cell: Sequence[Standing], state: str) -> str:
    """How many, and which."""
    seeds = sorted({standing.run.seed for standing in cell if standing.state == state})
    spans = grouped(enumerate(seeds), lambda pair: pair[1] - pair[0])
    which = ",".join(f"{span[0][1]}-{span[-1][1]}" if span[1:] else str(span[0][1]) for span in spans)
    if not seeds:
        return "0"
    return f"{len(seeds)} ({'seeds' if len(seeds) > 1 else 'seed'} {which})"
