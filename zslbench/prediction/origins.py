"""Reads what `zslbench learn` is given: a data set, a folder of images, a file of features, or classes alone."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from zslbench.data import names
from zslbench.data.checks import check_finite
from zslbench.data.encoders.extract import extract, labelled_files
from zslbench.data.finding import DatasetSpec, find_datasets
from zslbench.data.importing.arrays import Examples, is_in_memory
from zslbench.data.importing.assemble import Matched, match_classes
from zslbench.data.importing.class_lists import NAME_KEYS
from zslbench.data.importing.class_table import VECTOR_KEYS, ClassTable, Need, read_classes
from zslbench.data.importing.files.bundle import Bundle
from zslbench.data.importing.files.reading import open_file
from zslbench.data.importing.labelling import labelled_features
from zslbench.data.importing.roles import Roles
from zslbench.data.layouts.on_disk import OnDisk, holds_data
from zslbench.data.rows import FileRows, Sliced, blocks
from zslbench.data.task import Task
from zslbench.dataset import Dataset, DiskRows
from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError
from zslbench.model import Model
from zslbench.serving.inputs import NO_BACKBONE
from zslbench.serving.material import Described, Material


@dataclass(frozen=True)
class Origin:
    """Where one command's material is. Each field is the option of `zslbench learn` of that name."""

    datasets: Sequence[DatasetSpec] = ()
    images: Path | None = None
    features: Path | None = None
    labels: Path | None = None
    class_level: int | None = None
    class_names: Path | None = None
    classes: Path | None = None
    added: Described = field(default_factory=Described)
    roles: Roles = field(default_factory=Roles)

    def __post_init__(self) -> None:
        rows = [given for given in (self.datasets, self.images, self.features) if given]
        if len(rows) > 1:
            raise ZslbenchError("Give only one of a folder, --features and --dataset at a time.")
        if not rows and not self.classes and not self.added.names:
            raise ZslbenchError(
                "Give something to learn: a folder of images, --dataset, --features, --classes or --add-class."
            )
        if (self.labels or self.class_names) and not rows:
            raise ZslbenchError("--labels and --class-names need a folder of images or --features.")

    def materials(self, model: Model, skipped: Callable[[str], None]) -> list[Callable[[], Material]]:
        """Return a reader for each step. Call each once the model has learned the steps before it."""
        # A folder of images may be given as a data set, and a file of features in a folder's place.
        registry = Registry.discover()
        found = [dataset for spec in self.datasets for dataset in find_datasets(spec, registry)]
        if len(found) == 1 and isinstance(found[0], OnDisk) and not holds_data(found[0].path):
            return replace(self, datasets=(), images=found[0].path).materials(model, skipped)
        if found and (self.labels or self.class_names or self.classes):
            raise ZslbenchError(
                "A data set has its own labels and classes. Give other ones in a command of their own."
            )
        if self.images and not self.images.is_dir() and self.images.exists():
            return replace(self, images=None, features=self.images).materials(model, skipped)
        steps: list[Callable[[], Material]] = [partial(_of_dataset, dataset) for dataset in found]
        if self.images:
            steps.append(partial(self._of_images, self.images, model, skipped))
        elif self.features:
            steps.append(partial(self._of_features, self.features, model))
        elif self.classes:
            steps.append(partial(class_material, self.classes, self.roles, model.encoders.choices.same_space))
        if self.added.names and (self.classes or not (self.images or self.features)):
            steps.append(lambda: Material(classes=self.added))
        return steps

    def _of_images(self, folder: Path, model: Model, skipped: Callable[[str], None]) -> Material:
        # Whatever can be refused is refused before any image is read.
        lister = model.encoders.for_lessons(model, attributes=True)
        if not lister.has_backbone:
            raise ZslbenchError(NO_BACKBONE)
        files = labelled_files(folder, lister, self.labels, self.class_level, self.roles)
        matched = self._matched(Examples(None, files.labels), None, model)
        material = self._material(folder.resolve().name, matched, model)
        material.notes += [
            f"{key.capitalize()}: {value}." for key, value in files.about.items() if "folders" not in key
        ]
        backbone = model.encoders.for_lessons(model, attributes=material.classes.vectors is not None)
        rows, features, _ = extract(folder, files.paths, backbone, skipped)
        if unread := len(files.paths) - len(rows):
            material.notes.append(f"Left out {unread:,} file(s) that could not be read.")
        material.set_rows(features, np.array(matched.examples.labels, object)[rows])
        material.about = model.encoders.record_of(backbone)
        return material

    def _of_features(self, path: Path, model: Model) -> Material:
        file = open_file(path, self.roles.say)
        matched = self._matched(labelled_features(file, self.labels, self.roles), file, model)
        material = self._material(file.source.path.stem, matched, model)
        features = matched.examples.features
        features = features if isinstance(features, DiskRows) else Sliced(features)
        for start, block in blocks(features):
            check_finite(f"features of {path}", block, start)
        if is_in_memory(matched.examples.features):
            features = np.ascontiguousarray(matched.examples.features, np.float32)
        material.set_rows(features, matched.examples.labels)
        material.feature_names = matched.examples.columns
        return material

    def _matched(self, examples: Examples, file: Any, model: Model) -> Matched:
        """Labels that are numbers stay so, unless some file can name them."""
        has_classes = isinstance(file, Bundle) and bool(file.named(NAME_KEYS[:-1]) or file.named(VECTOR_KEYS))
        if not (self.classes or self.class_names or has_classes):
            return Matched(examples, ClassTable([]))
        same_space = model.encoders.choices.same_space or any(
            space.same_space for space in model.labels.spaces
        )
        return match_classes(examples, file, self.classes, self.class_names, same_space, self.roles)

    def _material(self, name: str, matched: Matched, model: Model) -> Material:
        self.roles.check_all_used()
        table, labels = matched.table, matched.labels
        if self.classes:  # a label that neither the table nor the model has is misspelled somewhere
            known = names.find(labels, model.labels.names)
            new = [label for label, place in zip(labels, known, strict=True) if place is None]
            names.join(new, table.names, str(self.classes))
        classes = _described(table, matched.spoken)
        if self.added.names and not self.classes:
            if table.names:
                raise ZslbenchError(
                    "These files name their classes. Give --add-class in a command of its own."
                )
            classes = self.added
        return Material(name, classes, notes=list(self.roles.said))


def class_material(path: Path, roles: Roles, same_space: bool = False) -> Material:
    """Read a table of classes that come without examples.

    Raises:
        ZslbenchError: If it cannot be read.
    """
    table = read_classes(path, Need(same_space=same_space, roles=roles))
    roles.check_all_used()
    return Material(classes=_described(table, {}), notes=list(roles.said))


def _described(table: ClassTable, spoken: dict[str, str]) -> Described:
    descriptions = [
        table.described_as(row) or ([spoken[name]] if name in spoken else [])
        for row, name in enumerate(table.names)
    ]
    vectors = None if table.attributes is None else table.attributes.astype(np.float32)
    return Described(list(table.names), vectors, table.attribute_names, descriptions)


def _of_dataset(dataset: Dataset) -> Material:
    """Every row, whichever split it is in."""
    task = Task.load(dataset)
    data, features, order = task.data, task.data.features, np.arange(len(task.data.labels))
    if isinstance(features, FileRows):  # in the file's own order, they can be mapped and need no memory
        order = np.argsort(features.places)
        features = replace(features, places=features.places[order])
    classes, labels = np.unique(data.labels[order], return_inverse=True)
    class_names = _told_apart([data.class_names[label] for label in classes])
    return Material(
        name=task.name,
        classes=Described(class_names, data.semantics[classes], data.attribute_names),
        features=features,
        labels=labels,
        label_names=class_names,
        feature_names=data.feature_names,
        about=dict(data.about),
        same_space=data.same_space,
        logit_scale=data.logit_scale,
        digest=task.digest,
        training_rows=np.flatnonzero(np.isin(order, data.trainval)),
    )


def _told_apart(class_names: list[str]) -> list[str]:
    """Two classes of one data set stay two, as ImageNet's cranes must."""
    met: Counter[str] = Counter()
    apart = []
    for name in class_names:
        met[name] += 1
        apart.append(name if met[name] == 1 else f"{name} ({met[name]})")
    return apart
