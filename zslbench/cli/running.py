"""zslbench run, tune and score"""

from pathlib import Path
from typing import Any, Literal

import click

from zslbench.cli.options import jobs_option, json_option, request_options, results_option
from zslbench.cli.output import import_torch, print_json, print_records, saved_and_reused, working
from zslbench.runs.supervisor import supervise


@click.command()
@request_options
@click.option("--seeds", default="0", metavar="0-4", help="Seeds and ranges of seeds. [0]")
@click.option("--calibrate", is_flag=True, help="Add results with a seen-class offset chosen on validation.")
@jobs_option
@click.option(
    "--save-model", is_flag=False, flag_value="", metavar="[FILE]", help="For `predict`. [in RESULTS/models]"
)
@json_option
def run(jobs: int, save_model: str | None, as_json: bool, **asked: Any) -> None:
    """Train and test methods. Finished runs are reused.

    The default data set is glyphs.
    """
    supervise()
    import_torch()
    from zslbench.reports.tables.terminal import say
    from zslbench.runs.execute import execute, raise_failures
    from zslbench.runs.plan import Plan, Request

    with working() as registry:
        plan = Plan(Request(**asked, save_model=save_model or save_model is not None), registry)
        execution = execute(plan.jobs(), jobs, skipped=plan.skipped)
    records = execution.records
    print_records(records, as_json)
    if records:
        say([saved_and_reused(records, plan.store.folder)], stderr=as_json)
    if records or execution.failures:
        say(execution.skipped, stderr=True, style="yellow")
    say(dict.fromkeys(f"Model: {record.model}" for record in records if record.model), stderr=as_json)
    raise_failures(execution)


@click.command()
@request_options
@click.option("--trials", default=20, metavar="N", help="For each method and data set. [20]")
@click.option("--folds", default=3, metavar="N", help="Validation folds for each trial, up to 5. [3]")
@click.option("--seed", default=0, metavar="N", help="Of the search and of each training. [0]")
@click.option(
    "--select",
    type=click.Choice(["validation", "test"], case_sensitive=False),
    default="validation",
    help="With test, results are labelled oracle and ranked apart. [validation]",
)
@click.option(
    "--revisit", is_flag=True, help="Tune on every task of a sequence, not the first; ranked apart."
)
@click.option("--name", metavar="NAME", help="Of the preset. [tuned, revisited or oracle]")
@jobs_option
@json_option
def tune(
    trials: int,
    folds: int,
    seed: int,
    select: Literal["validation", "test"],
    revisit: bool,
    name: str | None,
    jobs: int,
    as_json: bool,
    **asked: Any,
) -> None:
    """Search settings on validation data, and write a preset for `run`.

    A repeated command goes on from its last finished trial.
    """
    supervise()
    import_torch()
    from zslbench.reports.tables.terminal import say, show
    from zslbench.reports.tables.trials import tuning_table
    from zslbench.runs.execute import raise_all
    from zslbench.runs.plan import Request
    from zslbench.tuning import search

    budget = search.Budget(trials, folds, seed, select, revisit, name)
    with working() as registry:
        tuned, skipped, failures = search.tune(Request(**asked), budget, registry, jobs)
    if as_json:
        print_json([found.flat() for found in tuned])
    elif tuned:
        show([tuning_table(tuned)])
    say(skipped, stderr=True, style="yellow")
    raise_all(failures)


@click.command()
@click.argument("scores", type=click.Path(path_type=Path))
@click.option("--dataset", required=True, metavar="D", help="The data set that was scored.")
@click.option(
    "--protocol", required=True, multiple=True, metavar="NAME[,NAME]", help="zsl, retrieval or gzsl."
)
@click.option("--name", help="The method's name on the board. [the file's]")
@click.option("--seed", default=0, type=click.IntRange(min=0), metavar="N", help="The run's seed. [0]")
@click.option(
    "--chosen-on-test", is_flag=True, help="An epoch or setting was picked on test data: rank it apart."
)
@results_option
@json_option
def score(
    scores: Path,
    dataset: str,
    protocol: tuple[str, ...],
    name: str | None,
    seed: int,
    chosen_on_test: bool,
    results: str | None,
    as_json: bool,
) -> None:
    """Judge scores made by other code.

    SCORES is a table with a row identifier and a column for each class, or an NPZ file with the
    arrays scores, rows and classes. Larger scores are better.
    """
    import_torch()
    from zslbench.runs.external import Submission, judge

    submission = Submission(scores, dataset, protocol, name, seed, chosen_on_test, results)
    print_records(judge(submission), as_json)
