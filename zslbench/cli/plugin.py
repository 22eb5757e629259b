"""zslbench plugin"""

import shlex

import click

from zslbench.cli.options import device_option, json_option
from zslbench.cli.output import print_json, prints_to_stderr


@click.group()
def plugin() -> None:
    """Start a plugin of your own, and check it."""


@plugin.command()
@click.argument("name")
def new(name: str) -> None:
    """Write a working package in the folder NAME."""
    from zslbench.kit.scaffold import write_package
    from zslbench.registry import Registry

    folder, method = write_package(name, Registry.discover())
    path = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    click.echo(f"Wrote {folder}. Next:\n  pip install -e {path}\n  zslbench plugin check {method}")


@plugin.command()
@click.argument("methods", nargs=-1, metavar="[METHOD]...")
@click.option("--method", multiple=True, hidden=True)
@click.option("--preset", metavar="NAME", help="[small or fast, if the method has one]")
@device_option
@json_option
def check(
    methods: tuple[str, ...], method: tuple[str, ...], preset: str | None, device: str | None, as_json: bool
) -> None:
    """Run the conformance checks.

    METHOD is a name, FILE.py:Class or an installed package. With none, all methods of other packages are checked.
    """
    from zslbench.registry import Registry
    from zslbench.reports.terminal import say
    from zslbench.runs.arguments import items
    from zslbench.testing import findings

    registry, found = Registry.discover(), []
    say(registry.problems(), stderr=True, style="yellow")
    specs = [name for spec in items(methods + method) for name in registry.methods_of(spec) or [spec]]
    if not (specs := specs or registry.methods_of(None)):
        raise click.UsageError("No other package offers a method. Name one, or give FILE.py:Class.")
    for spec in specs:
        with prints_to_stderr():
            own = list(findings(spec, preset=preset, device=device))
        say((f"FAIL  {f.fault}" if f.fault else f"ok    {f.method} {f.check}" for f in own), stderr=as_json)
        found += own
    if as_json:
        print_json([finding._asdict() for finding in found])
    if failed := sum(bool(finding.fault) for finding in found):
        raise click.ClickException(f"{failed} of {len(found)} checks failed.")
    say([f"All {len(found)} checks passed."], stderr=as_json)
