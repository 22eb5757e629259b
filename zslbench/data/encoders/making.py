"""`zslbench data extract`: a folder of images as a named data set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zslbench.data import names
from zslbench.data.encoders.copies import find_copies
from zslbench.data.encoders.extract import extract, labelled_files
from zslbench.data.encoders.levels import Labelled, counted
from zslbench.data.encoders.pair import Encoders, Say
from zslbench.data.importing.arrays import Examples
from zslbench.data.importing.assemble import Matched, assemble, match_classes
from zslbench.data.importing.class_table import ClassTable, read_class_table
from zslbench.data.importing.commands import Target
from zslbench.data.importing.roles import Roles
from zslbench.errors import ZslbenchError, listing

_ROUNDING = 0.05  # the most by which it moves features, as a share of their length


@dataclass(frozen=True)
class Pictures:
    """The folder of `zslbench data extract`, and the files that tell its classes."""

    folder: Path
    labels: Path | None = None
    classes: Path | None = None
    class_names: Path | None = None
    class_level: int | None = None

    def table_names(self) -> Sequence[str]:
        """The names in the class table, if it can be read without knowing the labels."""
        try:
            return read_class_table(self.classes).names if self.classes else ()
        except ZslbenchError:
            return ()


def extract_data(target: Target, pictures: Pictures, choose: Callable[[bool], Encoders], skipped: Say) -> str:
    """Make a data set from a folder of images, or of whatever a plugin's encoder reads.

    Args:
        target: Its name and split. Its `roles` is told how each table was understood.
        pictures: The folder and the tables.
        choose: Gives the encoders, when told whether the classes have attributes.
        skipped: Is told of each file that cannot be read.

    Returns:
        The name under which it is stored.

    Raises:
        ZslbenchError: If the classes cannot be told or do not fit the tables, or an encoder fails.
    """
    # Whatever can be refused is refused before any image is read.
    folder, roles = pictures.folder, target.roles
    files = labelled_files(
        folder, choose(True), pictures.labels, pictures.class_level, roles, pictures.table_names, fewest=2
    )
    classes = _classes_of(files, pictures, roles)
    target.unseen_classes(classes.labels, classes.examples.numbers)
    encoders = choose(classes.table.attributes is not None)
    if encoders.has_text_model:
        _ = encoders.text_model

    rows, features, sketches = extract(folder, files.paths, encoders, skipped)
    about = {"source": folder.resolve().name, **files.about, **encoders.backbone_about}
    if unread := sorted(set(range(len(files.paths))).difference(rows)):
        about["unreadable, left out"] = counted([files.paths[row].relative_to(folder) for row in unread])
    labels = np.array(classes.examples.labels, object)[rows]
    ids = np.array([files.paths[row].relative_to(folder).as_posix() for row in rows], object)
    groups = find_copies(sketches)
    if disputed := _disputed(groups, labels):
        about["copies with different labels"] = counted([" = ".join(ids[group][:2]) for group in disputed])
    _make_identical_alike(features, sketches)

    test = None if files.test is None else np.array(files.test)[rows]
    data = assemble(
        Examples(features, labels.tolist(), ids.tolist()), classes.table, encoders, about, classes.spoken
    )
    data = replace(data, same_space=encoders.same_space, logit_scale=encoders.logit_scale)
    return target.keep_split(data, groups, test, classes.examples.numbers)


def _classes_of(files: Labelled, pictures: Pictures, roles: Roles) -> Matched:
    """Give the labels their names, and find them in the class table."""
    examples = Examples(None, files.labels)
    if pictures.classes or pictures.class_names:
        found = match_classes(examples, None, pictures.classes, pictures.class_names, False, roles)
        names.join(found.labels, found.table.names, str(pictures.classes or pictures.class_names))
    else:
        found = Matched(examples, ClassTable(sorted(set(files.labels))))
    roles.check_all_used()
    if len(found.labels) < 2:
        raise ZslbenchError(
            f"A data set needs two classes or more, and there is only {listing(found.labels)}."
        )
    return found


def _disputed(groups: NDArray[np.int64], labels: NDArray[np.object_]) -> list[list[int]]:
    """For each group of copies that is in several classes, one row from each."""
    rows: dict[int, dict[str, int]] = {}
    for row in np.flatnonzero(np.bincount(groups)[groups] > 1).tolist():
        rows.setdefault(groups[row], {}).setdefault(labels[row], row)
    return [list(by_label.values()) for by_label in rows.values() if len(by_label) > 1]


def _make_identical_alike(features: NDArray[np.float32], sketches: NDArray[np.float32]) -> None:
    """Undo the rounding by which one image's features differ from batch to batch.

    Later splits, such as for validation, know copies only by their identical features.
    """
    _, firsts, kinds = np.unique(sketches, axis=0, return_index=True, return_inverse=True)
    for row in np.flatnonzero(firsts[kinds] != np.arange(len(features))):
        original = features[firsts[kinds[row]]]
        if np.linalg.norm(features[row] - original) <= _ROUNDING * np.linalg.norm(original):
            features[row] = original
