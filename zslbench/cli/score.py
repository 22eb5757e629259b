"""zslbench score"""

from pathlib import Path

import click

from zslbench.cli.options import json_option, results_option
from zslbench.cli.output import import_torch, print_records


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
