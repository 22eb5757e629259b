"""What a method is handed of a lesson: copies of the data, or a private map of its training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from zslbench.data.rows import FileRows
from zslbench.learning.episode import Exam, Lesson
from zslbench.learning.guard import Guard
from zslbench.learning.labels import LabelSpace, Space
from zslbench.method import Classes, Train, Unlabelled
from zslbench.metrics.ranks import Ints


@dataclass(frozen=True)
class _MappedTrain(Train):
    reader: Callable[[torch.Tensor | slice], torch.Tensor]

    def read(self, rows: torch.Tensor | slice) -> torch.Tensor:
        return self.reader(rows)


def handed_classes(
    guard: Guard, labels: LabelSpace, space: Space, places: Ints, task: int, name: str = "classes"
) -> Classes:
    """Describe some classes of a space to the method, as those of the task at a position."""
    return Classes(
        semantics=guard.tensor(space.semantics[places], f"{name}.semantics"),
        seen=guard.tensor(space.counts[places] > 0, f"{name}.seen"),
        task=task,
        ids=guard.tensor(space.ids[places], f"{name}.ids"),
        space=labels.number_of(space),
        same_space=space.same_space,
        logit_scale=space.logit_scale,
    )


def handed_train(guard: Guard, labels: LabelSpace, lessons: Sequence[Lesson]) -> Train:
    """Give the method the rows of these lessons, as the task that the label space has just recorded."""
    taught, position = labels.taught[-1], len(labels.taught) - 1
    classes = handed_classes(guard, labels, taught.space, taught.places, position, "train.classes")
    row_of = np.full(len(taught.space.ids), -1)
    row_of[taught.places] = np.arange(len(taught.places))
    places = np.concatenate([labels.source(lesson.task).places[lesson.labels] for lesson in lessons])
    targets = guard.tensor(row_of[places], "train.labels")
    exam = lessons[-1].unlabelled if guard.method.cls.transductive else None
    unlabelled = _unlabelled(guard, labels, exam) if exam else None

    features, rows = lessons[0].task.data.features, lessons[0].rows
    if len(lessons) > 1 or not isinstance(features, FileRows):
        blocks = [lesson.task.data.features[lesson.rows] for lesson in lessons]
        block = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
        return Train(guard.tensor(block, "train.features"), targets, classes, unlabelled=unlabelled)

    def read(chosen: torch.Tensor | slice) -> torch.Tensor:
        numbers = rows[chosen if isinstance(chosen, slice) else chosen.cpu().numpy()]
        return guard.tensor(features[numbers], "train.features")

    mapped = guard.tensor(features.mapped(rows), "train.features")
    return _MappedTrain(mapped, targets, classes, read, unlabelled=unlabelled)


def asked_places(labels: LabelSpace, space: Space, wanted: Ints) -> Ints:
    """Return what a method is asked for: all of a space's seen classes or none, then the wanted unseen ones."""
    unseen = wanted[space.counts[wanted] == 0]
    return unseen if len(unseen) == len(wanted) else np.concatenate([labels.seen_places(space), unseen])


def _unlabelled(guard: Guard, labels: LabelSpace, exam: Exam) -> Unlabelled:
    source = labels.source(exam.task)
    places = asked_places(labels, source.space, source.places[exam.classes])
    # In another order than at the test, and never the file's, which is usually by class.
    rows = np.random.default_rng([guard.seed, 1]).permutation(np.sort(exam.rows))
    position = len(labels.taught) - 1
    return Unlabelled(
        guard.tensor(exam.task.data.features[rows], "train.unlabelled.features"),
        handed_classes(guard, labels, source.space, places, position, "train.unlabelled.classes"),
    )
