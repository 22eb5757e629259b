"""zslbench data"""

import click

from zslbench.cli.datasets.extracting import extract
from zslbench.cli.datasets.importing import import_data, split
from zslbench.cli.datasets.keeping import add, check, export, fetch, list_data


@click.group(commands=[fetch, add, list_data, check, import_data, extract, split, export])
def data() -> None:
    """Get, make, check and export data sets."""
