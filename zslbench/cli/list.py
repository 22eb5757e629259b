"""zslbench list"""

import click


@click.command("list")
def list_plugins() -> None:
    """Show the installed methods, data sets, protocols and studies."""
    from zslbench.registry import Registry
    from zslbench.reports.tables import Table
    from zslbench.reports.terminal import say, show
    from zslbench.runs.study import Study, shipped_studies

    registry = Registry.discover()
    for kind, title in (("method", "Methods"), ("dataset", "Data sets"), ("protocol", "Protocols")):
        rows = [[o.entry.name, str(o.entry.summary), o.package] for o in registry.offers if o.kind == kind]
        show([Table(title, ["name", "summary", "package"], rows, text_columns=3)])
    studies = [[name, Study.find(path).description] for name, path in shipped_studies().items()]
    show([Table("Studies", ["name", "summary"], studies, text_columns=2)])
    say(registry.problems(), stderr=True, style="yellow")
