"""What a search is scored on: the protocol itself, run on stand-ins for the data."""

from collections.abc import Sequence
from typing import NamedTuple

from zslbench.data.task import Task
from zslbench.errors import ZslbenchError
from zslbench.evaluation.cutting import cut, lessons_of
from zslbench.evaluation.validation import fold_of, learnable_rows
from zslbench.learning.episode import Episode, Lesson
from zslbench.protocol import Protocol

_FEWEST_CLASSES = 5  # so that a fold hides one class and keeps several


class Fold(NamedTuple):
    """One run of the protocol."""

    tasks: Sequence[Task]
    episodes: Sequence[Episode]


class Folds(NamedTuple):
    """The folds of a search, and what they were made of."""

    folds: list[Fold]
    lessons: list[Lesson]  # the real run's, whose rows they use
    material: list[Task]  # those rows


def make_folds(
    protocol: Protocol, tasks: Sequence[Task], seed: int, count: int | None, revisit: bool
) -> Folds:
    """Cut validation folds from the rows that the protocol would let a method learn.

    A lifelong learner has one task at a time, so only the first lesson is used. A stream whose first lesson is
    too small gives as many as are needed.

    Args:
        protocol: The protocol.
        tasks: The data sets of one of its runs.
        seed: Of that run.
        count: How many folds. None means the real run, with its test data.
        revisit: Whether to use all the lessons.

    Raises:
        ZslbenchError: If the lessons have too few classes or rows.
    """
    episodes = cut(protocol, tasks, seed)
    lessons = lessons_of(episodes)
    if count is None:
        return Folds([Fold(tasks, episodes)], lessons, [])
    used = len(lessons) if revisit else 1
    while used < len(lessons) and lessons[used].task is lessons[0].task:
        if len({label for lesson in lessons[:used] for label in lesson.classes.tolist()}) >= _FEWEST_CLASSES:
            break
        used += 1
    material, folds = learnable_rows(lessons[:used]), []
    for number in range(count):
        stand_ins = [fold_of(task, number) for task in material]
        try:
            folds.append(Fold(stand_ins, cut(protocol, stand_ins, seed)))
        except ZslbenchError as error:
            raise ZslbenchError(f"The training rows are too few to tune on. {error}") from error
    return Folds(folds, lessons[:used], material)
