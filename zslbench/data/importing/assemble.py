"""Joins labelled features and a class table into a data set."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zslbench.data import names
from zslbench.data.encoders.pair import Encoders
from zslbench.data.importing.arrays import Examples, feature_key, is_in_memory
from zslbench.data.importing.class_lists import NAME_KEYS, NameList, are_numbers, as_number, read_names
from zslbench.data.importing.class_table import VECTOR_KEYS, ClassTable, Need, classes_in_arrays, read_classes
from zslbench.data.importing.files.bundle import Bundle
from zslbench.data.importing.files.reading import Table, as_text
from zslbench.data.importing.files.sheet import is_counter
from zslbench.data.importing.roles import Roles
from zslbench.data.rows import Sliced
from zslbench.dataset import Data, DiskRows
from zslbench.errors import ZslbenchError, listing


@dataclass
class Matched:
    """Examples whose labels are class names, and the classes."""

    examples: Examples
    table: ClassTable
    spoken: dict[str, str] = field(default_factory=dict)  # the name to embed, for a class that was renamed

    def name_labels(self, name_of: Mapping[str, str], roles: Roles) -> list[str]:
        """Replace each label by its name, and return all names. Labels that share a name stay apart."""
        counts = Counter(name_of.values())
        apart = {label: f"{name} ({label})" if counts[name] > 1 else name for label, name in name_of.items()}
        self.spoken = {apart[label]: name for label, name in name_of.items() if counts[name] > 1}
        if self.spoken:
            roles.say(
                f"Warning: a name is repeated. Its labels stay different classes: {listing(self.spoken)}."
            )
        labels = self.examples.labels or ()
        named = {label: apart[as_number(label)] for label in set(labels)}
        self.examples = replace(self.examples, labels=[named[label] for label in labels], numbers=apart)
        return list(apart.values())

    @property
    def labels(self) -> list[str]:
        """The different labels, as they first occur."""
        return list(dict.fromkeys(self.examples.labels or ()))


def match_classes(
    examples: Examples,
    file: Bundle | Table | None,
    classes: Path | None,
    class_names: Path | None,
    same_space: bool,
    roles: Roles,
) -> Matched:
    """Find the classes of labelled features, and give labels that are numbers their names.

    Args:
        examples: The features and their labels.
        file: The features' file, if there is one, which may hold class names and class vectors too.
        classes: The class table's file, if it is another.
        class_names: The file of the names that the labels stand for, if it is another.
        same_space: Whether the class vectors are embeddings in the features' space.
        roles: The columns' roles that the user gave. It is told how the files were understood.

    Raises:
        ZslbenchError: If the labels do not fit the names or the table.
    """
    found, order = Matched(examples, ClassTable([])), list[str]()
    listed = read_names(class_names, roles) if class_names else _names_beside_features(file)
    if listed and listed.is_keyed_by(found.labels):
        order = found.name_labels(listed.by_label(found.labels, confirmed=classes is not None), roles)
    elif listed:
        order = listed.without_titles(len(found.labels))
    need = Need(found.labels, order, listed.path if listed else None, same_space, roles)
    if table := read_classes(classes, need) if classes else _vectors_beside_features(file, need):
        found.table = table
        if not order:
            _name_labels_by_table(found, roles)
    elif not order and are_numbers(found.labels):
        raise _nameless()
    else:
        found.table = ClassTable(order if order and not class_names else sorted(found.labels))
    if repeated := {
        name for label, name in found.spoken.items() if label in set(found.labels) - set(found.table.names)
    }:
        raise ZslbenchError(
            f"The name {listing(map(repr, sorted(repeated)))} is repeated in {need.order_file}, for different "
            f"labels. Give each class a name of its own, there and in {classes}."
        )
    return found


def assemble(
    examples: Examples,
    table: ClassTable | None,
    encoders: Encoders,
    about: dict[str, str],
    spoken: Mapping[str, str] | None = None,
) -> Data:
    """Make a data set with every row in `trainval`, still to be split.

    Args:
        examples: The features, with a class name for each row.
        table: The classes, in the order that they will have. Without one they are the labels, sorted.
        encoders: What embeds the classes, if the table has no attributes.
        about: How the data set was made.
        spoken: The name to embed for a class, where that is not its own.

    Raises:
        ZslbenchError: If a label is not in the table.
    """
    row_classes = examples.labels or ()
    table = table or ClassTable(sorted(set(row_classes)))
    used, labels = np.unique(names.join(row_classes, table.names, "the class table"), return_inverse=True)
    if unused := [table.names[index] for index in np.setdiff1d(np.arange(len(table.names)), used)]:
        about = about | {"classes without images, left out": listing(unused)}
    if alike := names.alike(table.names[index] for index in used):
        about = about | {"names that are alike, kept as different classes": listing(map(" and ".join, alike))}
    features, rows = examples.features, np.arange(len(labels))
    data = Data(
        features if is_in_memory(features) or isinstance(features, DiskRows) else Sliced(features),
        labels,
        np.empty(0),
        rows,
        rows[:0],
        rows[:0],
        feature_names=examples.columns,
        # A count of the rows is no name for them, and one from 0 would contradict their numbers.
        row_names=() if is_counter(examples.ids or ()) else examples.ids or (),
        about=about,
    )
    return described(data, table, used.tolist(), encoders, spoken)


def described(
    data: Data,
    table: ClassTable,
    rows: list[int],
    encoders: Encoders,
    spoken: Mapping[str, str] | None = None,
) -> Data:
    """A data set with these rows of the table as its classes. The other arguments are those of `assemble`."""
    about = {key: value for key, value in data.about.items() if not key.startswith(("text", "published"))}
    class_names = [table.names[row] for row in rows]
    semantics: NDArray[Any]
    if table.attributes is not None:
        semantics = table.attributes[rows]
    else:
        words = [(spoken or {}).get(name, name) for name in class_names]
        semantics = encoders.class_vectors(words, [tuple(table.described_as(row)) for row in rows])
        about |= encoders.text_about
    return replace(
        data, semantics=semantics, class_names=class_names, attribute_names=table.attribute_names, about=about
    )


def _names_beside_features(file: Bundle | Table | None) -> NameList | None:
    if isinstance(file, Bundle) and (key := file.named(NAME_KEYS[:-1])) and file.entries[key].is_text:
        return NameList(
            file.source.path, as_text(file.read(key)), usual_first=int(file.source.format == "mat")
        )
    return None


def _vectors_beside_features(file: Bundle | Table | None, need: Need) -> ClassTable | None:
    if isinstance(file, Bundle) and (key := file.named(VECTOR_KEYS)) and key != feature_key(file):
        return classes_in_arrays(replace(file, source=replace(file.source, part=key)), need)
    return None


def _name_labels_by_table(found: Matched, roles: Roles) -> None:
    """Labels that are not the table's names may be its numbers or identifiers."""
    table, labels = found.table, found.labels
    if None not in names.find(labels, table.names) or (
        are_numbers(labels) and not table.numbers and are_numbers(table.names)
    ):
        return
    given, numbers = {as_number(label) for label in labels}, [as_number(number) for number in table.numbers]
    # A table may number its classes otherwise than the labels do, which shows unless the two sets are the same.
    is_certain = table.in_label_order or not are_numbers(labels)
    if given == set(numbers) or (is_certain and given < set(numbers)):
        roles.say("The labels were given their names by the numbering in the classes' file.")
        table.names = found.name_labels(dict(zip(numbers, table.names, strict=True)), roles)
    elif are_numbers(labels):
        raise _nameless()


def _nameless() -> ZslbenchError:
    return ZslbenchError(
        "The labels are numbers, and classes are joined by name. Give --class-names FILE, a list of the "
        "names in the order of those numbers."
    )
