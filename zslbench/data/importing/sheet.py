"""A table with a header and a first column of identifiers."""

from pathlib import Path
from types import SimpleNamespace

from zslbench.data.importing.files.reading import Table, open_file


def read_sheet(path: Path, *, keyed: bool) -> SimpleNamespace:
    """Its identifiers as `texts[0].cells`, and its other columns as `numbers` and `headings`."""
    file = open_file(path, lambda _: None)
    assert isinstance(file, Table)
    sheet = file.sheet(headed=keyed)
    key, *others = sheet.columns
    return SimpleNamespace(texts=[key], numbers=sheet.matrix(others), headings=[c.heading for c in others])
