"""zslbench data import and split"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from zslbench.cli.datasets.shared import (
    PATH,
    announce,
    classes_option,
    load_tasks,
    target_options,
    text_model_option,
)
from zslbench.cli.options import device_option


@click.command("import")
@click.argument("name")
@click.option(
    "--features", required=True, type=PATH, metavar="FILE", help="NPY, NPZ, CSV, TSV, xlsx or a data set."
)
@click.option("--labels", type=PATH, metavar="FILE", help="Each row's class. [in the features' file]")
@classes_option
@click.option("--class-names", type=PATH, metavar="FILE", help="The names that numeric labels stand for.")
@click.option("--same-space", is_flag=True, help="Class vectors and features share a space, as CLIP's do.")
@click.option("--logit-scale", type=click.FloatRange(0, min_open=True), metavar="X", help="There. [100]")
@target_options
@text_model_option
@device_option
def import_data(
    features: Path,
    labels: Path | None,
    classes: Path | None,
    class_names: Path | None,
    same_space: bool,
    logit_scale: float | None,
    text_model: str | None,
    device: str | None,
    **target: Any,
) -> None:
    """Make a data set from features, labels and a class table."""
    from zslbench.data.importing import commands

    models = commands.Models(None, text_model, device)
    announce(
        commands.import_data(
            commands.Target(**target), features, labels, classes, class_names, models, same_space, logit_scale
        )
    )


@click.command()
@click.argument("dataset")
@click.option("--name", help="Of the new data set. [DATASET-splitSEED]")
@target_options
def split(dataset: str, name: str | None, **target: Any) -> None:
    """Make a data set with another split of the same images."""
    from zslbench.data.importing.commands import Target

    for task in load_tasks(dataset):
        own = name or f"{task.name.replace('@', '-')}-split{target['seed']}"
        announce(Target(own, **target).keep_split(task.data))
