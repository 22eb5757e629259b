"""The layout of Xian et al.'s benchmark: att_splits.mat beside one feature file."""

from pathlib import Path

import numpy as np

from zslbench.data.checks import indices
from zslbench.data.layouts.matfile import MatFile
from zslbench.dataset import Data
from zslbench.errors import ZslbenchError, listing

SPLIT_FILE = "att_splits.mat"
SPLITS = ("trainval", "test_seen", "test_unseen")


def is_split_file(path: Path) -> bool:
    return "att_splits" in path.name.lower()


def choose_files(mats: list[Path], named: Path | None) -> list[Path]:
    """The split file and the feature file among a folder's. `named` settles a choice between several."""
    splits, others = [path for path in mats if is_split_file(path)], [p for p in mats if not is_split_file(p)]
    # The published archive also has binaryAtt_splits.mat in some folders.
    usual = [path for path in splits if path.name.lower() == SPLIT_FILE] or splits
    if not others:
        raise ZslbenchError(
            f"{splits[0].parent} has no feature file. Put a .mat file with 'features' and 'labels', "
            f"such as res101.mat, beside {splits[0].name}."
        )
    chosen = []
    for kind, all_of, default in (("split", splits, usual), ("feature", others, others)):
        if named not in all_of and len(default) > 1:
            raise ZslbenchError(
                f"{default[0].parent} has several {kind} files: {listing(path.name for path in default)}. "
                f"Name the one to use, as in {default[0]}"
            )
        chosen.append(named if named and named in all_of else default[0])
    return chosen


def read_xlsa17(split_file: Path, feature_file: Path) -> Data:
    split, images = MatFile(split_file), MatFile(feature_file)
    split.need("att", *(f"{key}_loc" for key in SPLITS))
    images.need("features", "labels")
    labels, names, att = images.array("labels"), split.texts("allclasses_names"), split.array("att")
    # The stored orientation stands unless only the other one fits the classes.
    semantics = att if att.shape[0] == (len(names) or len(np.unique(labels))) != att.shape[-1] else att.T
    features, files = images.rows("features", labels.size), images.texts("image_files")
    rows = [indices(f"{key}_loc", split.array(f"{key}_loc"), labels.size, first=1) for key in SPLITS]
    return Data(
        features,
        indices("labels", labels, len(semantics), first=1),
        semantics,
        rows[0],
        rows[1],
        rows[2],
        names or [f"label {label + 1}" for label in range(len(semantics))],
        row_names=files if len(files) == labels.size else (),
        about={"source": feature_file.name, "split": _variant(split, np.r_[rows[1], rows[2]] + 1)},
    )


def _variant(split: MatFile, test_rows: np.ndarray) -> str:
    """Which release the split file is. Its train_loc and val_loc are never used, as some hold test rows."""
    lists = [split.array(key).ravel() for key in ("train_loc", "val_loc") if key in split]
    if not lists:
        return "xlsa17 layout without train_loc and val_loc"
    if leaked := int(np.isin(test_rows, np.concatenate(lists)).sum()):
        return f"xlsa17 layout whose train_loc and val_loc hold {leaked:,} test rows, as in the 2018 release"
    return "xlsa17 layout whose train_loc and val_loc hold no test row"
