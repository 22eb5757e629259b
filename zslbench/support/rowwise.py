"""Small computations on each row of a numpy array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def unit_rows(rows: NDArray[Any]) -> NDArray[Any]:
    """Return each vector along the last axis at length 1, in the same type. One of zeros stays as it is."""
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-12))


def turns(labels: NDArray[Any], keys: NDArray[Any] | None = None) -> NDArray[np.int64]:
    """Return each row's place among the rows of its label, from 0.

    Args:
        labels: Each row's label.
        keys: The row with the lowest key comes first. By default the rows keep their order.
    """
    order = np.argsort(labels, kind="stable") if keys is None else np.lexsort((keys, labels))
    places = np.empty(len(labels), np.int64)
    places[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return places
