"""The likeliest classes of images or features, by a saved model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch

from zslbench.data import names
from zslbench.data.checks import check_finite
from zslbench.data.encoders.pretrained import ImageEncoder, images_in, is_image
from zslbench.data.importing.arrays import read_features
from zslbench.data.importing.class_table import ClassTable, read_class_table
from zslbench.data.rows import Block, Sliced, blocks
from zslbench.data.task import Task
from zslbench.discovery.lookup import MethodSpec
from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError, listing
from zslbench.evaluation.guard import Query
from zslbench.evaluation.kinds import best_columns, chunk_rows
from zslbench.prediction.file import load_model
from zslbench.prediction.new_classes import with_new_classes
from zslbench.support.devices import find_device
from zslbench.support.randomness import streams_restored


@dataclass(frozen=True)
class Question:
    """The options of `zslbench predict`."""

    model: Path
    inputs: Sequence[Path | np.ndarray]
    top: int = 5
    classes: Path | None = None
    described: Sequence[tuple[str, str]] = ()  # new classes' names and descriptions
    among: Literal["all", "unseen"] = "all"
    task: str | None = None
    method: MethodSpec | None = None
    device: str | None = None


class Answer(NamedTuple):
    input: str
    rank: int
    label: str
    task: str
    score: float


def predict(question: Question, skipped: Callable[[str], None]) -> list[Answer]:
    """`skipped` is told of each image that cannot be read."""
    device = find_device(question.device)
    with streams_restored(device):
        guard = load_model(question.model, question.method, device, Registry.discover())
        known = [task.name for task in guard.tasks]
        positions = (
            names.join([question.task], known, f"the model's tasks, {listing(known)}")
            if question.task
            else range(len(known))
        )
        for table in _tables(question):
            if len(positions) > 1:
                raise ZslbenchError(f"New classes belong to one task. Give --task, one of {listing(known)}.")
            guard.tasks[positions[0]] = with_new_classes(guard.tasks[positions[0]], table, device)
        tasks, query = [guard.tasks[p] for p in positions], Query[question.among.upper()]
        classes = [(t.data.class_names[c], t.name) for t in tasks for c in t.classes(query == Query.ALL)]

        answers, size = [], chunk_rows(len(classes))
        for inputs, features in _batches(question.inputs, tasks, device, skipped):
            for start in range(0, len(inputs), size):
                rows = features[start : start + size]
                best = best_columns(
                    np.hstack([guard.scores(p, query, rows, calibrated=True) for p in positions]),
                    question.top,
                )
                answers += [
                    Answer(name, rank + 1, classes[column][0], classes[column][1], float(scores[rank]))
                    for name, scores, columns in zip(inputs[start:], *best, strict=False)
                    for rank, column in enumerate(columns)
                ]
    return answers


def _tables(question: Question) -> Iterator[ClassTable]:
    if question.classes:
        yield read_class_table(question.classes)
    for name, text in question.described:
        yield ClassTable([name], descriptions=[text] if text else ())


def _batches(
    inputs: Sequence[Path | np.ndarray],
    tasks: list[Task],
    device: torch.device,
    skipped: Callable[[str], None],
) -> Iterator[tuple[Sequence[str], Block]]:
    images, width = [], tasks[0].data.features.shape[1]
    for given in inputs:
        if isinstance(given, Path) and (given.is_dir() or is_image(given)):
            if not (found := images_in(given) if given.is_dir() else [given] * given.exists()):
                raise ZslbenchError(f"There is no image at {given}.")
            images += found
            continue
        examples = read_features(given) if isinstance(given, Path) else None
        features = examples.features if examples else np.atleast_2d(np.asarray(given))
        source = given if examples else "array"
        if features.shape[1:] != (width,):
            raise ZslbenchError(
                f"{source} has the shape {features.shape}, but the model takes rows of {width} features."
            )
        columns = tasks[0].data.feature_names
        if examples and examples.columns and columns and list(examples.columns) != list(columns):
            features = features[:, names.join(columns, examples.columns, f"the columns of {source}")]
        ids = (
            examples.ids
            if examples and examples.ids
            else [f"{source}:{row + 1}" for row in range(len(features))]
        )
        for start, block in blocks(Sliced(features)):
            check_finite(f"features of {source}", block, start)
            yield ids[start : start + len(block)], block
    if images:
        yield from _image_batches(list(dict.fromkeys(images)), tasks, device, skipped)


def _image_batches(
    images: list[Path], tasks: list[Task], device: torch.device, skipped: Callable[[str], None]
) -> Iterator[tuple[Sequence[str], Block]]:
    backbones = {task.data.about.get(ImageEncoder.role) for task in tasks}
    if None in backbones or len(backbones) > 1:
        raise ZslbenchError(
            "This model's features were not all made by one backbone in `zslbench data extract`, so it cannot "
            "read images. Give features made as its own were."
        )
    encoder = ImageEncoder.recorded_in(tasks[0].data.about, device)
    for paths, features in encoder.batches(images, skipped):
        yield [str(path) for path in paths], features
