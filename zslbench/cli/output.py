"""How the commands print their results."""

from __future__ import annotations

import gc
import importlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

import click

from zslbench.support.collector import collector_paused

if TYPE_CHECKING:
    from pathlib import Path

    from zslbench.discovery.registry import Registry
    from zslbench.results.ledger import Standing
    from zslbench.results.record import Record


def import_torch() -> None:
    """Quickly, and so that the collector never looks through its objects again, not even at exit."""
    if "torch" not in sys.modules:
        with collector_paused():
            importlib.import_module("torch")
            gc.freeze()


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=1))


def print_records(records: list[Record], as_json: bool) -> None:
    from zslbench.reports.board import make_boards
    from zslbench.reports.leaderboard import Report
    from zslbench.reports.tables.table import report_tables
    from zslbench.reports.tables.terminal import say, show

    report = Report(make_boards(records))
    if as_json:
        print_json([record.model_dump(mode="json") for record in records])
        say(report.all_notes(), stderr=True)
    else:
        show(report_tables(report))


@contextmanager
def working() -> Iterator[Registry]:
    """The plugins, for work that shows its progress."""
    from zslbench.discovery.registry import Registry
    from zslbench.reports.tables.terminal import progress_bar, say

    with prints_to_stderr():
        registry = Registry.discover()
        say(registry.broken, stderr=True, style="yellow")
        with progress_bar():
            yield registry


def saved_and_reused(records: list[Record], folder: Path) -> str:
    reused = sum(record.reused for record in records)
    new = f"Saved {len(records) - reused} new run(s)" if reused < len(records) else "Nothing was trained"
    return f"{new}{f'; reused {reused} finished run(s)' if reused else ''} in {folder}."


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Keep standard output for results, whatever a plugin or a program that it starts may print."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def print_standings(standings: list[Standing], as_json: bool) -> None:
    from zslbench.reports.tables.standings import status_tables
    from zslbench.reports.tables.terminal import show

    if as_json:
        print_json([standing.flat() for standing in standings])
    else:
        show(status_tables(standings))
