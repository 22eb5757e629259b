"""Features and labels from NPY, NPZ and table files."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zslbench.data import limits
from zslbench.data.importing.sheet import CLASS_HEADINGS, ID_HEADINGS, Sheet, read_sheet
from zslbench.data.layouts.matfile import diagnosis
from zslbench.errors import ZslbenchError, listing

_FEATURE_KEYS = ("features", "x", "embeddings")
_LABEL_KEYS = ("labels", "y", "label")


@dataclass
class Examples:
    features: NDArray[Any]
    labels: Sequence[str] | None = None
    ids: Sequence[str] | None = None
    columns: Sequence[str] = ()


def is_numpy(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz")


def read_numpy(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays by key in lower case. An NPY file's has the empty key and is mapped, not read."""
    if not path.is_file():
        raise ZslbenchError(f"There is no file {path}.")
    try:
        if not zipfile.is_zipfile(path):
            return {"": np.lib.format.open_memmap(path, "r")}
        with np.load(path, allow_pickle=False) as archive:
            limits.check_archive(str(path), archive.zip)
            return {key.lower(): archive[key] for key in archive}
    except ZslbenchError:
        raise
    except Exception as error:  # numpy passes on whatever zipfile, zlib and its header parser raise
        if "object" in str(error).lower():
            raise ZslbenchError(
                f"{path} holds pickled Python objects, which are never loaded. Save text with .astype(str)."
            ) from error
        problem = (
            "declares an absurd shape." if isinstance(error, MemoryError) else diagnosis(path, "a numpy file")
        )
        raise ZslbenchError(f"{path} {problem}") from error


def read_features(path: Path) -> Examples:
    """With the labels and row identifiers that the same file holds."""
    if is_numpy(path):
        arrays = read_numpy(path)
        features = np.atleast_2d(_pick(arrays, _FEATURE_KEYS, path))
        if features.ndim > 2 and features.shape[1] == features[0].size:  # (n, d, 1, 1), as pooling leaves it
            features = features.reshape(features.shape[:2])
        if features.ndim != 2 or features.dtype.kind not in "biuf":
            raise ZslbenchError(
                f"{path} must hold a matrix of numbers, not {features.dtype} of shape {features.shape}."
            )
        labels = next((as_text(arrays[key]) for key in _LABEL_KEYS if key in arrays), None)
        return Examples(features, labels)
    sheet = read_sheet(path, labelled=True, dtype=np.float32)
    ids, labels = _ids_and_labels(sheet, path)
    if not sheet.numbers.size:
        raise ZslbenchError(f"{path} has no columns of numbers.")
    return Examples(sheet.numbers, labels, ids, sheet.headings)


def read_labels(path: Path) -> tuple[Sequence[str], Sequence[str] | None]:
    """The labels as text, and the rows' identifiers if the file has them."""
    if is_numpy(path):
        labels = _pick(read_numpy(path), _LABEL_KEYS, path)
        if labels.squeeze().ndim > 1:
            raise ZslbenchError(f"{path} must hold one label for each row, but has the shape {labels.shape}.")
        return as_text(labels), None
    sheet = read_sheet(path, labelled=True)
    ids, names = _ids_and_labels(sheet, path, numbered=sheet.numbers.shape[1] == 1)
    if names is None and sheet.numbers.shape[1] != 1:
        raise ZslbenchError(f"{path} must have one column of labels, or a column headed 'label'.")
    return names or as_text(sheet.numbers), ids


def as_text(values: NDArray[Any]) -> list[str]:
    if values.dtype.kind == "f" and (values == np.round(values)).all():
        values = values.astype(np.int64)
    return [text.strip() for text in values.ravel().astype(str).tolist()]


def _pick(arrays: dict[str, NDArray[Any]], keys: tuple[str, ...], path: Path) -> NDArray[Any]:
    if (key := next((key for key in keys if key in arrays), None)) is None and len(arrays) != 1:
        raise ZslbenchError(f"{path} holds {listing(arrays)}. Name the array to use '{keys[0]}'.")
    return arrays[key] if key else next(iter(arrays.values()))


def _ids_and_labels(
    sheet: Sheet, path: Path, numbered: bool = False
) -> tuple[list[str] | None, list[str] | None]:
    """By their headings. Of other text columns, one with repeats is the labels and one without is the ids."""
    labels = sheet.take((*CLASS_HEADINGS[:-1], "class id"))
    ids = sheet.take(ID_HEADINGS[6:] + ID_HEADINGS[1:6])
    for column in sheet.texts:
        distinct = len(set(column.cells)) == len(column.cells)
        if distinct and not column.heading and all(map(str.isdecimal, column.cells)):
            ids = ids or column.cells  # pandas' index
        elif (
            labels is None
            and not numbered
            and (not distinct or ids or (not sheet.numbers.size and len(sheet.texts) == 1))
        ):
            labels = column.cells
        elif distinct and ids is None:
            ids = column.cells
        elif column.heading not in ID_HEADINGS[1:]:
            raise ZslbenchError(
                f"{path}: the column '{column.heading}' holds text such as '{max(column.cells)}'. Besides numbers, "
                "the table can have only a 'label' column and an 'id' column."
            )
    return ids, labels
