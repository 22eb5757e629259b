"""zslbench compare"""

from typing import Any

import click

from zslbench.cli.options import json_option, view_options
from zslbench.cli.output import print_json


@click.command()
@click.argument("a")
@click.argument("b")
@view_options
@json_option
def compare(a: str, b: str, as_json: bool, **view: Any) -> None:
    """Give A less B, with a paired 95% interval over seeds and classes.

    Each is a method's name, a row's label, or a run's ID, which stands for all its row's seeds.
    """
    from zslbench.reports.compare import comparisons
    from zslbench.reports.leaderboard import View, read_leaderboard
    from zslbench.reports.terminal import say, show

    report = read_leaderboard(View(**view))
    found = comparisons(report, a, b)
    if as_json:
        print_json([row for comparison in found for row in comparison.flat()])
    else:
        show(comparison.table() for comparison in found)
    say(report.faults, stderr=True, style="yellow")
