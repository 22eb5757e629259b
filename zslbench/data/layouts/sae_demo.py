"""The single-file layout of Kodirov et al.'s SAE demos."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zslbench.data.layouts.matfile import MatFile
from zslbench.dataset import Data
from zslbench.errors import ZslbenchError, listing


def read_sae_demo(path: Path) -> Data:
    """It has no seen test rows and no class names."""
    file = MatFile(path)
    file.need("X_tr", "X_te", "S_tr", "S_te_pro")

    def first_of(*keys: str) -> NDArray[Any] | None:
        return next((file.array(key).ravel() for key in keys if key in file), None)

    train, test, by_row, unseen = map(file.array, ("X_tr", "X_te", "S_tr", "S_te_pro"))
    test_ids = first_of("param.test_labels", "test_labels_cub")
    unseen_ids = first_of("param.testclasses_id", "te_cl_id")
    if test_ids is None or unseen_ids is None:
        raise ZslbenchError(f"{path} lacks param.test_labels or param.testclasses_id.")
    sizes = len(train), len(test), len(unseen), train.shape[1], by_row.shape[1]
    if sizes != (len(by_row), len(test_ids), len(unseen_ids), test.shape[1], unseen.shape[1]):
        raise ZslbenchError(
            f"the matrices in {path} do not fit each other. Each needs a row for each image or class."
        )
    if len(stray := np.setdiff1d(test_ids, unseen_ids)):
        raise ZslbenchError(f"the test labels {listing(stray)} in {path} are not among its test classes.")

    # Without training labels, the rows that share a class vector make a class.
    train_ids = first_of("param.train_labels", "train_labels_cub")
    kinds, labels = np.unique(by_row if train_ids is None else train_ids, axis=0, return_inverse=True)
    seen = np.zeros((len(kinds), by_row.shape[1]))
    np.add.at(seen, labels := labels.ravel(), by_row)
    order = unseen_ids.argsort()
    rows = np.arange(len(train) + len(test))
    return Data(
        np.vstack([train, test]),
        np.r_[labels, len(seen) + order[unseen_ids[order].searchsorted(test_ids)]],
        np.vstack([seen / np.bincount(labels)[:, None], unseen]),
        rows[: len(train)],
        rows[:0],
        rows[len(train) :],
        [f"seen {label + 1}" for label in range(len(seen))] + [f"class {label:g}" for label in unseen_ids],
        about={"source": path.name, "split": "SAE's demo split"},
    )
