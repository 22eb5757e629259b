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
from zslbench.discovery.lookup import MethodSpec
from zslbench.errors import ZslbenchError, listing
from zslbench.learning.scoring import Candidates, best_columns, chunk_rows
from zslbench.model import Model
from zslbench.prediction.new_classes import add_classes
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
        model = Model.load(question.model, question.method, device)
        sources = model.labels.sources
        known = [source.name for source in sources]
        if question.task:
            sources = [sources[names.join([question.task], known, f"the model's tasks, {listing(known)}")[0]]]
        for table in _tables(question):
            if len({source.space for source in sources}) > 1:
                raise ZslbenchError(f"New classes belong to one task. Give --task, one of {listing(known)}.")
            add_classes(model.labels, sources[0], table, device)
        wanted, task_of = [], dict[int, str]()
        for source in sources:
            places = source.places[source.places >= 0]
            if question.among == "unseen":
                places = places[~source.space.counted_as_seen()[places]]
            wanted.append(Candidates(source.space, places))
            task_of = dict.fromkeys(source.space.ids[places].tolist(), source.name) | task_of
        scoring = model.scoring(wanted)
        classes = [(model.labels.names[number], task_of[number]) for number in scoring.ids.tolist()]

        answers, size = [], chunk_rows(len(classes))
        for inputs, features in _batches(question.inputs, model, device, skipped):
            for start in range(0, len(inputs), size):
                best = best_columns(scoring(features[start : start + size]), question.top)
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
    model: Model,
    device: torch.device,
    skipped: Callable[[str], None],
) -> Iterator[tuple[Sequence[str], Block]]:
    images, width = [], model.width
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
        columns = model.feature_names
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
        yield from _image_batches(list(dict.fromkeys(images)), model, device, skipped)


def _image_batches(
    images: list[Path], model: Model, device: torch.device, skipped: Callable[[str], None]
) -> Iterator[tuple[Sequence[str], Block]]:
    backbones = {space.about.get(ImageEncoder.role) for space in model.labels.spaces}
    if None in backbones or len(backbones) > 1:
        raise ZslbenchError(
            "This model's features were not all made by one backbone in `zslbench data extract`, so it cannot "
            "read images. Give features made as its own were."
        )
    encoder = ImageEncoder.recorded_in(model.labels.spaces[0].about, device)
    for paths, features in encoder.batches(images, skipped):
        yield [str(path) for path in paths], features
