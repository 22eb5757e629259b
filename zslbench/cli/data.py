"""zslbench data"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from zslbench.cli.options import device_option

if TYPE_CHECKING:
    from zslbench.data.task import Task

_PATH = click.Path(path_type=Path)
_replace = click.option("--replace", is_flag=True, help="Overwrite other data of the same name.")
_classes = click.option(
    "--classes",
    type=_PATH,
    metavar="TABLE",
    help="Class names with attributes or descriptions. [the names alone]",
)
_text_model = click.option(
    "--text-model", metavar="NAME", help="For classes without attributes. [all-mpnet-base-v2]"
)


def _target(command: Callable[..., None]) -> Callable[..., None]:
    """The fields of `Target` but its name."""
    share = click.FloatRange(0, 1, min_open=True, max_open=True)
    for option in (
        _replace,
        click.option("--seed", default=0, type=click.IntRange(min=0), metavar="N", help="Of the split. [0]"),
        click.option("--unseen-share", default=0.2, type=share, metavar="X", help="Of the classes. [0.2]"),
        click.option("--unseen", metavar="A,B|FILE", help="The unseen classes. [a random share]"),
    ):
        command = option(command)
    return command


@click.group()
def data() -> None:
    """Get, make, check and export data sets."""


@data.command()
@click.argument("archive", type=click.Choice(["xlsa17", "flo"], case_sensitive=False))
@click.option("--url", help="A mirror of the archive.")
@_replace
def fetch(archive: str, url: str | None, replace: bool) -> None:
    """Download the standard benchmarks (xlsa17 is about 880 MB)."""
    from zslbench.data.fetch import fetch
    from zslbench.data.home import kept_files
    from zslbench.data.standard import ARCHIVES
    from zslbench.reports.terminal import progress_bar

    if not replace and kept_files().keys() >= set(ARCHIVES[archive][1]):
        click.echo(f"{', '.join(ARCHIVES[archive][1])}: already here. Add --replace to download again.")
        return
    with progress_bar():
        names = list(fetch(archive, url, replace))
    _announce(*names)


@data.command()
@click.argument("path", type=_PATH)
@click.option("--name", help="[the standard name if the split is recognised, else the folder's]")
@_replace
def add(path: Path, name: str | None, replace: bool) -> None:
    """Keep a copy of the data sets in a folder, to use by name."""
    from zslbench.data.home import found_under, keep
    from zslbench.errors import blamed

    for own, found in found_under(path, name):
        with blamed(f"Data set '{own}'"):
            kept = keep(own, found, replace)
        _announce(kept)


@data.command("list")
def list_data() -> None:
    """Show the data sets that can be used by name."""
    from zslbench.config import data_folder
    from zslbench.data import standard
    from zslbench.data.home import kept_files
    from zslbench.data.store import store_facts
    from zslbench.errors import ZslbenchError
    from zslbench.reports.tables import Table
    from zslbench.reports.terminal import show

    kept, rows, notes = kept_files(), [], ["Built in: glyphs."]
    for path in kept.values():
        try:
            facts = store_facts(path)
            rows.append(
                [path.stem, facts["digest"], *(f"{n:,}" for n in (*facts["features"], *facts["semantics"]))]
            )
        except ZslbenchError as error:
            notes.append(str(error))
    for remedy in dict.fromkeys(map(standard.how_to_get, standard.NAMES)):
        if absent := [
            name for name in standard.NAMES if name not in kept and standard.how_to_get(name) == remedy
        ]:
            notes.append(f"Not here: {', '.join(absent)}. {remedy}")
    header = ["name", "contents", "images", "features", "classes", "semantics"]
    show([Table(f"Data sets in {data_folder()}", header, rows, 2, notes)])


@data.command()
@click.argument("dataset")
def check(dataset: str) -> None:
    """Describe a data set: sizes, split, overlaps and oddities."""
    from zslbench.data.describe import findings, summary

    for task in _tasks(dataset):
        click.echo("\n  ".join([*summary(task), *findings(task)]))


@data.command("import")
@click.argument("name")
@click.option(
    "--features", required=True, type=_PATH, metavar="FILE", help="NPY, NPZ, CSV, TSV, xlsx or a data set."
)
@click.option("--labels", type=_PATH, metavar="FILE", help="Each row's class. [in the features' file]")
@_classes
@click.option("--class-names", type=_PATH, metavar="FILE", help="The names that numeric labels stand for.")
@_target
@_text_model
@device_option
def import_data(
    features: Path,
    labels: Path | None,
    classes: Path | None,
    class_names: Path | None,
    text_model: str | None,
    device: str | None,
    **target: Any,
) -> None:
    """Make a data set from features, labels and a class table."""
    from zslbench.data import commands

    models = commands.Models(None, text_model, device)
    _announce(commands.import_data(commands.Target(**target), features, labels, classes, class_names, models))


@data.command()
@click.argument("folder", type=_PATH)
@click.option("--name", help="[the folder's]")
@_classes
@_target
@click.option("--backbone", metavar="NAME", help="A Hugging Face image model. [microsoft/resnet-50]")
@_text_model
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
    from zslbench.data import commands
    from zslbench.reports.terminal import progress_bar, say

    with progress_bar():
        kept = commands.extract_data(
            commands.Target(name or folder.resolve().name, **target),
            folder,
            classes,
            commands.Models(backbone, text_model, device),
            lambda message: say([message], stderr=True, style="yellow"),
        )
    _announce(kept)


@data.command()
@click.argument("dataset")
@click.option("--name", help="Of the new data set. [DATASET-splitSEED]")
@_target
def split(dataset: str, name: str | None, **target: Any) -> None:
    """Make a data set with another split of the same images."""
    from zslbench.data.commands import Target

    for task in _tasks(dataset):
        own = name or f"{task.name.replace('@', '-')}-split{target['seed']}"
        _announce(Target(own, **target).keep_split(task.data))


@data.command()
@click.argument("dataset")
@click.argument("folder", type=_PATH)
def export(dataset: str, folder: Path) -> None:
    """Write a data set in the xlsa17 layout, for other people's code."""
    from zslbench.data.export import export

    tasks = _tasks(dataset)
    for task in tasks:
        export(task.data, own := folder / task.name if len(tasks) > 1 else folder)
        click.echo(f"Wrote res101.mat and att_splits.mat to {own}.")


def _tasks(dataset: str) -> list[Task]:
    from zslbench.data.task import Task
    from zslbench.registry import Registry
    from zslbench.runs.lookup import find_datasets

    return [Task.load(found) for found in find_datasets(dataset, Registry.discover())]


def _announce(*names: str) -> None:
    import shlex

    from zslbench.data.describe import summary
    from zslbench.data.home import Kept
    from zslbench.data.task import Task

    for name in names:
        click.echo(
            "\n  ".join([*summary(Task.load(Kept(name))), f"Use it with --dataset {shlex.quote(name)}"])
        )
