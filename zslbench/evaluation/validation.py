"""Validation data, cut from the rows that a protocol lets a method learn and from no others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zslbench.data.splits import holdout
from zslbench.data.task import Task
from zslbench.errors import ZslbenchError, blamed
from zslbench.evaluation.exams import rank_rows, seen_columns
from zslbench.learning.episode import Exam, Lesson
from zslbench.learning.scoring import Candidates
from zslbench.metrics.ranks import Ints, Ranks
from zslbench.model import Model


class Rehearsal(NamedTuple):
    """A lesson less a fifth of its classes and a fifth of the other classes' rows, and those rows."""

    lesson: Lesson
    held_seen: Ints
    held_unseen: Ints


def learnable_rows(lessons: Sequence[Lesson]) -> list[Task]:
    """Return each data set of these lessons with nothing in it but their rows.

    The few rows of novel classes are left out, since those classes are tested as unseen.
    """
    tasks = {lesson.task.name: lesson.task for lesson in lessons}
    return [
        task.only(
            np.unique(np.concatenate([_usable(lesson) for lesson in lessons if lesson.task.name == name]))
        )
        for name, task in tasks.items()
    ]


def fold_of(task: Task, fold: int) -> Task:
    """Split one of `learnable_rows`: a fifth of the classes play unseen, a different fifth in each fold.

    Raises:
        ZslbenchError: If it has fewer than two classes.
    """
    with blamed(f"Data set '{task.name}'"):
        trainval, test_seen, test_unseen = holdout(task.data.labels, fold, groups=task.copies)
    return replace(
        task, data=replace(task.data, trainval=trainval, test_seen=test_seen, test_unseen=test_unseen)
    )


def rehearsals(lessons: Sequence[Lesson]) -> list[Rehearsal]:
    """Return a stand-in for each lesson, on which to calibrate.

    Raises:
        ZslbenchError: If a semantic space has no row to hold out on either side.
    """
    found = [_rehearsal(lesson) for lesson in lessons]
    for space, name in {lesson.task.space: lesson.task.name for lesson in lessons}.items():
        in_space = [rehearsal for rehearsal in found if rehearsal.lesson.task.space == space]
        if not any(len(rehearsal.held_unseen) for rehearsal in in_space):
            raise ZslbenchError(f"Data set '{name}': Validation needs at least two seen classes in a task.")
        if not any(len(rehearsal.held_seen) for rehearsal in in_space):
            raise ZslbenchError(
                f"Data set '{name}': Validation needs seen classes with more than one training row."
            )
    return found


def best_offset(model: Model, learned: Sequence[Rehearsal]) -> float:
    """Return the offset with the best H on the held rows of the latest rehearsal's space, so far."""
    space = model.labels.source(learned[-1].lesson.task).space
    held: dict[Task, list[Ints]] = {}
    wanted = [Candidates(space, model.labels.seen_places(space))]
    for lesson, held_seen, held_unseen in learned:
        source = model.labels.source(lesson.task)
        if source.space is space:
            held.setdefault(lesson.task, []).extend([held_seen, held_unseen])
            wanted.append(Candidates(space, source.places[np.unique(lesson.task.data.labels[held_unseen])]))
    scoring = model.scoring(wanted, calibrated=False)
    seen, parts = seen_columns(scoring, wanted), []
    for task, groups in held.items():
        if len(rows := np.random.default_rng(model.guard.seed).permutation(np.concatenate(groups))):
            parts.append(rank_rows(model, scoring, task, rows, seen))
    if not parts:
        return 0.0
    ranks = Ranks.join(parts)
    return ranks.best_offset() if ranks.seen.any() and not ranks.seen.all() else 0.0


def _usable(lesson: Lesson) -> Ints:
    return lesson.rows[~np.isin(lesson.labels, lesson.novel)]


def _rehearsal(lesson: Lesson) -> Rehearsal:
    task, rows = lesson.task, _usable(lesson)
    labels = task.data.labels
    if len(np.unique(labels[rows])) < 2:
        return Rehearsal(Lesson(task, lesson.rows, novel=lesson.novel, name=lesson.name), rows[:0], rows[:0])
    train, held_seen, held_unseen = (rows[part] for part in holdout(labels[rows], groups=task.copies[rows]))
    hidden = np.unique(labels[held_unseen])

    novel = hidden if len(lesson.novel) else hidden[:0]
    if len(novel):  # the hidden classes get as many rows as the real novel ones have
        shots = (len(lesson.rows) - len(rows)) // len(lesson.novel)
        by_class = [held_unseen[labels[held_unseen] == label] for label in hidden]
        given = np.concatenate([of_class[: min(shots, len(of_class) - 1)] for of_class in by_class])
        train, held_unseen = np.r_[train, given], np.setdiff1d(held_unseen, given)

    unlabelled = None
    if lesson.unlabelled:
        mixed = np.isin(lesson.unlabelled.classes, lesson.classes).any()
        unlabelled = Exam(
            task, labels[rows] if mixed else hidden, np.r_[held_seen, held_unseen] if mixed else held_unseen
        )
    return Rehearsal(
        Lesson(task, train, novel=novel, unlabelled=unlabelled, name=lesson.name), held_seen, held_unseen
    )
