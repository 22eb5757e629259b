"""The layout of Xian et al.'s benchmark: a split file, usually att_splits.mat, and a feature file."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zslbench.data.checks import indices
from zslbench.data.layouts.matfile import MatFile, keys_in, mat_files, subfolders
from zslbench.dataset import Data
from zslbench.errors import ZslbenchError, listing

SPLIT_FILE = "att_splits.mat"
FEATURE_FILE = "res101.mat"
SPLITS = ("trainval", "test_seen", "test_unseen")
_SPLIT_KEYS = tuple(f"{key}_loc" for key in SPLITS)
# Files with the published names are taken at their word, which saves importing scipy for a converted copy.
_USUAL_FEATURE_FILE = re.compile(r"res\d+\.mat", re.IGNORECASE)


class Choice(NamedTuple):
    """The files of one data set."""

    split: Path
    features: Path
    labels: Path  # the feature file, unless that has none
    particulars: list[str]  # what tells this data set from the others in the feature file's folder


def is_split_file(path: Path) -> bool:
    """Whether a MAT file lists rows to train and test on. A damaged one is judged by its name."""
    if path.name.lower() == SPLIT_FILE:
        return True
    if _USUAL_FEATURE_FILE.fullmatch(path.name):
        return False
    keys = keys_in(path)
    return "split" in path.name.lower() if keys is None else not keys.isdisjoint(_SPLIT_KEYS)


def is_feature_file(path: Path) -> bool:
    """Whether a MAT file has `features`. A damaged one is judged by its name."""
    if path.name.lower() == SPLIT_FILE:
        return False
    if _USUAL_FEATURE_FILE.fullmatch(path.name):
        return True
    keys = keys_in(path)
    return "split" not in path.name.lower() if keys is None else "features" in keys


def split_files(folder: Path) -> list[Path]:
    """The split files in a folder."""
    return [path for path in mat_files(folder) if is_split_file(path)]


def usual_split_files(folder: Path) -> list[Path]:
    """The split files that a folder stands for: att_splits.mat if it is there, and otherwise all."""
    return [path for path in mat_files(folder) if path.name.lower() == SPLIT_FILE] or split_files(folder)


def feature_files(folder: Path) -> list[Path]:
    """The feature files in a folder."""
    return [path for path in mat_files(folder) if is_feature_file(path)]


def feature_files_for(folder: Path) -> list[Path]:
    """Those that go with a folder's splits: its own or, as with split_1/ and split_2/, its parent's."""
    return feature_files(folder) or feature_files(Path(os.path.normpath(folder / "..")))


def choose_files(split: Path, features: Path | None = None) -> Choice:
    """Complete the user's choice of files.

    Args:
        split: A split file, or the folder that holds it.
        features: The feature file, if the user named it.

    Raises:
        ZslbenchError: If a file is missing, or several would do. The message gives a path that settles it.
    """
    folder = split if split.is_dir() else split.parent
    usual = usual_split_files(folder)
    if split.is_dir():
        if not usual:
            raise ZslbenchError(f"{folder} has no split file, such as {SPLIT_FILE}.")
        split = _only(usual, "split", example=as_typed(usual[0], features))
    if features is None:
        found = feature_files_for(folder)
        if not found:
            raise ZslbenchError(
                f"{folder} has no feature file. Put a .mat file with 'features' and 'labels', "
                f"such as {FEATURE_FILE}, beside {split.name}."
            )
        features = _only(found, "feature", example=as_typed(split, found[0]))

    particulars = []
    if len(feature_files(features.parent)) > 1:
        particulars.append(features.stem)
    if not folder.samefile(features.parent):
        particulars.append(folder_name(folder))
    if usual != [split]:
        particulars.append(split.stem)
    return Choice(split, features, _label_file(features), particulars)


def as_typed(split: Path, features: Path | None) -> str:
    """The shortest --dataset that stands for this split file with this feature file."""
    folder = split.parent
    place = folder if usual_split_files(folder) == [split] else split
    if features is None or feature_files_for(folder) == [features]:
        return str(place)
    if place == features.parent:
        return str(features)
    return f"{features}+{os.path.relpath(place, features.parent)}"


def splits_below(folder: Path) -> list[Path]:
    """The split files that the folders directly inside `folder` stand for."""
    return [path for inner in subfolders(folder) for path in usual_split_files(inner)]


def folder_name(folder: Path) -> str:
    """A folder's name as the user spells it, even if it is given as "." or is a link."""
    return Path(os.path.abspath(folder)).name  # noqa: PTH100 (resolve would follow the link)


def read_xlsa17(split_file: Path, feature_file: Path, label_file: Path) -> Data:
    """Read the files of a `Choice`. Matrices may be stored either way round."""
    split, images, labelled = MatFile(split_file), MatFile(feature_file), MatFile(label_file)
    split.need("att", *_SPLIT_KEYS)
    if label_file == feature_file:
        images.need("features", "labels")
    labels, names = labelled.labels("labels"), split.texts("allclasses_names")
    features = images.rows("features", labels.size)
    semantics = _one_row_a_class(split.class_vectors("att"), len(names) or len(np.unique(labels)))
    trainval, test_seen, test_unseen = (
        indices(key, split.array(key), labels.size, first=1) for key in _SPLIT_KEYS
    )
    image_files = labelled.texts("image_files")

    source = os.path.relpath(feature_file, split_file.parent)
    if label_file != feature_file:
        source += f", with the labels of {label_file.name}, whose rows it must follow"
    if split_file.name.lower() != SPLIT_FILE:
        source += f", with the class vectors and the split of {split_file.name}"
    data = Data(
        features,
        indices("labels", labels, len(semantics), first=1),
        semantics,
        trainval,
        test_seen,
        test_unseen,
        names or [f"label {label + 1}" for label in range(len(semantics))],
        row_names=image_files if len(image_files) == labels.size else (),
        about={"source": source, "split": _variant(split, np.r_[test_seen, test_unseen] + 1)},
    )
    if "same_space_logit_scale" in split:  # written by `data export`
        return replace(data, same_space=True, logit_scale=_number(split, "same_space_logit_scale"))
    return data


def _only(files: list[Path], kind: str, example: str) -> Path:
    if len(files) > 1:
        raise ZslbenchError(
            f"{files[0].parent} has several {kind} files: {listing(path.name for path in files)}. "
            f"Name the one to use, as in {example}"
        )
    return files[0]


def _label_file(features: Path) -> Path:
    """The feature file itself or, if it has no labels, a file beside it that has."""
    others = [path for path in mat_files(features.parent) if path != features]
    if all(path.name.lower() == SPLIT_FILE for path in others) or "labels" in MatFile(features):
        return features
    lenders = [path for path in others if "labels" in (keys_in(path) or ())]
    if len({MatFile(path).labels("labels").astype(float).tobytes() for path in lenders}) > 1:
        raise ZslbenchError(
            f"{features} has no labels, and those of {listing(path.name for path in lenders)} differ. "
            "Save the right ones in it as 'labels'."
        )
    return lenders[0] if lenders else features


def _one_row_a_class(att: NDArray[Any], classes: int) -> NDArray[Any]:
    """The published orientation, a column for each class, stands unless only the other one fits."""
    return att if att.shape[0] == classes and att.shape[-1] != classes else att.T


def _number(file: MatFile, key: str) -> float:
    value = file.array(key)
    if value.size != 1 or value.dtype.kind not in "iuf" or not 0 < value.item() < np.inf:
        raise ZslbenchError(f"'{key}' in {file.path} must be one positive number.")
    return float(value.item())


def _variant(split: MatFile, test_rows: NDArray[np.int64]) -> str:
    """Which release the split file is. Its train_loc and val_loc are never used, as some hold test rows."""
    lists = [split.array(key).ravel() for key in ("train_loc", "val_loc") if key in split]
    if not lists:
        return "xlsa17 layout without train_loc and val_loc"
    if leaked := int(np.isin(test_rows, np.concatenate(lists)).sum()):
        return f"xlsa17 layout whose train_loc and val_loc hold {leaked:,} test rows, as in the 2018 release"
    return "xlsa17 layout whose train_loc and val_loc hold no test row"
