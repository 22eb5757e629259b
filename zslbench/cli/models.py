"""zslbench predict"""

import json
from itertools import groupby
from pathlib import Path
from typing import Literal

import click

from zslbench.cli.options import device_option, json_option
from zslbench.cli.output import import_torch, prints_to_stderr


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("inputs", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--top", default=5, type=click.IntRange(min=1), metavar="K", help="Classes to show. [5]")
@click.option("--classes", type=click.Path(path_type=Path), metavar="TABLE", help="Add this table's classes.")
@click.option("--add-class", multiple=True, metavar="NAME[=TEXT]", help="Add a class by its description.")
@click.option("--among", type=click.Choice(["all", "unseen"]), default="all", help="The candidates. [all]")
@click.option("--task", metavar="D", help="Use one task of a lifelong model.")
@click.option("--method", metavar="FILE.py:Class", help="The code of a method that is not installed.")
@device_option
@json_option
def predict(
    model: Path,
    inputs: tuple[Path, ...],
    top: int,
    classes: Path | None,
    add_class: tuple[str, ...],
    among: Literal["all", "unseen"],
    task: str | None,
    method: str | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Name the classes of images or features with a saved model.

    INPUTS are images, folders of images, or files of features.
    """
    import_torch()
    from zslbench.prediction import answers as models
    from zslbench.reports.tables.terminal import progress_bar, say

    described = [
        (name.strip(), text.strip()) for name, _, text in (given.partition("=") for given in add_class)
    ]
    faults: list[str] = []
    with prints_to_stderr(), progress_bar():
        question = models.Question(model, inputs, top, classes, described, among, task, method, device)
        answers = models.predict(question, faults.append)
    if as_json:
        click.echo(json.dumps([answer._asdict() for answer in answers], indent=1))
    else:
        for name, own in groupby(answers, lambda answer: answer.input):
            click.echo(f"{name}: {', '.join(f'{answer.label} ({answer.score:z.3g})' for answer in own)}")
    say(faults, stderr=True, style="yellow")
    if faults:
        raise SystemExit(1)
