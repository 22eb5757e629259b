"""Any file that a user brings, as named arrays or as rows of cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zslbench.data.importing.files.bundle import Bundle, open_bundle
from zslbench.data.importing.files.cells import Line, read_cells
from zslbench.data.importing.files.jsonfile import read_json
from zslbench.data.importing.files.sheet import Sheet, read_sheet
from zslbench.data.importing.files.sniffing import Source
from zslbench.data.importing.files.text import Say


@dataclass
class Table:
    """A file's rows of cells, which can be gone through once."""

    source: Source
    lines: Iterator[Line]
    headed: bool = False  # whether the first row is certain to be a header

    def sheet(self, **options: Any) -> Sheet:
        """The rows as columns. The options are those of `read_sheet`."""
        options.setdefault("headed", self.headed)
        return read_sheet(self.source, self.lines, **options)

    def as_list(self) -> list[tuple[int, str]] | None:
        """Each entry and its row's number, if the file is one column or one row. Otherwise nothing is used up."""
        head = list(islice(self.lines, 200))
        self.lines = chain(head, self.lines)
        if len(head) == 1:
            return [(head[0][0], cell) for cell in head[0][1] if cell]
        if self.headed or any(sum(map(bool, cells)) > 1 for _, cells in head):
            return None
        if len(head) > 2 and len({len(cells) for _, cells in head[-len(head) // 2 :]}) > 1:
            return None
        return [(number, ", ".join(filter(None, cells))) for number, cells in self.lines]


def open_file(
    path: Path, say: Say, *, pair: tuple[str, str] = ("key", "value"), of_names: bool = False
) -> Bundle | Table:
    """Open a file of any format that is read.

    Args:
        path: The file, perhaps as FILE#PART.
        say: Is told how the file was understood.
        pair: The headings to give the keys and the values of a JSON object.
        of_names: Whether the file may be a plain list of names, which can hold commas.

    Raises:
        ZslbenchError: If the file is missing, damaged, past a limit or of another format.
    """
    source = Source.of(path)
    if source.format in ("text", "xlsx"):
        return Table(source, read_cells(source, say, of_names=of_names))
    if source.format != "json":
        return open_bundle(source)
    found = read_json(source, say, pair)
    return found if isinstance(found, Bundle) else Table(source, iter(found), headed=True)


def as_text(values: NDArray[Any]) -> list[str]:
    """An array's items as text. Whole numbers lose their .0, and NaN is empty."""
    values = values.ravel()
    if values.dtype.kind == "f":
        is_whole = (values == np.round(values)) & (np.abs(values) < 2.0**63) | np.isnan(values)
        shown = np.nan_to_num(values).astype(np.int64) if is_whole.all() else values
        values = np.where(np.isnan(values), "", shown.astype(str))
    elif values.dtype.kind == "b":
        values = values.astype(np.int64)
    return [text.strip() for text in values.astype(str).tolist()]
