"""A file of scores made by other code, matched to a data set's rows and classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zslbench.data import names
from zslbench.data.importing.class_lists import are_numbers, as_number
from zslbench.data.importing.files.bundle import Bundle
from zslbench.data.importing.files.headings import names_an_id
from zslbench.data.importing.files.reading import Table, as_text, open_file
from zslbench.data.importing.files.sheet import Column, Sheet, is_counter, whole_numbers_tidied
from zslbench.dataset import Data
from zslbench.errors import ZslbenchError, listing

_ROW_KEYS = ("rows", "row numbers", "ids")
_SETTLING = {"row number": "number", "row numbers": "number", "id": "name", "ids": "name"}
_LABEL_PREFIX, _NAME_PREFIX = "label ", "name "


@dataclass
class _ScoreFile:
    scores: NDArray[Any]
    rows: list[str]
    classes: list[str]
    row_heading: str  # as plain words
    faults: dict[int, str]  # by column, where it first has something other than a number


def read_scores(
    path: Path, data: Data, name: str, rows: NDArray[np.int64], labels: NDArray[np.int64]
) -> NDArray[Any]:
    """Read the scores of some rows for some classes. Nothing is matched by position.

    Args:
        path: A table with a column of rows and a column for each class, or a file with the arrays `scores`,
            `rows` and `classes`. A row is its number from 1 or its name; a class is its name or its label from 1.
        data: The data set.
        name: What to call it in an error.
        rows: The rows whose scores are needed, from 0.
        labels: The classes whose scores are needed, from 0.

    Returns:
        A matrix of those rows and classes, in that order, at the file's own precision.

    Raises:
        ZslbenchError: If a score is missing or not finite, or the rows or classes could be read in two ways.
    """
    opened = open_file(path, lambda _: None, pair=("row", "score"))
    file = _from_arrays(opened) if isinstance(opened, Bundle) else _from_table(opened, data)
    for what, given in (("row", file.rows), ("class", file.classes)):
        if repeated := [key for key, count in Counter(given).items() if count > 1 and key]:
            raise ZslbenchError(f"{path} has the {what} {listing(repeated)} more than once.")
    places = _row_places(path, file, data, name, rows)
    columns = _class_places(path, file.classes, data, labels)
    scores = file.scores[np.ix_(places, columns)]
    if len(wrong := np.argwhere(~np.isfinite(scores))):
        fault = file.faults.get(columns[wrong[0, 1]])
        bad_rows = listing(dict.fromkeys(file.rows[places[row]] for row in wrong[:, 0]))
        raise ZslbenchError(
            f"{path} has scores that are not finite for row {bad_rows}. {fault or ''}".strip()
        )
    return scores


def _from_arrays(bundle: Bundle) -> _ScoreFile:
    keys = bundle.named(["scores"]), bundle.named(_ROW_KEYS), bundle.named(["classes"])
    if keys[0] is None or keys[1] is None or keys[2] is None:
        raise ZslbenchError(
            f"{bundle.source} must hold the arrays scores, rows and classes: nothing is matched by position."
        )
    scores, rows, classes = bundle.read(keys[0]), as_text(bundle.read(keys[1])), as_text(bundle.read(keys[2]))
    if scores.shape != (len(rows), len(classes)) or scores.dtype.kind not in "biuf":
        raise ZslbenchError(
            f"{bundle.source}: scores must be numbers of shape (rows, classes) = {(len(rows), len(classes))}."
        )
    heading = keys[1].lower().replace("_", " ")
    return _ScoreFile(scores.astype(np.result_type(scores, np.float32)), rows, classes, heading, {})


def _from_table(table: Table, data: Data) -> _ScoreFile:
    sheet = table.sheet(headed=True)
    key = _row_column(sheet, data)
    numeric = [column for column in sheet.columns if column.values is not None]
    classes = whole_numbers_tidied([column.heading if column is not key else "" for column in numeric])
    faults = {index: f"{column.fault}." for index, column in enumerate(numeric) if column.fault}
    return _ScoreFile(sheet.numbers, key.cells, classes, key.words, faults)


def _row_column(sheet: Sheet, data: Data) -> Column:
    """The first column, unless it is a class's, or only counts the lines as pandas' index does."""
    first, class_names = sheet.columns[0], set(data.class_names)
    keys = [
        column
        for column in sheet.columns[1:]
        if column.heading not in class_names
        and (names_an_id(column.heading) or (column.values is None and column.cells[0] in data.row_names))
        and not column.words.startswith(("class", "label"))
    ]
    is_spare = first.heading in class_names or (is_counter(first.cells) and not first.words.startswith("row"))
    return keys[0] if keys and is_spare else first


def _row_places(path: Path, file: _ScoreFile, data: Data, name: str, rows: NDArray[np.int64]) -> list[int]:
    """Where the rows stand in the file, which identifies them by their numbers or by their names."""
    numbers = [str(row + 1) for row in range(len(data.labels))]
    readings = {"number": ([as_number(key) for key in file.rows], numbers)}
    if len(set(data.row_names)) == len(data.labels):
        readings["name"] = file.rows, list(data.row_names)
    found, problems = {}, {}
    for kind, (given, known) in readings.items():
        place, valid = {key: index for index, key in enumerate(given)}, set(known)
        # A number that no row has shows that the file counts in another way.
        foreign = [key for key in given if key not in valid and are_numbers([key])]
        if missing := [known[row] for row in rows if known[row] not in place]:
            problems[kind] = f"lacks the test rows {listing(missing)}"
        elif foreign and (kind == "number" or are_numbers(known)):
            problems[kind] = f"has a row {foreign[0]}"
        else:
            found[kind] = [place[known[row]] for row in rows]
    if not found:
        by_name = (
            "name" in problems
            and not are_numbers(file.rows)
            and not set(file.rows).isdisjoint(data.row_names)
        )
        raise ZslbenchError(
            f"{path} {problems['name' if by_name else 'number']}. Identify a row by its number in {name}, "
            "counting from 1 as the split file does, or by its image file's name."
        )
    if len(found) == 1 or found["number"] == found["name"]:
        return next(iter(found.values()))
    if file.row_heading in _SETTLING:
        return found[_SETTLING[file.row_heading]]
    raise ZslbenchError(
        f"The rows of {path} could be numbers counting from 1, or the identifiers that {name} was imported "
        "with. Head them 'row number' or 'id'; in a file of arrays, name them row_numbers or ids."
    )


def _class_places(path: Path, classes: Sequence[str], data: Data, labels: NDArray[np.int64]) -> list[int]:
    """Where the classes stand in the file, which identifies them by their names or by their labels from 1."""
    all_names, all_numbers = (
        list(data.class_names),
        [str(label + 1) for label in range(len(data.class_names))],
    )
    where = f"the classes of {path} (names, or labels counting from 1)"
    given = [heading for heading in classes if heading]
    for prefix, known in ((_LABEL_PREFIX, all_numbers), (_NAME_PREFIX, all_names)):
        if all(heading.lower().startswith(prefix) for heading in given) and set(given).isdisjoint(all_names):
            return names.join([known[label] for label in labels], [c[len(prefix) :] for c in classes], where)
    # All of the data set's names are looked up, so that no class takes the column of one that is spelled alike.
    by_name, by_number = (
        names.find(all_names, classes),
        names.find(all_numbers, [as_number(c) for c in classes]),
    )
    numbers = {index for index, heading in enumerate(classes) if are_numbers([heading])}
    readings = [
        [found[label] for label in labels]
        for found in (by_name, by_number)
        if all(found[label] is not None for label in labels)
        and (numbers <= set(found) or not numbers & set(found))
    ]
    if len(readings) == 2 and readings[0] != readings[1]:
        raise ZslbenchError(
            f"The classes of {path} could be names or labels counting from 1, since the names are numbers. "
            f"Head each like '{_NAME_PREFIX}3', or like '{_LABEL_PREFIX}3'."
        )
    if readings:
        return [index for index in readings[0] if index is not None]
    if are_numbers(given) and (
        foreign := [heading for heading in given if as_number(heading) not in all_numbers]
    ):
        raise ZslbenchError(f"{path} has a class {foreign[0]}. Give names, or labels counting from 1.")
    known = all_numbers if are_numbers(given) else all_names
    names.join([known[label] for label in labels], classes, where)
    raise ZslbenchError(f"Some of {where} could mean either of two classes. Spell them exactly.")
