"""zslbench leaderboard, show, compare and plot"""

from pathlib import Path
from typing import Any

import click

from zslbench.cli.options import images_option, json_option, method_filter, view_options
from zslbench.cli.output import print_json
from zslbench.support.arguments import items
from zslbench.support.collector import collector_paused


@click.command()
@view_options
@method_filter
@click.option("--quoted", is_flag=True, help="Add the tables quoted from papers.")
@click.option("--paper", is_flag=True, help="One table, with methods as rows and data sets as columns.")
@click.option("--metrics", metavar="A,B", help="For --paper. [those that papers print]")
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "json", "md", "latex", "html"], case_sensitive=False),
    default="table",
)
@images_option
@collector_paused()
def leaderboard(form: str, images: str, paper: bool, metrics: str | None, **view: Any) -> None:
    """Rank the finished runs, as mean and spread over seeds."""
    from zslbench.reports.leaderboard import View, read_leaderboard
    from zslbench.reports.tables.formats import report_as
    from zslbench.reports.tables.paper import report_for_paper
    from zslbench.reports.tables.table import report_tables
    from zslbench.reports.tables.terminal import say, show
    from zslbench.reports.tables.typeset import for_terminal, paper_as

    if paper and form not in ("table", "md", "latex"):
        raise click.UsageError(f"--paper prints table, md or latex. Leave it out for --format {form}.")
    if metrics and not paper:
        raise click.UsageError("--metrics needs --paper.")
    report = read_leaderboard(View(**view))
    if paper:
        table = report_for_paper(report, items(metrics or ""))
        if form == "table":
            show([for_terminal(table)])
        else:
            click.echo(paper_as(form, table), nl=False)
    elif form == "table":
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


@click.command()
@click.argument("run")
@view_options
@click.option("--seed", type=int, metavar="N", help="Of a method's runs. [the newest run's]")
def show(run: str, seed: int | None, **view: Any) -> None:
    """Show one run: its settings, stages and classes, and the published figures.

    RUN is an ID or its start, a record's file, a row's label or a method's name.
    """
    from zslbench.reports.leaderboard import View
    from zslbench.reports.tables import terminal
    from zslbench.reports.tables.one_run import find_run, run_tables

    report, record, others = find_run(run, seed, View(**view))
    terminal.show(run_tables(report, record))
    terminal.say(others)
    terminal.say(report.faults, stderr=True, style="yellow")


@click.command()
@click.argument("a")
@click.argument("b")
@view_options
@json_option
def compare(a: str, b: str, as_json: bool, **view: Any) -> None:
    """Give A less B, with a paired 95% interval over seeds and classes.

    Each is a method's name, a row's label, or a run's ID, which stands for all its row's seeds.
    """
    from zslbench.reports.comparison import comparisons
    from zslbench.reports.leaderboard import View, read_leaderboard
    from zslbench.reports.tables.terminal import say, show

    report = read_leaderboard(View(**view))
    found = comparisons(report, a, b)
    if as_json:
        print_json([row for comparison in found for row in comparison.flat()])
    else:
        show(comparison.table() for comparison in found)
    say(report.faults, stderr=True, style="yellow")


@click.command()
@view_options
@method_filter
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The folder. [RESULTS/figures]")
@click.option(
    "--format", "form", type=click.Choice(["png", "pdf", "svg"], case_sensitive=False), default="png"
)
@images_option
def plot(out: Path | None, form: str, images: str, **view: Any) -> None:
    """Write the figures of the HTML leaderboard as files."""
    from zslbench.reports.figures.drawing import write_figures
    from zslbench.reports.leaderboard import View, read_leaderboard
    from zslbench.reports.tables.terminal import say

    report = read_leaderboard(View(**view))
    say([*map(str, write_figures(report, out, form, Path(images))), *report.notes])
    say(report.faults, stderr=True, style="yellow")
