"""Writes a data set in the xlsa17 layout, for other people's code."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.io import savemat

from zslbench.data.layouts.xlsa17 import FEATURE_FILE, SPLIT_FILE, SPLITS
from zslbench.data.splits import copy_groups, holdout
from zslbench.dataset import Data
from zslbench.errors import ZslbenchError
from zslbench.support.files import atomically

_MOST_BYTES = (1 << 31) - 1024  # of one variable that MATLAB reads from a v5 file


def export(data: Data, folder: Path) -> None:
    """Write res101.mat and att_splits.mat. Other people's code looks for these names, whatever the backbone.

    Args:
        data: A checked data set. If its class vectors share the features' space, the split file says so in
            one more key, `same_space_logit_scale`.
        folder: A new or empty folder.

    Raises:
        ZslbenchError: If the folder is in use, or the features are too large for the format.
    """
    count, width = data.features.shape
    if 4 * count * width > _MOST_BYTES:
        raise ZslbenchError(
            "The features are larger than the 2 GiB that this layout's MAT v5 files can hold."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ZslbenchError(f"{folder} exists and is not an empty folder. Name a new one.")
    features = data.features[np.arange(count)]
    images = {
        "features": features.T,
        "labels": _numbers(data.labels),
        "image_files": _cells(data.row_names or [f"row {row + 1}" for row in range(count)]),
    }
    train, held, validation = holdout(data.labels[data.trainval], groups=copy_groups(features)[data.trainval])
    vectors = data.semantics.T.astype(np.float64)
    split: dict[str, Any] = {f"{key}_loc": _numbers(getattr(data, key)) for key in SPLITS}
    split["train_loc"] = _numbers(data.trainval[np.union1d(train, held)])
    split["val_loc"] = _numbers(data.trainval[validation])
    split |= {"att": vectors, "original_att": vectors, "allclasses_names": _cells(data.class_names)}
    if data.same_space:
        split["same_space_logit_scale"] = float(data.logit_scale)
    with atomically(folder.resolve()) as partial:
        partial.mkdir()
        savemat(partial / FEATURE_FILE, images)
        savemat(partial / SPLIT_FILE, split)


def _numbers(values: NDArray[Any]) -> NDArray[Any]:
    """A column that counts from 1."""
    return np.array(values + 1, np.int32).reshape(-1, 1)


def _cells(texts: Sequence[str]) -> NDArray[Any]:
    return np.array(texts, dtype=object).reshape(-1, 1)
