"""Feeds an encoder in batches, and decodes the next inputs while it runs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zslbench.encoder import Encoder
from zslbench.errors import ZslbenchError, blamed
from zslbench.support import progress


def encode_all(
    encoder: Encoder, name: str, inputs: Sequence[Any], unreadable: Callable[[int, str], None]
) -> Iterator[tuple[list[int], NDArray[np.float32]]]:
    """Encode inputs in order."""
    for start in range(0, len(inputs), encoder.batch_size):
        prepared = {}
        for position in range(start, min(start + encoder.batch_size, len(inputs))):
            try:
                prepared[position] = encoder.prepare(inputs[position])
            except Exception as error:  # each decoder fails in its own way
                unreadable(position, str(getattr(error, "strerror", None) or error))
        if prepared:
            with blamed(f"The backbone '{name}'"):
                features = checked_rows(encoder.encode(list(prepared.values())), len(prepared))
            yield list(prepared), features
        progress.report((position + 1) / len(inputs))


def checked_rows(result: ArrayLike, count: int) -> NDArray[np.float32]:
    """Return what an encoder gave as float32, or refuse it unless it is `count` rows of finite numbers."""
    rows = np.asarray(result, np.float32)
    if rows.ndim != 2 or len(rows) != count:
        raise ZslbenchError(f"it gave the shape {rows.shape} for {count} inputs, and not a row for each.")
    if not np.isfinite(rows).all():
        raise ZslbenchError("it gave values that are not finite.")
    return rows
