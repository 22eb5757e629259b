"""zslbench leaderboard"""

from pathlib import Path
from typing import Any

import click

from zslbench.cli.options import images_option, method_filter, view_options
from zslbench.collector import collector_paused


@click.command()
@view_options
@method_filter
@click.option("--quoted", is_flag=True, help="Add the tables quoted from papers.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "json", "md", "latex", "html"], case_sensitive=False),
    default="table",
)
@images_option
@collector_paused()
def leaderboard(form: str, images: str, **view: Any) -> None:
    """Rank the finished runs, as mean and spread over seeds."""
    from zslbench.reports.formats import report_as
    from zslbench.reports.leaderboard import View, read_leaderboard
    from zslbench.reports.tables import report_tables
    from zslbench.reports.terminal import say, show

    report = read_leaderboard(View(**view))
    if form == "table":
        show(report_tables(report))
        say(report.notes)
    elif form == "html":
        from zslbench.reports.page import page

        click.echo(page(report, Path(images)), nl=False)
    else:
        click.echo(report_as(form, report), nl=False)
    if form in ("csv", "json"):
        say(report.all_notes(), stderr=True)
    say(report.faults, stderr=True, style="yellow")
