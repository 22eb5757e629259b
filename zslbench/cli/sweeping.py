"""zslbench sweep and status"""

from typing import Any

import click

from zslbench.cli.options import device_option, json_option, study_options
from zslbench.cli.output import import_torch, print_records, print_standings, saved_and_reused, working


@click.command()
@click.argument("study")
@study_options
@device_option
@click.option(
    "--dry-run", is_flag=True, help="Check the study and list its runs. Nothing is trained or saved."
)
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Runs at a time. [1; on SLURM, all]")
@click.option("--shard", metavar="i/n", help="Only the ith of n parts.")
@click.option("--executor", type=click.Choice(["local", "slurm"], case_sensitive=False), default="local")
@click.option("--detach", is_flag=True, help="Queue the SLURM jobs and return.")
@json_option
def sweep(
    study: str,
    dry_run: bool,
    jobs: int | None,
    shard: str | None,
    executor: str,
    detach: bool,
    as_json: bool,
    **asked: Any,
) -> None:
    """Run a study: methods x data sets x task orders x settings x seeds.

    STUDY is a TOML file or a name from `zslbench list`. Finished runs are reused, and failed ones tried again.
    """
    import_torch()
    from zslbench.reports.tables.summary import write_summary
    from zslbench.reports.tables.terminal import say, show
    from zslbench.runs.execute import raise_failures
    from zslbench.studies.study import Study
    from zslbench.studies.sweep import Sweep, SweepRequest

    if detach and executor != "slurm":
        raise click.UsageError("--detach needs --executor slurm.")
    request, execution = SweepRequest(Study.find(study), **asked), None
    with working() as registry:
        if executor == "slurm":
            from zslbench.studies import slurm

            planned = slurm.planned_here(request, registry, shard)
            if not dry_run:
                handles = slurm.submit(planned, jobs)
                execution = None if detach else slurm.collect(planned, handles)
        else:
            planned = Sweep(request, registry, shard)
            execution = None if dry_run else planned.run(jobs, isolated=True)
    say(execution.skipped if execution else planned.skipped, stderr=True, style="yellow")
    if execution is None:
        print_standings(planned.standings(), as_json)
        if not dry_run:
            say(["Queued. `zslbench status` shows how far they are."], stderr=as_json)
        return

    tables, written = write_summary(request.name, request.study, planned.records(), planned.store)
    if as_json:
        print_records(execution.records, as_json)
    else:
        show(tables)
    if execution.records:
        say([saved_and_reused(execution.records, planned.store.folder)], stderr=as_json)
    say((f"Wrote {path}" for path in written), stderr=as_json)
    if execution.failures:
        say(["`zslbench status` lists the failed runs and their tracebacks."], stderr=as_json)
        raise_failures(execution)


@click.command()
@click.argument("study", required=False)
@study_options
@json_option
def status(study: str | None, as_json: bool, **asked: Any) -> None:
    """Show which runs are done, failed and missing.

    With no STUDY, of every sweep as it was last started. With one, of that study under today's code and data.
    """
    from zslbench.reports.leaderboard import existing_store
    from zslbench.reports.tables.terminal import say
    from zslbench.results.ledger import Ledger

    if study:
        from zslbench.studies.study import Study
        from zslbench.studies.sweep import Sweep, SweepRequest

        with working() as registry:
            standings = Sweep(SweepRequest(Study.find(study), **asked, device="cpu"), registry).standings()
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
