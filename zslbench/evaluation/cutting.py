"""Asks a protocol for its episodes, and checks them before anything trains."""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch

from zslbench.data.task import Task
from zslbench.errors import ZslbenchError, blamed, listing
from zslbench.learning.episode import Episode, Lesson
from zslbench.protocol import Protocol
from zslbench.support.randomness import reseed, streams_restored

MOST_EPISODES = 10_000


def sequences(protocol: Protocol, tasks: Sequence[Task]) -> list[tuple[Task, ...]]:
    """Return the data sets of each run: all of them together, or each alone.

    Raises:
        ZslbenchError: If the data sets of a sequence repeat a name or differ in feature width.
    """
    if not protocol.sequential:
        return [(task,) for task in tasks]
    widths = {task.name: task.data.features.shape[1] for task in tasks}
    if len(widths) < len(tasks):
        raise ZslbenchError(
            f"The tasks of a sequence need different names, but are {listing(task.name for task in tasks)}. "
            "Give each data set once, or rename a folder."
        )
    if len(set(widths.values())) > 1:
        raise ZslbenchError(
            "The tasks of a sequence must share one feature space, but their feature widths differ: "
            f"{listing(f'{name} has {width}' for name, width in widths.items())}. "
            "Extract them with one backbone, or run each on its own under gzsl."
        )
    return [tuple(tasks)]


def cut(protocol: Protocol, tasks: Sequence[Task], seed: int) -> list[Episode]:
    """Return a protocol's episodes for a seed.

    Raises:
        Unsuitable: If the protocol does not apply to the data.
        ZslbenchError: If the protocol fails, or would test a row that it also trains on.
    """
    episodes: list[Episode] = []
    names = listing(task.name for task in tasks)
    with blamed(f"{protocol.name} on {names}"), streams_restored(torch.device("cpu")):
        reseed(seed)  # for a protocol that draws from the global streams
        for episode in protocol.episodes(tasks, np.random.default_rng([seed, 3])):
            if not isinstance(episode, Episode):
                raise ZslbenchError(f"episodes() must yield Episode objects, not {type(episode).__name__}.")
            episodes.append(episode)
            if len(episodes) > MOST_EPISODES:
                raise ZslbenchError(f"it has more than {MOST_EPISODES:,} episodes.")
        _check(episodes)
    return episodes


def training_key(episodes: Sequence[Episode], transductive: bool) -> str:
    """Return text that is equal for two protocols only if a method's `fit` sees the same under both."""
    digest, spaces = hashlib.sha256(), list[str]()
    for episode in episodes:
        lesson, task = episode.lesson, episode.lesson.task
        spaces.append(task.space)
        arrays = [lesson.rows, lesson.labels, lesson.novel, task.data.semantics[lesson.classes]]
        if transductive and lesson.unlabelled:
            arrays += [np.sort(lesson.unlabelled.rows), lesson.unlabelled.classes]
        digest.update(
            repr((task.digest, spaces.index(task.space), [len(array) for array in arrays])).encode()
        )
        for array in arrays:
            digest.update(array.tobytes())
    return digest.hexdigest()


def is_generalised(episodes: Sequence[Episode]) -> bool:
    """Return whether seen and unseen classes compete in any exam, so that calibration can matter."""
    taught: dict[str, set[int]] = {}
    for episode in episodes:
        lesson = episode.lesson
        taught.setdefault(lesson.task.name, set()).update(np.setdiff1d(lesson.classes, lesson.novel).tolist())
        for exam in episode.exams:
            candidates = [
                (exam.task.name, exam.classes),
                *((rival.name, rival.classes) for rival in exam.rivals),
            ]
            sides = {
                label in taught.get(name, ()) for name, labels in candidates for label in labels.tolist()
            }
            if len(sides) > 1 and not exam.retrieval:
                return True
    return False


def lessons_of(episodes: Sequence[Episode]) -> list[Lesson]:
    """Return each episode's lesson."""
    return [episode.lesson for episode in episodes]


def _check(episodes: Sequence[Episode]) -> None:
    if not episodes or not episodes[-1].exams:
        raise ZslbenchError("it must end with an episode that has an exam.")
    trained: dict[str, np.ndarray] = {}
    for lesson in lessons_of(episodes):
        if not len(lesson.rows):
            raise ZslbenchError(f"its lesson '{lesson.name}' has no rows.")
        flags = trained.setdefault(lesson.task.name, np.zeros(len(lesson.task.data.labels), bool))
        flags[lesson.rows] = True
    for episode in episodes:
        if len({exam.name for exam in episode.exams}) < len(episode.exams):
            raise ZslbenchError(
                "two exams of one episode are on one data set. Give each a part, as in part='hard'."
            )
    for exam in dict.fromkeys(exam for episode in episodes for exam in episode.exams):
        if exam.task.name in trained and (leaked := trained[exam.task.name][exam.rows].sum()):
            raise ZslbenchError(f"it tests {leaked:,} rows of {exam.task.name} that it also trains on.")
