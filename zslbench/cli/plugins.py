"""zslbench list and plugin"""

import shlex

import click

from zslbench.cli.options import device_option, json_option
from zslbench.cli.output import print_json, prints_to_stderr


@click.command("list")
def list_plugins() -> None:
    """Show the installed methods, data sets, protocols and studies."""
    from zslbench.discovery.registry import Registry
    from zslbench.reports.tables.table import Table
    from zslbench.reports.tables.terminal import say, show
    from zslbench.studies.study import Study, shipped_studies

    registry = Registry.discover()
    titles = {"method": "Methods", "dataset": "Data sets", "protocol": "Protocols", "encoder": "Encoders"}
    for kind, title in titles.items():
        rows = [[o.entry.name, str(o.entry.summary), o.package] for o in registry.offers if o.kind == kind]
        if rows:
            show([Table(title, ["name", "summary", "package"], rows, text_columns=3)])
    studies = [[name, Study.find(path).description] for name, path in shipped_studies().items()]
    show([Table("Studies", ["name", "summary"], studies, text_columns=2)])
    say(registry.problems(), stderr=True, style="yellow")


@click.group()
def plugin() -> None:
    """Start a plugin of your own, and check it."""


@plugin.command()
@click.argument("name")
def new(name: str) -> None:
    """Write a working package in the folder NAME."""
    from zslbench.discovery.registry import Registry
    from zslbench.kit.scaffold import write_package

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
    from zslbench.discovery.registry import Registry
    from zslbench.reports.tables.terminal import say
    from zslbench.support.arguments import items
    from zslbench.testing import findings

    registry, found = Registry.discover(), []
    say(registry.problems(), stderr=True, style="yellow")
    specs = [name for spec in items(methods + method) for name in registry.methods_of(spec) or [spec]]
    if not (specs := specs or registry.methods_of(None)):
        raise click.UsageError("No other package offers a method. Name one, or give FILE.py:Class.")
    for spec in specs:
        with prints_to_stderr():
            of_method = list(findings(spec, preset=preset, device=device))
        say(
            (f"FAIL  {f.fault}" if f.fault else f"ok    {f.method} {f.check}" for f in of_method),
            stderr=as_json,
        )
        found += of_method
    if as_json:
        print_json([finding._asdict() for finding in found])
    if failed := sum(bool(finding.fault) for finding in found):
        raise click.ClickException(f"{failed} of {len(found)} checks failed.")
    say([f"All {len(found)} checks passed."], stderr=as_json)
