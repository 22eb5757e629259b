"""zslbench tune"""

from typing import Any, Literal

import click

from zslbench.cli.options import jobs_option, json_option, request_options
from zslbench.cli.output import import_torch, print_json, working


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
    import_torch()
    from zslbench.reports.terminal import show
    from zslbench.reports.tuning import tuning_table
    from zslbench.runs import tuning
    from zslbench.runs.executor import raise_all
    from zslbench.runs.plan import Request

    budget = tuning.Budget(trials, folds, seed, select, revisit, name)
    with working() as registry:
        tuned, failures = tuning.tune(Request(**asked), budget, registry, jobs)
    if as_json:
        print_json([found.flat() for found in tuned])
    elif tuned:
        show([tuning_table(tuned)])
    raise_all(failures)
