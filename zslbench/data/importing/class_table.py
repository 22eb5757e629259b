"""Class names with their attributes, vectors or descriptions, from whatever file holds them."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zslbench.data import limits, names
from zslbench.data.importing.class_lists import NAME_KEYS, are_numbers, as_number, read_names
from zslbench.data.importing.doubts import check_attributes
from zslbench.data.importing.files.bundle import Bundle
from zslbench.data.importing.files.headings import (
    CLASS_HEADINGS,
    DESCRIPTION_HEADINGS,
    heading_words,
    is_known,
)
from zslbench.data.importing.files.reading import Table, as_text, open_file
from zslbench.data.importing.files.sheet import Column, Sheet, is_counter
from zslbench.data.importing.files.word_vectors import read_word_vectors
from zslbench.data.importing.roles import Casting, Roles, stem
from zslbench.errors import ZslbenchError, listing
from zslbench.support.rowwise import unit_rows

VECTOR_KEYS = ("class vectors", "att", "attributes", "semantics", "class embeddings", "text features")
# Each published matrix, and the file that names its columns.
_PUBLISHED = {
    "predicate-matrix-continuous.txt": "predicates.txt",
    "class_attribute_labels_continuous.txt": "attributes.txt",
    "predicate-matrix-binary.txt": "predicates.txt",
}


@dataclass
class ClassTable:
    """Classes, with a vector or with descriptions for each, or with only their names."""

    names: list[str]
    attributes: NDArray[np.float64] | None = None
    attribute_names: Sequence[str] = ()
    descriptions: Sequence[str | tuple[str, ...]] = ()  # for each class none (""), one or several
    numbers: Sequence[str] = ()  # each class's label, if the file numbers them
    in_label_order: bool = False  # whether those numbers come from a format that lists classes by label

    def described_as(self, row: int) -> list[str]:
        """A class's descriptions: none, one or several."""
        given = self.descriptions[row] if self.descriptions else ()
        return [text for text in ([given] if isinstance(given, str) else given) if text]


@dataclass
class Need:
    """What a class table is read for. It settles what the file alone leaves open."""

    labels: Sequence[str] = ()  # the different labels in the data
    order: Sequence[str] = ()  # all names in the order of --class-names, for a matrix that has none
    order_file: Path | None = None
    same_space: bool = False  # whether the vectors are embeddings, of which a class may have several
    roles: Roles = field(default_factory=Roles)


def read_class_table(path: Path, labels: Sequence[str] = (), roles: Roles | None = None) -> ClassTable:
    """Read a table of classes, a file of class vectors, or the folder of AwA's or CUB's annotations.

    Args:
        path: The file, perhaps as FILE#PART, or the folder.
        labels: The classes that the data has. With them, columns that may be bookkeeping are refused.
        roles: The columns' roles that the user gave. It is told how the file was understood.

    Raises:
        ZslbenchError: If the file is ambiguous, repeats a class, or is past a limit.
    """
    return read_classes(path, Need(list(dict.fromkeys(labels)), roles=roles or Roles()))


def read_classes(path: Path, need: Need) -> ClassTable:
    """Like `read_class_table`, with all that an import knows."""
    if path.is_dir() or path.name in _PUBLISHED:
        return _published(path, need)
    file = open_file(path, need.roles.say, pair=("class", "description"))
    if isinstance(file, Bundle):
        return classes_in_arrays(file, need)
    if file.source.format == "text" and (
        found := read_word_vectors(file.source, need.labels, need.roles.say)
    ):
        need.roles.say(f"{file.source.path.name} was read as word vectors of {found[1].shape[1]:,} values.")
        return ClassTable(*found)
    return _classes_in_table(file, need)


def classes_in_arrays(bundle: Bundle, need: Need) -> ClassTable:
    """The classes in a file of arrays: a matrix with or without names, or an array for each class."""
    usual, name_key = bundle.named(VECTOR_KEYS), bundle.named(NAME_KEYS)
    keys = list(bundle.entries)
    if need.labels:
        by_class = len(keys) > 1 and any(index is not None for index in names.find(need.labels, keys))
    else:
        by_class = "" not in keys and usual is None and name_key is None
    if not bundle.source.part and (by_class or (len(keys) > 2 and usual is None and _all_alike(bundle))):
        return _one_array_each(bundle)
    matrices = [key for key, entry in bundle.entries.items() if entry.is_matrix]
    if not matrices and (texts := [key for key, entry in bundle.entries.items() if entry.is_text]):
        key = bundle.choose("class names", NAME_KEYS, lambda entry: entry.is_text) if texts[1:] else texts[0]
        listed = as_text(bundle.read(key))
        return ClassTable(listed, numbers=_numbering(need, len(listed)), in_label_order=True)
    key = bundle.choose("class vectors", VECTOR_KEYS, lambda entry: entry.is_matrix)
    shape = bundle.entries[key].shape
    if len(shape) not in (2, 3) or bundle.entries[key].is_text:
        raise ZslbenchError(
            f"{bundle.place(key)} must hold a vector for each class, but has the shape {shape}."
        )
    if min(shape[0], shape[-1]) > limits.MOST_WIDTH or max(shape) > limits.MOST_CLASSES:
        limits.check_matrix(f"class vectors in {bundle.source}", (shape[0], shape[-1]), limits.MOST_CLASSES)
    vectors = _numbers(bundle, key)
    if bundle.source.format == "mat" and heading_words(key) == "att":  # xlsa17 has a column for each class
        vectors = vectors.T
    if key:
        need.roles.say(f"The class vectors are {bundle.place(key)}.")
    if vectors.ndim == 3:
        need.roles.say(f"Each class's {vectors.shape[1]} vectors were averaged.")
    if name_key is None or (bundle.source.path == need.order_file):
        return _in_order(vectors, bundle.source.path, need)
    listed = as_text(bundle.read(name_key))
    vectors = _one_row_each(vectors, len(listed), f"{bundle.place(key)}, for its {len(listed)} names,")
    return ClassTable(listed, vectors, numbers=_numbering(need, len(listed)), in_label_order=True)


def mean_direction(vectors: NDArray[Any]) -> NDArray[np.float64]:
    """A class's several embeddings, along the last axis but one, as one: each at length 1, averaged, at length 1."""
    return unit_rows(unit_rows(vectors.astype(np.float64)).mean(axis=-2))


def _all_alike(bundle: Bundle) -> bool:
    entries = list(bundle.entries.values())
    return all(entry.is_text for entry in entries) or len({entry.shape for entry in entries}) == 1


def _numbers(bundle: Bundle, key: str) -> NDArray[Any]:
    values = bundle.read(key)
    if values.dtype.kind not in "biuf":
        raise ZslbenchError(f"{bundle.place(key)} must hold numbers, not {values.dtype}.")
    return values


def _numbering(need: Need, count: int) -> list[str]:
    """The labels of classes that are listed in label order, if the data's labels leave no doubt of them."""
    numbers = sorted(map(int, need.labels)) if are_numbers(need.labels) else [-1]
    fitting = [first for first in (0, 1) if first <= numbers[0] and numbers[-1] < first + count]
    return [str(number + fitting[0]) for number in range(count)] if len(fitting) == 1 else []


def _one_array_each(bundle: Bundle) -> ClassTable:
    """A file whose keys are the classes, each with its descriptions, its vector or its several vectors."""
    keys = list(bundle.entries)
    if all(entry.is_text or not math.prod(entry.shape) for entry in bundle.entries.values()):
        return ClassTable(keys, descriptions=[tuple(as_text(bundle.read(key))) for key in keys])
    arrays = [_numbers(bundle, key).squeeze() for key in keys]
    vectors = [mean_direction(array) if array.ndim == 2 else array for array in arrays]
    if any(array.ndim == 2 for array in arrays):
        vectors = [mean_direction(vector[None]) for vector in vectors]
    for key, vector in zip(keys, vectors, strict=True):
        if vector.ndim != 1 or vector.shape != vectors[0].shape:
            raise ZslbenchError(
                f"{bundle.place(key)} has the shape {vector.shape}. All classes need one length."
            )
    return ClassTable(keys, np.array(vectors, np.float64))


def _one_row_each(vectors: NDArray[Any], count: int, what: str) -> NDArray[np.float64]:
    """Vectors as (count, width), whichever way they are stored."""
    if vectors.ndim == 3 and len(vectors) == count:
        return mean_direction(vectors)
    if vectors.ndim == 3 or count not in vectors.shape:
        raise ZslbenchError(
            f"{what} must have {count} rows, one for each class, but has the shape {vectors.shape}."
        )
    return np.asarray(vectors if len(vectors) == count else vectors.T, np.float64)


def _in_order(vectors: NDArray[Any], path: Path, need: Need, is_text: bool = False) -> ClassTable:
    """A matrix without names: in the order of a classes.txt beside it, of --class-names, or of the labels."""
    order, origin = list(need.order), f"the order of {need.order_file}"
    beside = path.with_name("classes.txt")
    if beside.is_file() and (is_text or not order) and (order or not are_numbers(need.labels)):
        listed = read_names(beside, Roles()).without_titles(len(vectors))
        found = names.find(order, listed)
        if not order or (None not in found and found != list(range(len(listed)))):
            if need.order_file and need.order_file.resolve().parent == beside.resolve().parent:
                raise ZslbenchError(
                    f"The rows of {path} could be in the order of {beside} or of {need.order_file}, which differ. "
                    "Start each row with its class's name."
                )
            order, origin = listed, f"the order of {beside}"
    if not order and are_numbers(need.labels):
        numbers = sorted(map(int, need.labels))
        order = [str(number) for number in range(min(numbers[0], 1), numbers[-1] + 1)[: limits.MOST_CLASSES]]
        origin = "the order of the label numbers"
    if not order:
        raise ZslbenchError(
            f"{path} has no column of class names. Add one headed 'class', or give --class-names FILE with "
            "the names in the order of its rows."
        )
    if path != need.order_file:
        need.roles.say(f"{path.name} names no classes, and was read in {origin}.")
    return ClassTable(order, _one_row_each(vectors, len(order), str(path)))


def _classes_in_table(file: Table, need: Need) -> ClassTable:
    sheet = file.sheet(known=set(need.labels), most_rows=10 * limits.MOST_CLASSES)
    casting = Casting(file.source, sheet.columns, need.roles)
    casting.check_roles(("data", "label", "id", "description"))
    casting.ignore_remarks()
    name = casting.one("label", _name_columns(casting, sheet, need))
    numbering = _number_columns(casting, need)
    casting.give("ignore", numbering)
    number = casting.one("id", [column for column in numbering if column.heading or not sheet.has_header])
    _find_descriptions(casting)
    casting.refuse_text(("ignore", "description"))
    casting.give("data", casting.open())
    columns, described = casting.having("data"), casting.having("description")
    if name is None and not columns:
        raise ZslbenchError(f"{file.source} has no column of class names. Name it with --column NAME=label")
    attributes = sheet.matrix(columns).astype(np.float64) if columns else None
    if columns and need.labels and not need.same_space:
        check_attributes(casting, bool(described))
    if columns:
        casting.give("ignore", described)
    casting.report({"label": "class", "id": "number", "description": "description", "data": "attributes"})
    headings = [column.heading for column in columns] if sheet.has_header else []
    if name is None and attributes is not None:
        if number:  # the order of the labels is that of their numbers
            places = np.argsort(number.cells if number.values is None else number.values)
            if not is_counter([number.cells[place] for place in places]):
                casting.refuse(
                    number, "does not count the classes, and no column names them", ("label", "ignore")
                )
            attributes = attributes[places]
        table = _in_order(attributes, file.source.path, need, is_text=not number)
        table.attribute_names = headings if len(table.names) == len(attributes) else []
        return table
    assert name is not None
    descriptions = list(zip(*(column.cells for column in casting.having("description")), strict=True))
    table = ClassTable(name.cells, attributes, headings, descriptions, number.cells if number else ())
    return _without_repeats(table, sheet, need)


def _name_columns(casting: Casting, sheet: Sheet, need: Need) -> list[Column]:
    """The columns that may hold the classes' names, the likeliest first."""
    texts = [column for column in casting.open_texts() if column.words not in DESCRIPTION_HEADINGS]
    headed = casting.headed(CLASS_HEADINGS)
    worded = [column for column in headed if column in texts] + [
        column for column in texts if column not in headed
    ]
    if need.labels:
        holding = [
            column for column in worded if None not in names.find(need.labels, sorted(set(column.cells)))
        ]
        worded = holding or worded
    numbered = [column for column in headed if column.is_whole and column.is_distinct]
    first = sheet.columns[0]
    is_the_labels = sorted(map(as_number, first.cells)) == sorted(map(as_number, need.labels))
    if first in casting.open() and is_the_labels and len(sheet.columns) > 1:
        numbered.append(first)
    if are_numbers(need.labels) or not (need.labels or need.order):
        numbered += [column for column in casting.identifiers() if column.heading]
    return worded or [column for column in numbered if are_numbers(need.labels) or not need.order]


def _number_columns(casting: Casting, need: Need) -> list[Column]:
    """The columns that number the classes, those that hold the labels first."""
    headed = [column for column in casting.headed(CLASS_HEADINGS) if column.is_whole and column.is_distinct]
    found = list(dict.fromkeys(headed + casting.identifiers()))
    for column in casting.open_texts():
        if column.is_distinct and all(map(names.is_identifier, column.cells)) and column not in found:
            found.append(column)
    return sorted(found, key=lambda column: set(column.cells) != set(need.labels))


def _find_descriptions(casting: Casting) -> None:
    """Those headed so, as also "prompt 2" is, or the only text beside the names in a table without numbers."""
    texts = casting.open_texts()
    headed = [column for column in texts if re.sub(r" ?\d+$", "", column.words) in DESCRIPTION_HEADINGS]
    casting.give("description", headed)
    are_all = texts and len(texts) == len(casting.open()) and not casting.having("description")
    in_series = all(stem(column.heading) == stem(texts[0].heading) is not None for column in texts)
    if are_all and (len(texts) == 1 or in_series):
        casting.give("description", texts)
    if casting.having("label"):
        casting.give("ignore", [column for column in casting.open_texts() if is_known(column.heading)])


def _without_repeats(table: ClassTable, sheet: Sheet, need: Need) -> ClassTable:
    """Several rows of one class are its several descriptions or embeddings. Attributes cannot repeat."""
    rows = defaultdict(list)
    for row, name in enumerate(table.names):
        rows[name].append(row)
    if "" in rows:
        raise ZslbenchError(
            f"{sheet.source}: class {rows[''][0] + 1} has no name. Name it, or remove its row."
        )
    if not (repeated := [name for name, found in rows.items() if len(found) > 1]):
        return table
    if table.numbers or not (table.descriptions or (need.same_space and table.attributes is not None)):
        raise ZslbenchError(
            f"{sheet.source} needs one named row for each class, but repeats {listing(map(repr, repeated))}."
        )
    need.roles.say(
        f"{sheet.source.path.name} has several rows for {listing(repeated, 3)}, which were averaged."
    )
    if table.attributes is not None:
        vectors = np.array([mean_direction(table.attributes[found]) for found in rows.values()])
        return ClassTable(list(rows), vectors, table.attribute_names)
    texts = [tuple(text for row in found for text in table.described_as(row)) for found in rows.values()]
    return ClassTable(list(rows), descriptions=texts)


def _published(path: Path, need: Need) -> ClassTable:
    folders = [path, path / "attributes"] if path.is_dir() else []
    matrix = next(
        (file for name in _PUBLISHED for folder in folders if (file := folder / name).is_file()), path
    )
    near = [matrix.parent / ("../" * levels) for levels in range(3)]  # CUB spreads its files over three

    def listed(name: str) -> list[str]:
        found = [folder / name for folder in near if (folder / name).is_file()]
        return read_names(found[0], Roles()).names if found else []

    if matrix.is_dir() or not (classes := listed("classes.txt")):
        raise ZslbenchError(f"{path} must hold classes.txt and one of {listing(_PUBLISHED)}.")
    table = open_file(matrix, need.roles.say)
    if isinstance(table, Bundle):
        raise ZslbenchError(f"{matrix} must be a table of numbers.")
    sheet = table.sheet()
    attributes = sheet.matrix(sheet.columns)
    if len(attributes) != len(classes):
        raise ZslbenchError(
            f"{matrix} has {len(attributes)} rows for the {len(classes)} classes of classes.txt."
        )
    headings = listed(_PUBLISHED[matrix.name])
    return ClassTable(classes, attributes, headings if len(headings) == attributes.shape[1] else ())
