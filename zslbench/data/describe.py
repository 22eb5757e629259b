"""A data set in plain words: its sizes, its split, and whatever is odd in it."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from zslbench.data.checks import Digest, oddities
from zslbench.data.layouts.standard import standard_name
from zslbench.data.rows import blocks
from zslbench.data.splits import copy_groups
from zslbench.data.task import Task
from zslbench.errors import ZslbenchError, listing


def summary(task: Task) -> Iterator[str]:
    """Sentences on a data set's sizes, its split and how it was made. No features are read."""
    data = task.data
    (count, width), attributes = data.features.shape, data.semantics.shape[1]
    yield f"{task.name}: {count:,} images with {width:,} features; class vectors of {attributes:,} values."
    yield (
        f"{len(task.seen):,} seen classes with {len(data.trainval):,} training and {len(data.test_seen):,} test "
        f"images; {len(task.unseen):,} unseen classes with {len(data.test_unseen):,} test images."
    )
    yield f"Unseen: {listing(data.class_names[label] for label in task.unseen) or 'none'}."
    if data.same_space:
        yield f"Class vectors and features share a space, with a logit scale of {data.logit_scale:g}."
    yield from (f"{key.capitalize()}: {value.rstrip('.')}." for key, value in data.about.items() if value)


def findings(task: Task) -> Iterator[str]:
    """Sentences on what is checked in a data set, and on whatever is odd in it. Every row is read.

    Raises:
        ZslbenchError: If the stored copy is damaged.
    """
    data, counts = task.data, np.bincount(task.data.labels[task.data.trainval])[task.seen]
    yield f"Contents: {task.digest}. Only runs on the same contents are ranked together."
    if known := standard_name(data):
        yield f"The sizes are those of the proposed split of {known}."
    yield "No class is both seen and unseen, and no row is in two splits. Validation is cut from the training rows."
    yield f"A seen class has {counts.min():,} to {counts.max():,} training images."
    if not len(data.test_seen):
        yield "No images of seen classes are kept for testing, so only zsl and retrieval can run."
    if unused := len(data.labels) - len(data.trainval) - len(task.test_rows()):
        yield f"{unused:,} images are in no split."
    yield from (oddity[0].upper() + oddity[1:] for oddity in oddities(data))
    yield from _about_features(task)
    semantics = data.semantics
    if constant := int((np.ptp(semantics, axis=0) == 0).sum()):
        yield f"{constant:,} values of the class vectors are the same for every class."
    if (semantics == -1).any() and not ((semantics < 0) & (semantics != -1)).any():
        yield "Some attributes are -1, which AwA uses for 'unknown'. They are kept as they are."
    alike = defaultdict(list)
    for name, vector in zip(data.class_names, semantics, strict=True):
        alike[vector.tobytes()].append(name)
    if twins := [" = ".join(names) for names in alike.values() if len(names) > 1]:
        yield f"Classes with the same vector cannot be told apart when unseen: {listing(twins)}."


def _about_features(task: Task) -> Iterator[str]:
    data, digest = task.data, Digest(task.data)
    lows, highs = [], []
    for _, block in blocks(data.features):
        digest.add(block)
        lows.append(block.min(axis=0))
        highs.append(block.max(axis=0))
    if digest.value() != task.digest:
        raise ZslbenchError(f"The stored copy of {task.name} is damaged. Make it again with --replace.")
    low, high = np.min(lows, axis=0), np.max(highs, axis=0)
    yield f"Features range from {low.min():.3g} to {high.max():.3g}."
    if constant := int((low == high).sum()):
        yield f"{constant:,} features are the same for every image."
    test, groups = task.test_rows(), copy_groups(data.features)
    if len(copies := test[np.isin(groups[test], groups[data.trainval])]):
        yield f"{len(copies):,} test images have the same features as a training image: row {listing(copies + 1)}."
