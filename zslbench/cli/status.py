"""zslbench status"""

from typing import Any

import click

from zslbench.cli.options import json_option, study_options
from zslbench.cli.output import print_standings, working


@click.command()
@click.argument("study", required=False)
@study_options
@json_option
def status(study: str | None, as_json: bool, **asked: Any) -> None:
    """Show which runs are done, failed and missing.

    With no STUDY, of every sweep as it was last started. With one, of that study under today's code and data.
    """
    from zslbench.reports.leaderboard import existing_store
    from zslbench.reports.terminal import say
    from zslbench.runs.ledger import Ledger

    if study:
        from zslbench.runs.campaign import Campaign
        from zslbench.runs.study import Study
        from zslbench.runs.sweep import Sweep

        with working() as registry:
            standings = Campaign(Sweep(Study.find(study), **asked, device="cpu"), registry).standings()
        print_standings(standings, as_json)
        return
    if given := [key for key, value in asked.items() if value and key != "results"]:
        raise click.UsageError(f"--{given[0]} needs a STUDY.")
    store = existing_store(asked["results"])
    (standings, faults), (records, damaged) = Ledger(store).all(), store.all()
    print_standings(standings, as_json)
    others = {record.id for record in records} - {standing.run.id for standing in standings}
    if others or not standings:
        say([f"{len(others)} finished run(s) in {store.folder} belong to no sweep."], stderr=as_json)
    say(faults + damaged, stderr=True, style="yellow")
