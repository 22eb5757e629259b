"""Joins a user's features, labels and class table into a data set."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zslbench.data import names
from zslbench.data.importing.arrays import Examples, read_features, read_labels
from zslbench.data.importing.class_table import ClassTable, read_names
from zslbench.data.importing.sheet import is_counter
from zslbench.data.rows import Sliced
from zslbench.dataset import Data
from zslbench.errors import ZslbenchError, listing

TextEncoder = Callable[[Sequence[str]], tuple[NDArray[np.float32], dict[str, str]]]
"""Texts to their vectors, and what to record about the encoder."""


def labelled_features(
    features: Path, labels: Path | None, class_names: Path | None, known: Sequence[str]
) -> Examples:
    """Rows with a class name each. `known` holds the class table's names, if there is one."""
    found = read_features(features)
    own, ids = read_labels(labels) if labels else (found.labels, None)
    if own is None:
        raise ZslbenchError(
            f"{features} holds no labels. Give --labels FILE, or add a column headed 'label'."
        )
    matrix = found.features
    if len(own) != len(matrix) and len(own) == matrix.shape[1]:
        matrix = matrix.T
    extra = len(own) - len(matrix)
    if 0 < extra < 4 and ids is None and set(own[:extra]).isdisjoint([*own[extra:], *known]):
        own = own[extra:]  # a title or a heading of the user's own
    if len(own) != len(matrix):
        raise ZslbenchError(f"There are {len(own)} labels for the {len(matrix)} rows of {features}.")
    # Two plain row counters say nothing that the order does not, even if one starts at 0 and one at 1.
    if ids and found.ids and not (is_counter(ids) and is_counter(found.ids)):
        if len(set(ids)) < len(ids):
            raise ZslbenchError(f"{labels} lists an identifier more than once.")
        own = [own[index] for index in names.join(found.ids, ids, str(labels))]
    if "" in own:
        raise ZslbenchError(f"Row {list(own).index('') + 1} of the features has no label.")
    if all(map(str.isdecimal, own)):
        _check_no_label_column(matrix, own, features)
    if class_names:
        own = _named(own, class_names)
    elif all(map(str.isdecimal, own)) and None in names.find(own, known):
        raise ZslbenchError(
            "The labels are numbers, and classes are joined by name. Give --class-names FILE, a list of the "
            "names in the order of those numbers."
        )
    return Examples(matrix, own, found.ids or ids, found.columns if matrix is found.features else ())


def assemble(
    examples: Examples, table: ClassTable | None, encode: TextEncoder, about: dict[str, str]
) -> Data:
    """A data set with every row in `trainval`, still to be split."""
    own = examples.labels or ()
    table = table or ClassTable(sorted(set(own)))
    used, labels = np.unique(names.join(own, table.names, "the class table"), return_inverse=True)
    if unused := [table.names[index] for index in np.setdiff1d(np.arange(len(table.names)), used)]:
        about = about | {"classes without images, left out": listing(unused)}
    rows = np.arange(len(labels))
    features = Sliced(examples.features) if isinstance(examples.features, np.memmap) else examples.features
    data = Data(
        features,
        labels,
        np.empty(0),
        rows,
        rows[:0],
        rows[:0],
        feature_names=examples.columns,
        row_names=examples.ids or (),
        about=about,
    )
    return described(data, table, used.tolist(), encode)


def described(data: Data, table: ClassTable, rows: list[int], encode: TextEncoder) -> Data:
    """With these rows of the table as its classes."""
    about = {key: value for key, value in data.about.items() if not key.startswith(("text", "published"))}
    if table.attributes is None:
        semantics, encoder = encode([class_text(table, row) for row in rows])
    else:
        semantics, encoder = table.attributes[rows], {}  # type: ignore[assignment]
    return replace(
        data,
        semantics=semantics,
        class_names=[table.names[row] for row in rows],
        attribute_names=table.attribute_names,
        about=about | encoder,
    )


def class_text(table: ClassTable, row: int) -> str:
    """What a sentence encoder reads for a class: its description, or else its name."""
    return next(iter(table.described_as(row)), names.plain(table.names[row]))


def _check_no_label_column(matrix: NDArray[Any], labels: Sequence[str], path: Path) -> None:
    numbers = np.array(labels, np.float64)
    for column in np.flatnonzero((matrix[:100] == numbers[:100, None]).all(axis=0)):
        if np.array_equal(matrix[:, column], numbers):
            raise ZslbenchError(
                f"Feature {column + 1} of {path} is the label itself. Remove it, or head it 'label'."
            )


def _named(labels: Sequence[str], path: Path) -> list[str]:
    listed, numbers = read_names(path)
    present = set(labels)
    options = (
        [numbers] if numbers else [[str(n) for n in range(first, first + len(listed))] for first in (0, 1)]
    )
    fitting = [option for option in options if present <= set(option)]
    if len(fitting) != 1:
        problem = (
            "could count from 0 or from 1 in"
            if fitting
            else f"({listing(sorted(present))}) do not all number"
        )
        raise ZslbenchError(
            f"The labels {problem} the {len(listed)} names of {path}. Put each one's number before it."
        )
    name_of = dict(zip(fitting[0], listed, strict=True))
    return [name_of[label] for label in labels]
