"""Writes a data set in the xlsa17 layout, for other people's code."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.io import savemat

from zslbench.data.layouts.xlsa17 import SPLIT_FILE, SPLITS
from zslbench.data.splits import holdout
from zslbench.dataset import Data
from zslbench.errors import ZslbenchError
from zslbench.support.files import atomically

_MOST_BYTES = (1 << 31) - 1024  # of one variable that MATLAB reads from a v5 file


def export(data: Data, folder: Path) -> None:
    count, width = data.features.shape
    if 4 * count * width > _MOST_BYTES:
        raise ZslbenchError(
            "The features are larger than the 2 GiB that this layout's MAT v5 files can hold."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ZslbenchError(f"{folder} exists and is not an empty folder. Name a new one.")
    train, held, validation = holdout(data.labels[data.trainval])
    rows = {key: getattr(data, key) for key in SPLITS}
    rows |= {"train": data.trainval[np.union1d(train, held)], "val": data.trainval[validation]}
    images = {"features": data.features[np.arange(count)].T, "labels": _numbers(data.labels)}
    images["image_files"] = _cells(data.row_names or [f"row {row + 1}" for row in range(count)])
    split = {f"{key}_loc": _numbers(own) for key, own in rows.items()}
    split |= dict.fromkeys(("att", "original_att"), data.semantics.T.astype(np.float64))
    with atomically(folder.resolve()) as partial:
        partial.mkdir()
        savemat(partial / "res101.mat", images)  # the name that others' code looks for, whatever the backbone
        savemat(partial / SPLIT_FILE, split | {"allclasses_names": _cells(data.class_names)})


def _numbers(values: NDArray[Any]) -> NDArray[Any]:
    return np.array(values + 1, np.int32).reshape(-1, 1)


def _cells(texts: Any) -> NDArray[Any]:
    return np.array(texts, dtype=object).reshape(-1, 1)
