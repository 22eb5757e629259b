"""The runs of sweeps by their state, as tables."""

from collections import Counter
from collections.abc import Sequence

from zslbench.reports.board import changes, grouped, labelled
from zslbench.reports.tables.table import Table
from zslbench.results.ledger import Standing

_STATES = ("done", "failed", "missing")


def status_tables(standings: Sequence[Standing]) -> list[Table]:
    tables = []
    for study in grouped(standings, lambda standing: standing.study):
        rows = [
            [*_names(cell[0]), *(_seeds(cell, state) for state in _STATES)] for cell in grouped(study, _names)
        ]
        counts = Counter[str](standing.state for standing in study)
        title = f"{study[0].study or 'Outside any sweep'}: {', '.join(f'{counts[s]} {s}' for s in _STATES)}"
        notes = [
            f"{len(alike)} failed: {alike[0].error} Traceback: {alike[0].traceback}"
            for alike in grouped((s for s in study if s.state == "failed"), lambda standing: standing.error)
        ]
        header = ["method", "protocol", "data", "done", "failed", "missing"]
        tables.append(Table(title, header, rows, 3, notes))
    return tables


def _names(standing: Standing) -> tuple[str, str, str]:
    run = standing.run
    return (
        labelled(run.method, run.preset, changes(run.overrides), run.calibrated),
        run.protocol,
        ",".join(run.datasets),
    )


def _seeds(cell: Sequence[Standing], state: str) -> str:
    """How many, and which."""
    seeds = sorted({standing.run.seed for standing in cell if standing.state == state})
    spans = grouped(enumerate(seeds), lambda pair: pair[1] - pair[0])
    which = ",".join(f"{span[0][1]}-{span[-1][1]}" if span[1:] else str(span[0][1]) for span in spans)
    return f"{len(seeds)} (seed{'s' * (len(seeds) > 1)} {which})" if seeds else "0"
