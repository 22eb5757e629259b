"""The one command that runs the benchmarks and prints their tables as Markdown."""

import os
import tempfile
from pathlib import Path

import click

from benchmarks import commands, harness, methods, scale, steps
from benchmarks.machine import Machine
from benchmarks.sizes import SIZES
from zslbench.studies.study import Study
from zslbench.support.devices import find_device

_USUAL = ("steps", "methods", "protocols", "harness", "commands")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice([*_USUAL, "paper", "imagenet"]))
@click.option("--size", multiple=True, type=click.Choice(SIZES), default=SIZES, help="[all]")
@click.option("--method", multiple=True, metavar="NAME", help="[those of the reference study]")
@click.option(
    "--epochs", default=1, help="In place of each preset's, to keep it short. 0 keeps the preset's. [1]"
)
@click.option("--share", default=1.0, help="Of ImageNet's rows. [1]")
@click.option("--device", default="auto")
def main(
    parts: tuple[str, ...],
    size: tuple[str, ...],
    method: tuple[str, ...],
    epochs: int,
    share: float,
    device: str,
) -> None:
    """Time PARTS. The default leaves out paper, which needs a card, and imagenet, which needs 25 GB of disk."""
    machine = Machine.measured(find_device(device))
    print(machine)
    with tempfile.TemporaryDirectory() as name:
        scratch, named = Path(name), method or Study.find("reference").methods
        os.environ.update(ZSLBENCH_DATA=str(scratch / "data"), ZSLBENCH_DEVICE=str(machine.device))
        for part in parts or _USUAL:
            match part:
                case "steps":
                    steps.report(machine)
                case "methods":
                    methods.report(machine, scratch, size, named, epochs)
                case "protocols":
                    methods.report_protocols(scratch, size)
                case "harness":
                    harness.report(scratch)
                case "commands":
                    commands.report(scratch, size)
                case "paper":
                    methods.report_paper(scratch)
                case "imagenet":
                    scale.report(machine, scratch, share)


if __name__ == "__main__":
    main()
