"""Features and labels, from files of arrays and from tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zslbench.data import limits
from zslbench.data.importing.files.bundle import Bundle, Entry
from zslbench.data.importing.files.headings import CLASS_HEADINGS, FILE_HEADINGS, heading_words
from zslbench.data.importing.files.reading import Table, as_text, open_file
from zslbench.data.importing.files.sheet import Column, is_counter, whole_numbers_tidied
from zslbench.data.importing.roles import Casting, Roles, codes_alike
from zslbench.data.rows import Sliced
from zslbench.errors import ZslbenchError, listing

FEATURE_KEYS = ("features", "x", "embeddings", "feature map", "feats", "feature", "image features")
LABEL_KEYS = ("labels", "y", "label", "targets", "target")
_ID_KEYS = ("ids", "image files", "files", "filenames", "paths")
_TEST_KEYS = ("test", "is test")
_LABEL_HEADINGS = (*CLASS_HEADINGS[:-2], "class id", "label id", "category id")
_IS_TEST = {
    **dict.fromkeys(("train", "training", "trainval", "val", "valid", "validation"), False),
    **dict.fromkeys(("test", "testing"), True),
}
_FLAGS = {"0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}
_READ_AT_ONCE = 1 << 28  # bytes; larger features stay in their file


@dataclass
class Examples:
    """Rows of features, and what their file says of each row."""

    features: Any  # (n, d): an array, or something on disk that can be sliced
    labels: Sequence[str] | None = None
    ids: Sequence[str] | None = None
    columns: Sequence[str] = ()  # the features' names
    test: NDArray[np.bool_] | None = None  # whether each row is a test row
    numbers: dict[str, str] = field(default_factory=dict)  # the class that each label number stands for
    casting: Casting | None = None  # the roles of a table's columns


def read_features(path: Path, roles: Roles | None = None, wanted: Sequence[str] = ()) -> Examples:
    """Read features, with the labels, identifiers and split that the same file holds.

    Args:
        path: A file of arrays or a table, perhaps as FILE#PART.
        roles: The columns' roles that the user gave. It is told how the file was understood.
        wanted: The names of a model's features. If a table has them all, its other columns are no features.

    Raises:
        ZslbenchError: If the file holds no matrix of numbers, is ambiguous, or is past a limit.
    """
    roles = roles or Roles()
    return features_in(open_file(path, roles.say), roles, wanted=wanted)


def features_in(
    file: Bundle | Table, roles: Roles, count: int | None = None, wanted: Sequence[str] = ()
) -> Examples:
    """Like `read_features`, for an open file. `count` is the number of labels, if another file has them."""
    if isinstance(file, Bundle):
        return _features_in_arrays(file, roles, count)
    sheet = file.sheet(dtype=np.float32)
    casting = Casting(file.source, sheet.columns, roles)
    if wanted and set(wanted) <= {column.heading for column in sheet.columns}:
        named = set(wanted)
        casting.give("data", [column for column in casting.open() if column.heading in named])
    examples = _about_rows(casting, needs_label=False)
    casting.give("ignore" if wanted and casting.having("data") else "data", casting.open())
    if not (columns := casting.having("data")):
        raise ZslbenchError(f"{file.source} has no columns of numbers.")
    examples.features = sheet.matrix(columns)
    examples.columns = [column.heading for column in columns] if sheet.has_header else ()
    casting.report({"label": "label", "id": "identifier", "test": "split", "data": "features"})
    return examples


def labelled_rows(path: Path, roles: Roles) -> Examples:
    """Read a file of labels: an array, a list, or a table that may also have identifiers and a split.

    Returns:
        Examples without features.

    Raises:
        ZslbenchError: If it is not clear where the labels are.
    """
    file = open_file(path, roles.say, pair=("id", "label"), of_names=True)
    if isinstance(file, Bundle):
        key = file.choose("labels", LABEL_KEYS, lambda entry: entry.is_list)
        return _about_array_rows(file, _labels(file, key))
    if (entries := file.as_list()) is not None:
        labels = [entry for _, entry in entries]
        while labels and labels[0].startswith("# "):
            del labels[0]
        if labels and heading_words(labels[0]) in _LABEL_HEADINGS and labels.count(labels[0]) == 1:
            del labels[0]
        return Examples(None, whole_numbers_tidied(labels))
    casting = Casting(file.source, file.sheet().columns, roles)
    examples = _about_rows(casting, needs_label=True)
    casting.give("ignore", casting.open())
    casting.report({"label": "label", "id": "identifier", "test": "split"})
    return examples


def feature_key(bundle: Bundle) -> str:
    """The key of a file's features, whose shape is checked against the limits whichever way it is stored."""
    key = bundle.choose("features", FEATURE_KEYS, lambda entry: entry.is_matrix)
    shape = bundle.entries[key].shape[:2]
    if len(shape) == 2 and (min(shape) > limits.MOST_WIDTH or max(shape) > limits.MOST_ROWS):
        limits.check_matrix(f"features in {bundle.source}", shape)
    return key


def is_in_memory(features: Any) -> bool:
    """Whether features have been read, as opposed to left in their file."""
    return isinstance(features, np.ndarray) and not isinstance(features, np.memmap)


def _features_in_arrays(bundle: Bundle, roles: Roles, count: int | None) -> Examples:
    key = feature_key(bundle)
    label_key = _label_key(bundle, key) if count is None else None
    labels = None if label_key is None else _labels(bundle, label_key)
    features = _matrix(bundle, key, count if labels is None else len(labels), roles)
    examples = _about_array_rows(bundle, labels, len(features))
    examples.features = features
    if key:
        used = {key: "features", label_key: "labels"}
        used |= {bundle.named(_ID_KEYS): "identifiers"} if examples.ids else {}
        used |= {bundle.named(_TEST_KEYS): "split"} if examples.test is not None else {}
        said = "; ".join(f"{role}: '{name}'" for name, role in used.items() if name)
        roles.say(f"Arrays of {bundle.source.path.name}: {said}.")
    return examples


def _label_key(bundle: Bundle, features: str) -> str | None:
    """One of the usual keys, or else the other of two arrays, if it is a list with an item for each row."""
    if (usual := bundle.named(LABEL_KEYS)) is not None:
        return usual
    others = [key for key in bundle.entries if key not in (features, bundle.named(_TEST_KEYS))]
    sizes = bundle.entries[features].shape[:2]
    lists = [key for key in others if bundle.entries[key].is_list and max(bundle.entries[key].shape) in sizes]
    if len(lists) != 1 or sum(entry.is_matrix for entry in bundle.entries.values()) > 1:
        return None
    labels = as_text(bundle.read(lists[0]))
    return lists[0] if len(set(labels)) < len(labels) else None


def _labels(bundle: Bundle, key: str) -> list[str]:
    entry = bundle.entries[key]
    if entry.shape and max(entry.shape) > limits.MOST_ROWS:
        raise ZslbenchError(f"{bundle.place(key)} is past the limit of {limits.MOST_ROWS:,} rows.")
    labels = bundle.read(key)
    if (
        entry.is_matrix
        and labels.ndim == 2
        and np.isin(labels, (0, 1)).all()
        and (labels.sum(axis=1) == 1).all()
    ):
        labels = labels.argmax(axis=1)  # one-hot
    if labels.squeeze().ndim > 1:
        raise ZslbenchError(
            f"{bundle.place(key)} must hold one label for each row, but has the shape {labels.shape}."
        )
    return as_text(labels)


def _about_array_rows(bundle: Bundle, labels: list[str] | None, count: int | None = None) -> Examples:
    examples, count = Examples(None, labels), len(labels or ()) if count is None else count
    if (key := bundle.named(_ID_KEYS)) and math.prod(bundle.entries[key].shape) == count:
        try:
            examples.ids = as_text(bundle.read(key))
        except ZslbenchError:  # pickled; the rows can do without names
            examples.ids = None
    if key := bundle.named(_TEST_KEYS):
        flags = bundle.read(key).ravel()
        if len(flags) != count or not np.isin(flags, (0, 1)).all():
            raise ZslbenchError(
                f"{bundle.place(key)} must hold a flag, true or false, for each of the {count} rows."
            )
        examples.test = flags.astype(bool)
    return examples


def _matrix(bundle: Bundle, key: str, count: int | None, roles: Roles) -> Any:
    """The features with a row for each of `count` images, whichever way they are stored."""
    entry = bundle.entries[key]
    if len(entry.shape) > 2 and math.prod(entry.shape[2:]) > 1:
        return _pooled(bundle, key, roles)
    shape = (1, *entry.shape)[-2:] if len(entry.shape) < 3 else entry.shape[:2]
    is_matlab = bundle.source.format == "mat" and heading_words(key) == "features"
    turned = len(shape) == 2 and shape[1] == count and (shape[0] != count or is_matlab)
    if turned:
        roles.say(f"{bundle.place(key)} was read with a column for each image.")
    if len(shape) == 2:
        limits.check_matrix(f"features in {bundle.source}", shape[::-1] if turned else shape)
    if len(entry.shape) == 2 and _is_large(entry):
        stored_turned = bundle.source.format == "mat"
        return entry.on_disk if turned == stored_turned else Sliced(entry.on_disk, transposed=True)
    features = bundle.read(key)
    if len(shape) != 2 or features.dtype.kind not in "biuf" or not features.size:
        raise ZslbenchError(
            f"{bundle.place(key)} must hold a matrix of numbers, not {features.dtype} of shape {features.shape}."
        )
    return features.reshape(shape).T if turned else features.reshape(shape)


def _is_large(entry: Entry) -> bool:
    on_disk = entry.on_disk is not None and entry.on_disk.dtype.kind in "biuf"
    return on_disk and math.prod(entry.shape) * entry.item_bytes > _READ_AT_ONCE


def _pooled(bundle: Bundle, key: str, roles: Roles) -> NDArray[Any]:
    """Feature maps of shape (n, d, height, width) averaged over their positions; (n, 1, d) as it is."""
    entry = bundle.entries[key]
    count, width, *places = entry.shape
    if not entry.is_text and max(entry.shape[1:]) == math.prod(entry.shape[1:]):
        return bundle.read(key).reshape(count, -1)
    is_map = len(places) == 2 and (places[0] == places[1] or "map" in key.lower()) and width > max(4, *places)
    if entry.is_text or not is_map or bundle.source.format == "mat":
        raise ZslbenchError(
            f"{bundle.place(key)} must hold a matrix of numbers, but has the shape {entry.shape}."
        )
    limits.check_array(bundle.place(key), (count, width), 4)
    maps = bundle.read(key) if entry.on_disk is None else entry.on_disk
    roles.say(f"{bundle.place(key)} was averaged over its {places[0]} x {places[1]} positions.")
    parts = (maps[start : start + 256].mean(axis=(2, 3), dtype=np.float32) for start in range(0, count, 256))
    return np.concatenate(list(parts))


def _about_rows(casting: Casting, needs_label: bool) -> Examples:
    """Find a table's columns of labels, identifiers and test flags. Only numbers are left without a role."""
    casting.check_roles(("data", "label", "id", "test"))
    casting.ignore_remarks()
    split = casting.one("test", [column for column in casting.open() if _is_split(column)])
    headed = [
        column for column in casting.headed(_LABEL_HEADINGS) if column.values is None or column.is_whole
    ]
    label = casting.one("label", headed)
    identifiers = sorted(casting.identifiers(), key=_worth_as_id)
    casting.give("ignore", identifiers)
    if label is None:
        label = casting.one("label", _unheaded_labels(casting, bool(identifiers), needs_label))
    if label is None and needs_label:
        raise ZslbenchError(
            f"{casting.source} has the columns {listing(column.name for column in casting.columns)}. "
            "Head the labels 'label', or name them with --column NAME=label"
        )
    examples = Examples(None, casting=casting, test=_test_flags(casting, split) if split else None)
    if label:
        examples.labels, examples.numbers = _with_twins(casting, label)
    named = [column for column in casting.open_texts() if column.is_distinct][:1]
    casting.give("ignore", named)
    if id_column := casting.one("id", sorted(identifiers + named, key=_worth_as_id)):
        examples.ids = id_column.cells
    if not needs_label or not (label in headed or label in casting.settled):
        casting.refuse_text(("ignore", "label"))
    return examples


def _unheaded_labels(casting: Casting, has_ids: bool, needs_label: bool) -> list[Column]:
    """Where no heading names the labels: text that repeats, or else the one column that is left for them."""
    texts = casting.open_texts()
    if repeating := [column for column in texts if not column.is_distinct]:
        return repeating
    numbers = [column for column in casting.open() if column.values is not None]
    if needs_label and numbers:
        return numbers if len(numbers) == 1 else []
    return texts if len(texts) == 1 and (has_ids or needs_label) else []


def _with_twins(casting: Casting, label: Column) -> tuple[list[str], dict[str, str]]:
    """The labels, and their numbers. A column that is headed like them and says the same is not data."""
    alike = [
        column
        for column in casting.open()
        if not {"label", "class", "target", "category", "y", "name", "species"}.isdisjoint(
            column.words.split()
        )
        and (column.values is None or column.is_whole)
        and codes_alike(column.cells, label.cells)
    ]
    casting.give("ignore", [label, *alike])
    worded = next((column for column in (label, *alike) if column.values is None), label)
    chosen = label if label in casting.settled else worded
    casting.give("label", [chosen])
    numbered = next((column for column in (label, *alike) if column.values is not None), chosen)
    return chosen.cells, dict(
        zip(numbered.cells, chosen.cells, strict=True)
    ) if numbered is not chosen else {}


def _worth_as_id(column: Column) -> tuple[bool, bool, bool]:
    """File names come first, then other text, and a plain count of the rows last."""
    return column.words not in FILE_HEADINGS, column.values is not None, is_counter(column.cells)


def _is_split(column: Column) -> bool:
    if column.words in _TEST_KEYS:
        return {cell.lower() for cell in column.cells} <= _FLAGS.keys()
    words = {cell.lower() for cell in column.cells} if column.values is None else set()
    return column.words not in _LABEL_HEADINGS and words <= _IS_TEST.keys() and len(words) > 1


def _test_flags(casting: Casting, column: Column) -> NDArray[np.bool_]:
    words = [cell.lower() for cell in column.cells]
    meaning = _FLAGS | _IS_TEST
    if wrong := sorted(set(words) - meaning.keys()):
        casting.refuse(
            column, f"holds '{wrong[0]}', where a split has train and test, or 0 and 1", ("ignore",)
        )
    if not any(meaning[word] for word in words):  # train and val alone
        return np.array([word in ("val", "valid", "validation") for word in words])
    return np.array([meaning[word] for word in words])
