"""Class names with their attributes or descriptions: a user's table, or AwA's or CUB's files as published."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zslbench.data.importing.sheet import CLASS_HEADINGS, ID_HEADINGS, REMARK_HEADINGS, Sheet, read_sheet
from zslbench.errors import ZslbenchError, listing

# Each published matrix, and the file that names its columns.
_PUBLISHED = {
    "predicate-matrix-continuous.txt": "predicates.txt",
    "class_attribute_labels_continuous.txt": "attributes.txt",
    "predicate-matrix-binary.txt": "predicates.txt",
}


@dataclass
class ClassTable:
    names: list[str]
    attributes: NDArray[np.float64] | None = None
    attribute_names: Sequence[str] = ()
    descriptions: Sequence[str | tuple[str, ...]] = ()  # for each class none (""), one or several

    def described_as(self, row: int) -> list[str]:
        """A class's descriptions: none, one or several."""
        given = self.descriptions[row] if self.descriptions else ()
        return [text for text in ([given] if isinstance(given, str) else given) if text]


def read_class_table(path: Path) -> ClassTable:
    if path.is_dir() or path.name in _PUBLISHED:
        return _published(path)
    sheet = read_sheet(path)
    names = _name_column(sheet, path)
    described = sheet.take(REMARK_HEADINGS[:3])
    others = [column for column in sheet.texts if column.heading not in (*ID_HEADINGS[1:], *REMARK_HEADINGS)]
    if not sheet.numbers.size and not described and len(others) == 1:
        described = others.pop().cells
    if others := [column for column in others if not all(map(str.isdecimal, column.cells))]:
        raise ZslbenchError(
            f"{path}: the column '{others[0].heading}' holds text such as '{max(others[0].cells)}'. "
            "An attribute must be a number, or yes or no. Change or remove that column, or head it 'notes'."
        )
    if repeated := [name for name, count in Counter(names).items() if count > 1 or not name]:
        raise ZslbenchError(
            f"{path} needs one named row for each class, but repeats {listing(map(repr, repeated))}."
        )
    return ClassTable(names, sheet.numbers if sheet.numbers.size else None, sheet.headings, described or ())


def read_names(path: Path) -> tuple[list[str], list[str] | None]:
    """A list of names, and their numbers if it is numbered."""
    sheet = read_sheet(path)
    if not sheet.texts and sheet.numbers.shape[1] == 1:
        return [f"{value:g}" for value in sheet.numbers[:, 0]], None
    return _name_column(sheet, path), sheet.take(("class id", "id"))


def _name_column(sheet: Sheet, path: Path) -> list[str]:
    """The one headed so, or else the first that holds words, or else one of numbers."""
    worded = [column.heading for column in sheet.texts if not all(map(str.isdecimal, column.cells))]
    named = [heading for heading in CLASS_HEADINGS if heading in worded]
    names = sheet.take(
        [*named, *CLASS_HEADINGS, *(h for h in worded if h not in REMARK_HEADINGS), "class id", "id"]
    )
    if names is None:
        raise ZslbenchError(
            f"{path} has no column of class names. Add one headed 'class': rows are joined by name."
        )
    return names


def _published(path: Path) -> ClassTable:
    folders = [path, path / "attributes"] if path.is_dir() else []
    matrix = next(
        (file for name in _PUBLISHED for folder in folders if (file := folder / name).is_file()), path
    )
    near = [
        matrix.parent,
        matrix.parent / "..",
        matrix.parent / ".." / "..",
    ]  # CUB spreads them over three levels

    def listed(name: str) -> list[str]:
        return next((read_names(folder / name)[0] for folder in near if (folder / name).is_file()), [])

    if matrix.is_dir() or not (names := listed("classes.txt")):
        raise ZslbenchError(f"{path} must hold classes.txt and one of {listing(_PUBLISHED)}.")
    attributes = read_sheet(matrix).numbers
    if len(attributes) != len(names):
        raise ZslbenchError(
            f"{matrix} has {len(attributes)} rows for the {len(names)} classes of classes.txt."
        )
    headings = listed(_PUBLISHED[matrix.name])
    return ClassTable(names, attributes, headings if len(headings) == attributes.shape[1] else ())
