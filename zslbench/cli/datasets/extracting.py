"""zslbench data extract"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from zslbench.cli.datasets.shared import (
    PATH,
    announce,
    classes_option,
    target_options,
    text_model_option,
)
from zslbench.cli.options import device_option


@click.command()
@click.argument("folder", type=PATH)
@click.option("--name", help="[the folder's]")
@classes_option
@target_options
@click.option("--backbone", metavar="NAME", help="A Hugging Face image model. [microsoft/resnet-50]")
@text_model_option
@device_option
def extract(
    folder: Path,
    name: str | None,
    classes: Path | None,
    backbone: str | None,
    text_model: str | None,
    device: str | None,
    **target: Any,
) -> None:
    """Make a data set from a folder with a subfolder of images for each class."""
    from zslbench.data.encoders.making import extract_data
    from zslbench.data.importing import commands
    from zslbench.reports.tables.terminal import progress_bar, say

    with progress_bar():
        kept = extract_data(
            commands.Target(name or folder.resolve().name, **target),
            folder,
            classes,
            commands.Models(backbone, text_model, device),
            lambda message: say([message], stderr=True, style="yellow"),
        )
    announce(kept)
