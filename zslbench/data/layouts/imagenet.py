"""ImageNet as Xian et al. publish it.

- ILSVRC2012_res101_feature.mat has the seen classes: `features`, `labels`, `features_val` and `labels_val`.
- ImageNet_w2v.mat has a word vector and a WordNet id for each class: `w2v` and `wnids`.
- res101_1crop_feature/N.bin has the features of class N, which counts the word vectors from 1.
- ImageNet_splits.mat has lists of class numbers, such as `hops2` and `mp500`.

One more MAT file, with `features` and `labels`, may stand for the .bin files.
"""

import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zslbench.data.checks import indices
from zslbench.data.layouts.matfile import MatFile, keys_in, mat_files, subfolders
from zslbench.data.limits import MOST_CLASSES
from zslbench.data.rows import Block, Sliced, Stacked
from zslbench.dataset import Data, DiskRows
from zslbench.errors import ZslbenchError, listing, unknown

_HEADER = struct.Struct("<ii")  # of a .bin file: its rows and their width
_LIST_KEYS = {"hops2", "mp500", "train_classes", "trainval_classes"}  # any of them marks ImageNet_splits.mat
_UNSEEN_IN_PAPERS = 360


class Files(NamedTuple):
    """A folder's ImageNet files, told apart by their keys."""

    folder: Path
    words: list[Path]
    seen: list[Path]
    unseen: list[Path]
    lists: list[Path]
    by_class: dict[int, Path]  # the .bin files, by their class's label, from 0

    def has_unseen(self) -> bool:
        """Whether there are features of further classes, as imagenet-2 needs."""
        return bool(self.unseen or self.by_class)

    def paths(self) -> list[Path]:
        """Every file that may be read."""
        return [*self.words, *self.seen, *self.unseen, *self.lists, *self.by_class.values()]


class _Part(NamedTuple):
    features: DiskRows
    labels: NDArray[np.int64]


def holds_imagenet(folder: Path) -> bool:
    """Whether the seen classes' features are directly in this folder."""
    return any("features_val" in (keys_in(path) or ()) for path in mat_files(folder))


def find_files(folder: Path) -> Files:
    """The files in a folder and up to two levels below it, where the published archives unpack to."""
    inner = subfolders(folder)
    places = [folder, *inner, *(path for place in inner for path in subfolders(place))]
    files = Files(folder, [], [], [], [], {})
    for place in places:
        for path in mat_files(place):
            keys = set(MatFile(path).keys()) if place == folder else keys_in(path) or set()
            if "w2v" in keys:
                files.words.append(path)
            if "features_val" in keys:
                files.seen.append(path)
            elif "features" in keys and place == folder:  # one further down may be another data set's
                files.unseen.append(path)
            if keys & _LIST_KEYS:
                files.lists.append(path)
        for path in sorted(place.glob("*.bin")):
            if path.stem.isdecimal() and files.by_class.setdefault(int(path.stem) - 1, path) != path:
                other = files.by_class[int(path.stem) - 1]
                raise ZslbenchError(f"{other} and {path} are both class {path.stem}. Move one away.")
    return files


def read_imagenet(files: Files, variant: str, chosen: str | None = None) -> Data:
    """Read one of the two ImageNet benchmarks.

    Args:
        files: As `find_files` gives them.
        variant: "imagenet-1" holds a fixed random fifth of the ILSVRC classes unseen. "imagenet-2" has them
            all seen, and further classes unseen.
        chosen: Which of the .bin files' classes are unseen: the name of a list in ImageNet_splits.mat, or a
            text file of WordNet ids or class numbers. The default is all of them.

    Raises:
        ZslbenchError: If a file is missing, doubled or damaged, or a chosen class cannot be unseen.
    """
    words = MatFile(_only(files, files.words, variant, "word vectors ('w2v')"))
    main = MatFile(_only(files, files.seen, variant, "seen features ('features_val')"))
    ids = words.texts("wnids")
    train_labels, test_labels = main.labels("labels"), main.labels("labels_val")
    vectors = _word_vectors(words, len(ids), int(train_labels.max()))
    parts = [
        _Part(main.rows(key, labels.size), indices("labels", labels, len(vectors), first=1))
        for key, labels in (("features", train_labels), ("features_val", test_labels))
    ]
    seen = np.unique(parts[0].labels)
    if variant == "imagenet-1":
        unseen = np.random.RandomState(0).permutation(seen)[: len(seen) // 5]
        split = "a fixed random fifth of the classes unseen; the paper's list is not published"
    else:
        if chosen or (files.by_class and not files.unseen):
            classes = _chosen_classes(files, chosen, ids, seen, len(vectors))
            parts += [_class_part(files.by_class[label], label) for label in classes]
            split = f"the classes of {Path(chosen).name if chosen else 'the .bin files'} unseen"
        else:
            role = "unseen features ('features'), or .bin files,"
            parts.append(_unseen_part(MatFile(_only(files, files.unseen, variant, role)), seen, len(vectors)))
            split = "the first file's classes seen and the second's unseen"
        unseen = np.unique(np.concatenate([part.labels for part in parts[2:]]))

    about = {"source": main.path.name, "split": split}
    if variant != "imagenet-1" and len(unseen) != _UNSEEN_IN_PAPERS:
        about["note"] = (
            f"{len(unseen):,} classes are unseen, where papers' ImageNet-2 has {_UNSEEN_IN_PAPERS}."
        )
    described = np.ones(len(vectors), bool)
    if "no_w2v_loc" in words:
        described[indices("no_w2v_loc", words.array("no_w2v_loc"), len(vectors), first=1)] = False
    labels = np.concatenate([part.labels for part in parts])
    usable, is_unseen = described[labels], np.isin(labels, unseen)
    is_tested = np.arange(len(labels)) >= len(parts[0].labels)
    used, labels = np.unique(labels, return_inverse=True)
    return Data(
        Stacked([part.features for part in parts]),
        labels,
        np.where(described[used, None], vectors[used], 0),
        np.flatnonzero(usable & ~is_unseen & ~is_tested),
        np.flatnonzero(usable & ~is_unseen & is_tested),
        np.flatnonzero(usable & is_unseen & is_tested),
        [ids[label] if len(ids) == len(vectors) else f"label {label + 1}" for label in used],
        about=about,
    )


class _ClassFile(DiskRows):
    """One class's features: two 32-bit counts, then the rows as little-endian doubles."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            count, width = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        if count < 1 or width < 1 or path.stat().st_size != _HEADER.size + 8 * count * width:
            raise ZslbenchError(
                f"{path} is empty or cut off, or is not a class's features: it declares {count:,} rows of "
                f"{width:,} doubles in {path.stat().st_size:,} bytes. Unpack it again."
            )
        self.path, self.shape = path, (count, width)

    def __getitem__(self, rows: NDArray[Any]) -> Block:
        # Mapped anew each time, since there may be more files than a process can keep open.
        return Sliced(np.memmap(self.path, "<f8", "r", _HEADER.size, self.shape))[rows]


def _only(files: Files, found: list[Path], variant: str, role: str) -> Path:
    if len(found) != 1:
        has = listing(path.name for path in found) or "none"
        raise ZslbenchError(f"{variant} needs one file of {role} in {files.folder}, which has {has}.")
    return found[0]


def _word_vectors(words: MatFile, id_count: int, highest_label: int) -> NDArray[Any]:
    """One row for each class, however they are stored."""
    vectors = words.class_vectors("w2v")
    rows, columns = vectors.shape
    return vectors.T if (columns == id_count and rows != id_count) or rows < highest_label else vectors


def _class_part(path: Path, label: int) -> _Part:
    features = _ClassFile(path)
    return _Part(features, np.broadcast_to(np.int64(label), len(features)))


def _unseen_part(file: MatFile, seen: NDArray[np.int64], class_count: int) -> _Part:
    numbers = file.labels("labels")
    labels = indices("labels", numbers, class_count, first=1)
    if labels.min() <= seen[-1]:  # this file numbers its own classes from 1
        labels = indices("labels", labels + seen[-1] + 2, class_count, first=1)
    return _Part(file.rows("features", numbers.size), labels)


def _chosen_classes(
    files: Files, chosen: str | None, ids: list[str], seen: NDArray[np.int64], class_count: int
) -> list[int]:
    """The labels of the unseen classes, each of which has a .bin file."""
    if chosen is None:  # the archive also has the seen classes, whose images are in part the training images
        numbers = np.setdiff1d(list(files.by_class), seen) + 1
    elif Path(chosen).is_file():
        numbers = _numbers_in(Path(chosen), ids)
    else:
        lists = MatFile(_only(files, files.lists, f"--unseen {chosen}, being no file,", "class lists"))
        if chosen not in lists:
            raise unknown("list of classes", chosen, lists.keys(), "Or give a file of WordNet ids.")
        numbers = lists.array(chosen)
    labels = np.unique(indices(chosen or "the .bin files' names", numbers, class_count, first=1))
    if not len(labels):
        raise ZslbenchError(f"{chosen or files.folder} has no class but the seen ones.")
    if len(both := np.intersect1d(labels, seen)):
        raise ZslbenchError(f"{chosen} lists class {listing(both + 1)}, which is seen. Take it off the list.")
    if missing := [f"{label + 1}.bin" for label in labels if label not in files.by_class]:
        raise ZslbenchError(
            f"{files.folder} lacks {listing(missing)}, which {chosen} lists. Unpack them there."
        )
    return [int(label) for label in labels]


def _numbers_in(path: Path, ids: list[str]) -> NDArray[np.int64]:
    """The class numbers, from 1, of a text file's WordNet ids or numbers."""
    numbers = {name: number for number, name in enumerate(ids, start=1)}
    numbers |= {str(number): number for number in range(1, MOST_CLASSES + 1)}
    listed = path.read_text(encoding="utf-8-sig", errors="replace").replace(",", " ").split()
    if strange := [word for word in listed if word not in numbers]:
        raise ZslbenchError(
            f"{path} lists {listing(strange)}. It must hold only class numbers, or ids that the word vectors have."
        )
    return np.array([numbers[word] for word in listed], np.int64)
