"""Gives each row of a user's features its label, and checks that no feature is bookkeeping."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from zslbench.data import limits, names
from zslbench.data.importing.arrays import Examples, feature_key, features_in, is_in_memory, labelled_rows
from zslbench.data.importing.class_lists import MOST_TITLES
from zslbench.data.importing.doubts import check_features
from zslbench.data.importing.files.bundle import Bundle
from zslbench.data.importing.files.reading import Table
from zslbench.data.importing.files.sheet import Column, is_counter, whole_numbers_tidied
from zslbench.data.importing.roles import Casting, Roles
from zslbench.errors import ZslbenchError, listing

_SAMPLE = 2048  # rows that are checked of features that stay on disk
_OUTER = 3  # columns at either end of an array that are checked


def labelled_features(file: Bundle | Table, labels: Path | None, roles: Roles) -> Examples:
    """Read features with a label for each row, spelled as in the user's files.

    Args:
        file: The features' file.
        labels: The labels' file, if it is another.
        roles: The columns' roles that the user gave. It is told how the files were understood.

    Raises:
        ZslbenchError: If the labels do not fit the rows, or a feature may be bookkeeping.
    """
    if isinstance(file, Bundle):
        feature_key(file)  # refuses what is past the limits before the labels are read
    apart = labelled_rows(labels, roles) if labels else None
    examples = features_in(file, roles, len(apart.labels or ()) if apart else None)
    if apart and labels:
        examples = _joined(examples, apart, labels, roles)
    if examples.labels is None:
        raise ZslbenchError(
            f"{file.source} holds no labels. Give --labels FILE, or name their column with --column NAME=label"
        )
    if len(examples.labels) != len(examples.features):
        raise ZslbenchError(
            f"There are {len(examples.labels)} labels for the {len(examples.features)} rows of {file.source}."
        )
    composed = {label: unicodedata.normalize("NFC", label) for label in examples.labels}  # as macOS does not
    examples.labels = [composed[label] for label in examples.labels]
    for label in composed:
        if not label or "\n" in label:
            problem = "has a label of several lines. Look for an unclosed quote" if label else "has no label"
            raise ZslbenchError(
                f"Row {examples.labels.index(composed[label]) + 1} of the features {problem}."
            )
    if examples.casting:
        check_features(examples.casting, examples.labels, examples.features.shape[1])
    else:
        examples.features = _checked_array(examples.features, file, examples.labels, roles)
    return examples


def _joined(examples: Examples, apart: Examples, path: Path, roles: Roles) -> Examples:
    """The features with another file's labels: by identifier if both have them, and else by position."""
    labels, count = list(apart.labels or ()), len(examples.features)
    if len(labels) != count and examples.casting and len(labels) == examples.features.shape[1]:
        examples = Examples(examples.features.T)
        count = len(labels)
        roles.say("The features were read with a column for each image.")
    rows: Sequence[int] = range(len(labels))
    # Two plain row counters say nothing that the order does not, even if one starts at 0 and one at 1.
    if apart.ids and examples.ids and not (is_counter(apart.ids) and is_counter(examples.ids)):
        rows = _rows_by_id(examples.ids, apart.ids, path)
    elif 0 < (extra := len(labels) - count) <= MOST_TITLES and set(labels[:extra]).isdisjoint(labels[extra:]):
        roles.say(f"{path.name}: {listing(map(repr, labels[:extra]))} was taken for a heading.")
        rows = range(extra, len(labels))
    if examples.labels is not None:
        roles.say(f"The labels are those of {path.name}, not the features' own.")
    return replace(
        examples,
        labels=whole_numbers_tidied([labels[row] for row in rows]),
        ids=examples.ids or (apart.ids and [apart.ids[row] for row in rows]),
        test=examples.test if apart.test is None else apart.test[rows],
        numbers=apart.numbers,
    )


def _rows_by_id(wanted: Sequence[str], ids: Sequence[str], path: Path) -> Sequence[int]:
    if list(wanted) == list(ids):
        return range(len(ids))
    if len(set(ids)) < len(ids):
        raise ZslbenchError(f"{path} lists an identifier more than once.")
    only_one_counts = is_counter(wanted) != is_counter(ids)
    if only_one_counts and len(wanted) == len(ids) and set(wanted).isdisjoint(ids):
        return range(len(ids))  # pandas' index beside file names
    return names.join(wanted, ids, str(path))


def _checked_array(features: Any, file: Bundle | Table, labels: Sequence[str], roles: Roles) -> Any:
    """An array without the columns that the user ignores. Those at its ends may be bookkeeping too."""
    count, width = features.shape
    numbered = [Column(index + 1) for index in range(width)]
    ignored = [column.number - 1 for column in numbered if roles.of(file.source, column) == "ignore"]
    kept = np.setdiff1d(np.arange(width), ignored).tolist()
    if not kept:
        raise ZslbenchError(f"{file.source} has no features left.")
    sample = features if is_in_memory(features) else features[np.arange(min(count, _SAMPLE))]
    checked = sorted({*kept[:_OUTER], kept[len(kept) // 2], *kept[-_OUTER:]})
    casting = Casting(file.source, [Column(index + 1, values=sample[:, index]) for index in checked], roles)
    casting.check_roles(("data",))
    casting.give("data", casting.open())
    if np.isfinite(sample[:, checked]).all():  # otherwise the row is named when the data is stored
        check_features(casting, labels[: len(sample)], width)
    if not ignored:
        return features
    roles.say(f"Columns of {file.source.path.name}: ignored: {listing(index + 1 for index in ignored)}.")
    limits.check_array(str(file.source), features.shape, 4)
    return features[np.arange(count)][:, kept]
