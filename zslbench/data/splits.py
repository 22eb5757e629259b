"""Other splits of a data set: for validation, new ones, and those that papers name."""

import hashlib
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zslbench.data import names
from zslbench.data.checks import checked
from zslbench.data.rows import blocks
from zslbench.dataset import Data, Dataset, DiskRows
from zslbench.errors import ZslbenchError, listing, unknown
from zslbench.support.rowwise import turns

Rows = NDArray[np.int64]
Mask = NDArray[np.bool_]
FOLDS = 5
_ROWS_AT_ONCE = 4096


def copy_groups(features: NDArray[Any] | DiskRows) -> Rows:
    """For each row, the number of the first row that has the same features as float32."""
    # A checksum that ignores signs, so that -0 equals 0, rules out nearly all rows at the speed of memory.
    sums = np.concatenate(
        [_float32(block).view(np.uint32).sum(axis=1, dtype=np.uint32) << 1 for _, block in blocks(features)]
    )
    _, kinds, counts = np.unique(sums, return_inverse=True, return_counts=True)
    suspects = np.flatnonzero(counts[kinds] > 1)
    groups, first_rows = np.arange(len(features)), dict[bytes, int]()
    for start in range(0, len(suspects), _ROWS_AT_ONCE):
        rows = suspects[start : start + _ROWS_AT_ONCE]
        for row, values in zip(rows.tolist(), _float32(features[rows]) + np.float32(0), strict=True):
            groups[row] = first_rows.setdefault(hashlib.sha256(values.data).digest(), row)
    return groups


def holdout(
    labels: NDArray[Any], fold: int = 0, seed: int = 0, groups: NDArray[Any] | None = None
) -> tuple[Rows, Rows, Rows]:
    """Cut validation data from training rows.

    A fifth of the classes play the unseen ones, a different fifth in each fold, and a fifth of each
    other class's rows are held out.

    Args:
        labels: Each training row's class.
        fold: Which fifth of the classes is unseen.
        seed: Of the random draws.
        groups: A number for each row, shared by copies, as `copy_groups` gives. Copies stay on one side.

    Returns:
        The positions in `labels` to train on, to test as seen and to test as unseen.

    Raises:
        ZslbenchError: If there are fewer than two classes.
    """
    random = np.random.default_rng(seed)
    classes, labels = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ZslbenchError("Validation needs at least two seen classes.")
    folds = min(FOLDS, len(classes))
    unseen = (random.permutation(len(classes)) % folds == fold % folds)[labels]
    return _three_parts(labels, unseen, random, np.arange(len(labels)) if groups is None else groups)


def resplit(
    data: Data, seed: int, unseen: Sequence[str] = (), share: float = 0.2, groups: NDArray[Any] | None = None
) -> Data:
    """Split all rows anew: some classes are unseen, and a fifth of each other class's rows are tested.

    Rows with the same features stay on one side, and are counted in the result's `about`.

    Args:
        data: The data set. Its present split does not matter.
        seed: Of the random draws.
        unseen: The names of the unseen classes.
        share: If none are named, the share of the classes to draw as unseen. It may be 0.
        groups: A number for each row, shared by rows that are copies even if their features differ.

    Raises:
        ZslbenchError: If a name is not a class's, or nothing is left to train on.
    """
    random = np.random.default_rng(seed)
    is_unseen = _unseen_rows(data, random, unseen, share)
    copies = _copies(data, groups)
    trainval, test_seen, test_unseen = _three_parts(data.labels, is_unseen, random, copies)
    if not len(trainval):
        raise ZslbenchError("Every row of the seen classes is a copy of a row of an unseen class.")
    about = {key: value for key, value in data.about.items() if key not in ("published", "note", "copies")}
    about["split"] = f"{_how_chosen(unseen, share)} unseen classes, seed {seed}"
    if count := len(copies) - len(np.unique(copies)):
        about["copies"] = f"{count:,} images are copies of others, and stay on the same side of the split"
    return replace(data, trainval=trainval, test_seen=test_seen, test_unseen=test_unseen, about=about)


def given_split(
    data: Data,
    test: Mask,
    seed: int = 0,
    unseen: Sequence[str] = (),
    share: float = 0,
    groups: NDArray[Any] | None = None,
) -> Data:
    """Keep a split into training and test rows that came with the data.

    A class that has only test rows is unseen. More classes can be made unseen: they keep their test
    rows, and their training rows are left out. So is a training row that is a copy of a test row.

    Args:
        data: The data set.
        test: Whether each row is a test row.
        seed: Of the draw of unseen classes.
        unseen: The names of classes to make unseen.
        share: If none are named, the share of the classes to draw as unseen.
        groups: A number for each row, shared by rows that are copies even if their features differ.

    Raises:
        ZslbenchError: If a name is not a class's, or either side would be empty.
    """
    if test.all() or not test.any():
        raise ZslbenchError("The given split must have both training rows and test rows.")
    is_unseen = _unseen_rows(data, np.random.default_rng(seed), unseen, share)
    if len(untested := np.setdiff1d(data.labels[is_unseen], data.labels[test])):
        raise ZslbenchError(
            f"The given split has no test rows of {listing(data.class_names[label] for label in untested)}, "
            "which would be unseen. Choose other unseen classes."
        )
    train = ~test & ~is_unseen
    is_seen = np.isin(data.labels, data.labels[train])
    about = {**data.about, "split": "as given"}
    if left_out := int((~test & is_unseen).sum()):
        about["split"] += f", without the {left_out:,} training images of the unseen classes"
    copies = _copies(data, groups)
    leaked = train & np.isin(copies, copies[test])
    needed = leaked & ~np.isin(data.labels, data.labels[train & ~leaked])
    if dropped := int((leaked & ~needed).sum()):
        about["copies"] = f"{dropped:,} training images are copies of test images, and are left out"
    if needed.any():
        classes = listing(data.class_names[label] for label in np.unique(data.labels[needed]))
        about["note"] = (
            f"{about.get('note', '')} All training images of {classes} are copies of test images.".strip()
        )
    return replace(
        data,
        trainval=np.flatnonzero(train & (~leaked | needed)),
        test_seen=np.flatnonzero(test & is_seen),
        test_unseen=np.flatnonzero(test & ~is_seen),
        about=about,
    )


def _copies(data: Data, groups: NDArray[Any] | None) -> Rows:
    first_rows = copy_groups(data.features)
    return first_rows if groups is None else _merged(first_rows, groups)


def _float32(values: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(values, np.float32)


def _how_chosen(unseen: Sequence[str], share: float) -> str:
    if unseen:
        return "listed"
    return "random" if share else "no"


def _unseen_rows(data: Data, random: np.random.Generator, unseen: Sequence[str], share: float) -> Mask:
    """The rows of the named classes, or else of a random share of the classes."""
    classes = np.unique(data.labels)
    if unseen:
        chosen = np.array(names.join(unseen, data.class_names, "the data set's classes"))
    else:
        fewest = 2 if len(classes) > 3 else 1
        count = max(round(share * len(classes)), fewest) if share else 0
        chosen = random.permutation(classes)[:count]
    is_unseen = np.isin(data.labels, chosen)
    if is_unseen.all():
        raise ZslbenchError("No class would be left to train on. A split needs seen and unseen classes.")
    return is_unseen


def _merged(first_rows: Rows, groups: NDArray[Any]) -> Rows:
    """Groups in which rows are together if either grouping has them so."""
    from scipy.sparse import coo_array  # slow to import
    from scipy.sparse.csgraph import connected_components

    _, firsts, kinds = np.unique(groups, return_index=True, return_inverse=True)
    rows = np.arange(len(first_rows))
    ends = np.r_[rows, rows], np.r_[first_rows, firsts[kinds]]
    links = coo_array((np.ones(2 * len(rows)), ends), shape=(len(rows), len(rows)))
    return np.asarray(connected_components(links, directed=False)[1], np.int64)


def _three_parts(
    labels: Rows, unseen: Mask, random: np.random.Generator, groups: NDArray[Any]
) -> tuple[Rows, Rows, Rows]:
    """The training, seen test and unseen test rows. A group of copies goes where its first row goes."""
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    held = _a_fifth_of_each_class(labels[firsts], random.random(len(labels))[firsts])[group]

    def trained(held: Mask) -> Mask:
        return np.isin(labels, labels[~held])

    # Copies can carry different labels. A class must not lose all its training rows to that, and a copy
    # of an unseen class's row is never trained on.
    held &= ~np.isin(group, group[~trained(held)])
    held |= np.isin(group, group[unseen])
    return np.flatnonzero(~held), np.flatnonzero(held & trained(held)), np.flatnonzero(unseen)


def _a_fifth_of_each_class(labels: Rows, draws: NDArray[np.float64]) -> Mask:
    """The rows with the lowest draws; none of a class that has one row."""
    counts = np.bincount(labels)
    return np.asarray(turns(labels, draws) < ((counts + FOLDS - 2) // FOLDS)[labels])


class Validation(Dataset):
    """A stand-in for a data set, made of its training rows, on which settings may be chosen freely."""

    def __init__(self, source: Dataset, fold: int = 0) -> None:
        self.source, self.fold, self.preset = source, fold, source.preset
        self.name = f"{source.name or type(source).__name__}-val{fold}"

    def load(self) -> Data:
        """The source's training rows and seen classes, split by `holdout`."""
        data = checked(self.source.load())
        features = data.features[data.trainval]
        seen, labels = np.unique(data.labels[data.trainval], return_inverse=True)
        return Data(
            features,
            labels,
            data.semantics[seen],
            *holdout(labels, self.fold, groups=copy_groups(features)),
            class_names=[data.class_names[label] for label in seen],
            same_space=data.same_space,
            logit_scale=data.logit_scale,
        )


class NamedSplit(Dataset):
    """A paper's unseen classes, found by name. All images of the others train, so none is tested as seen."""

    def __init__(self, source: Dataset, split: str) -> None:
        known = tomllib.loads((files("zslbench.data") / "named_splits.toml").read_text(encoding="utf-8"))
        if split.lower() not in known:
            raise unknown("split", split, known)
        self.source, self.preset, self.note = source, source.preset, source.note
        self.name = f"{source.name or type(source).__name__}@{split.lower()}"
        self.unseen: dict[str, list[str]] = known[split.lower()]

    def load(self) -> Data:
        """The source, split by whichever of the paper's lists its classes match best."""
        data = checked(self.source.load())
        nearest = min(
            self.unseen.values(), key=lambda listed: names.find(listed, data.class_names).count(None)
        )
        labels = names.find(nearest, data.class_names)
        if missing := [name for name, label in zip(nearest, labels, strict=True) if label is None]:
            raise ZslbenchError(
                f"this split is for {listing(self.unseen)}, and needs the classes {listing(missing)}."
            )
        rows = np.r_[data.trainval, data.test_seen, data.test_unseen]
        unseen = np.isin(data.labels[rows], np.array(labels))
        about = {**data.about, "split": f"the unseen classes that {self.name} names"}
        return replace(
            data, trainval=rows[~unseen], test_seen=rows[:0], test_unseen=rows[unseen], about=about
        )
