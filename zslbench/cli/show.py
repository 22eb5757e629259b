"""zslbench show"""

from typing import Any

import click

from zslbench.cli.options import view_options


@click.command()
@click.argument("run")
@view_options
@click.option("--seed", type=int, metavar="N", help="Of a method's runs. [the newest run's]")
def show(run: str, seed: int | None, **view: Any) -> None:
    """Show one run: its settings, stages and classes, and the published figures.

    RUN is an ID or its start, a record's file, a row's label or a method's name.
    """
    from zslbench.reports import terminal
    from zslbench.reports.leaderboard import View
    from zslbench.reports.show import find_run, run_tables

    report, record, others = find_run(run, seed, View(**view))
    terminal.show(run_tables(report, record))
    terminal.say(others)
    terminal.say(report.faults, stderr=True, style="yellow")
