"""The single-file layout of Kodirov et al.'s SAE demos, for AwA, CUB and ImageNet-2."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zslbench.data.layouts.matfile import MatFile, keys_in
from zslbench.data.limits import MOST_CLASSES, check_matrix
from zslbench.dataset import Data
from zslbench.errors import ZslbenchError, listing

# Each of the three demo files has its own names for these.
_TEST_LABELS = ("param.test_labels", "test_labels_cub", "Y_te")
_TEST_CLASSES = ("param.testclasses_id", "te_cl_id", "X_te_cl_id")
_TRAINING_LABELS = ("param.train_labels", "train_labels_cub")


def is_demo_file(path: Path) -> bool:
    """Whether a MAT file has the demos' training features."""
    return "X_tr" in (keys_in(path) or ())


def read_sae_demo(path: Path) -> Data:
    """Read a demo file. It has no seen test rows and no class names."""
    file = MatFile(path)
    file.need("X_tr", "X_te", "S_tr", "S_te_pro")
    test_ids, unseen_ids = _first_of(file, _TEST_LABELS), _first_of(file, _TEST_CLASSES)
    if test_ids is None or unseen_ids is None:
        keys = _TEST_LABELS if test_ids is None else _TEST_CLASSES
        raise ZslbenchError(f"{path} lacks {' or '.join(keys)}.")
    _check_shapes(file, len(test_ids), len(unseen_ids))
    if len(stray := np.setdiff1d(test_ids, unseen_ids)):
        raise ZslbenchError(f"the test labels {listing(stray)} in {path} are not among its test classes.")

    labels, seen = _seen_classes(file)
    order = unseen_ids.argsort()
    test_labels = len(seen) + order[unseen_ids[order].searchsorted(test_ids)]
    rows = np.arange(len(labels) + len(test_labels))
    with np.errstate(over="ignore"):
        features = np.vstack([file.array("X_tr"), file.array("X_te")], dtype=np.float32)
    return Data(
        features,
        np.r_[labels, test_labels],
        np.vstack([seen, file.array("S_te_pro")]),
        rows[: len(labels)],
        rows[:0],
        rows[len(labels) :],
        [f"seen {label + 1}" for label in range(len(seen))] + [f"class {label:g}" for label in unseen_ids],
        about={"source": path.name, "split": "SAE's demo split"},
    )


def _first_of(file: MatFile, keys: tuple[str, ...]) -> NDArray[Any] | None:
    return next((file.array(key).ravel() for key in keys if key in file), None)


def _check_shapes(file: MatFile, test_rows: int, unseen_classes: int) -> None:
    train, test, by_row, unseen = map(file.shape, ("X_tr", "X_te", "S_tr", "S_te_pro"))
    fitting = (test_rows, train[-1]), (train[0], unseen[-1]), (unseen_classes, by_row[-1])
    if len(train) != 2 or (test, by_row, unseen) != fitting:
        raise ZslbenchError(
            f"the matrices in {file.path} do not fit each other. Each needs a row for each image or class."
        )
    check_matrix("features", (train[0] + test[0], train[1]))
    check_matrix("semantics", unseen, MOST_CLASSES)


def _seen_classes(file: MatFile) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each training row's label, and each class's mean vector."""
    from scipy.sparse import csr_array

    ids = _first_of(file, _TRAINING_LABELS)
    if ids is None and "Y_te" in file and "Y" in file:  # ImageNet-2's labels are one-hot rows
        marks = file.array("Y")
        ids = marks.argmax(axis=1) if marks.shape[1] > 1 else marks.ravel()
    vectors = file.array("S_tr")
    if ids is not None and len(ids) != len(vectors):
        raise ZslbenchError(f"{file.path} has {len(ids):,} training labels for {len(vectors):,} rows.")
    # Without training labels, the rows that share a class vector make a class.
    labels = np.unique(vectors if ids is None else ids, axis=0, return_inverse=True)[1].ravel()
    members = csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    return labels, members @ vectors / np.bincount(labels)[:, None]
