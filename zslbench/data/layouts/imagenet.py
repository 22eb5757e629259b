"""ImageNet as Xian et al. publish it: seen features, unseen features and word vectors in three files."""

from pathlib import Path

import numpy as np

from zslbench.data.checks import indices
from zslbench.data.layouts.matfile import MatFile
from zslbench.data.rows import Stacked
from zslbench.dataset import Data
from zslbench.errors import ZslbenchError, listing

VARIANTS = ("imagenet-1", "imagenet-2")


def choose_files(mats: list[Path], variant: str) -> list[Path]:
    """The word vectors, the seen classes' features and, for imagenet-2, the unseen classes', by their keys."""
    files = [MatFile(path) for path in mats]
    roles = {
        "word vectors ('w2v')": [file for file in files if "w2v" in file],
        "seen features ('features_val')": [file for file in files if "features_val" in file],
        "unseen features ('features')": [f for f in files if "features" in f and "features_val" not in f],
    }
    chosen = []
    for role, found in list(roles.items())[: 2 + VARIANTS.index(variant)]:
        if len(found) != 1:
            has = listing(file.path.name for file in found) or "none"
            raise ZslbenchError(f"{variant} needs one file of {role} in {mats[0].parent}, which has {has}.")
        chosen.append(found[0].path)
    return chosen


def read_imagenet(word_file: Path, seen_file: Path, unseen_file: Path | None = None) -> Data:
    """With no file of unseen classes, a fixed random fifth of the others play them."""
    words, main = MatFile(word_file), MatFile(seen_file)
    parts = [(main, ""), (main, "_val"), *([(MatFile(unseen_file), "")] if unseen_file else [])]
    raw = [file.array(f"labels{suffix}") for file, suffix in parts]
    features = Stacked(
        [file.rows(f"features{end}", own.size) for (file, end), own in zip(parts, raw, strict=True)]
    )
    vectors, ids = words.array("w2v"), words.texts("wnids")
    if len(vectors) != len(ids) == vectors.shape[1] or len(vectors) < max(own.max() for own in raw):
        vectors = vectors.T
    by_part = [indices("labels", own, len(vectors), first=1) for own in raw]
    seen = np.unique(by_part[0])
    if unseen_file and by_part[2].min() <= seen[-1]:  # that file numbers its own classes from 1
        by_part[2] = indices("labels", by_part[2] + seen[-1] + 2, len(vectors), first=1)
    labels, part = np.concatenate(by_part), np.repeat(np.arange(len(parts)), list(map(len, by_part)))

    if unseen_file:
        unseen, tested, split = part == 2, part > 0, "the first file's classes seen and the second's unseen"
    else:
        unseen = np.isin(labels, np.random.RandomState(0).permutation(seen)[: len(seen) // 5])
        tested = part == 1
        split = "a fixed random fifth of the classes unseen; the paper's list is not published"
    described = np.ones(len(vectors), bool)
    if "no_w2v_loc" in words:
        described[indices("no_w2v_loc", words.array("no_w2v_loc"), len(vectors), first=1)] = False
    usable = described[labels]
    used, labels = np.unique(labels, return_inverse=True)
    return Data(
        features,
        labels,
        np.where(described[used, None], vectors[used], 0),
        np.flatnonzero(usable & ~unseen & ~tested),
        np.flatnonzero(usable & ~unseen & tested),
        np.flatnonzero(usable & unseen & tested),
        [ids[label] if len(ids) == len(vectors) else f"label {label + 1}" for label in used],
        about={"source": seen_file.name, "split": split},
    )
