"""zslbench plot"""

from pathlib import Path
from typing import Any

import click

from zslbench.cli.options import images_option, method_filter, view_options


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
    from zslbench.reports.figures import write_figures
    from zslbench.reports.leaderboard import View, read_leaderboard
    from zslbench.reports.terminal import say

    report = read_leaderboard(View(**view))
    say([*map(str, write_figures(report, out, form, Path(images))), *report.notes])
    say(report.faults, stderr=True, style="yellow")
