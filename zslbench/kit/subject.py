"""A method under examination, with the made-up tasks that it learns."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.data.task import Task
from zslbench.dataset import Data
from zslbench.discovery.lookup import NamedMethod
from zslbench.errors import Unsuitable, ZslbenchError
from zslbench.learning.episode import Lesson
from zslbench.learning.guard import Guard, GuardedScorer
from zslbench.learning.scoring import Candidates, Scoring
from zslbench.metrics.ranks import Floats, Ints
from zslbench.model import Model
from zslbench.runs.presets import resolve

SEEN, UNSEEN, WIDTH, _TEST_ROWS = 24, 5, 64, 20


class WatchfulGuard(Guard):
    """Remembers what it hands over. It leaves the independence of rows to the check of that name."""

    def __init__(self, method: NamedMethod, device: torch.device, seed: int) -> None:
        super().__init__(method, device, seed)
        self._handed: list[tuple[str, torch.Tensor, torch.Tensor]] = []

    def tensor(self, array: NDArray[Any], name: str) -> torch.Tensor:
        """Hand over an array, and keep a copy."""
        tensor = super().tensor(array, name)
        self._handed.append((name, tensor, tensor.clone()))
        return tensor

    def changed(self) -> list[str]:
        """Return the names of the tensors that the method has changed in place."""
        return list(dict.fromkeys(name for name, now, before in self._handed if not torch.equal(now, before)))

    def check_rows_independent(self, score: GuardedScorer, features: Floats) -> None:
        """Let every scorer pass."""


class Subject:
    """Trainings are shared between checks, which never change them."""

    def __init__(self, method: NamedMethod, preset: str | None, device: torch.device) -> None:
        self.method, self.device = method, device
        suggested = next((name for name in ("small", "fast") if name in method.cls.presets), "paper")
        self.settings = resolve(method, preset, suggested, {}).settings

    def guard(self, seed: int = 0) -> WatchfulGuard:
        """Return a new guard around the method."""
        return WatchfulGuard(self.method, self.device, seed)

    def task(self, number: int = 0, rows: int = 16) -> Task:
        """Return an easy task, made afresh, with so many training rows a class."""
        return _easy_task(number, rows, self._first_and_space[1])

    def rows(self, task: Task) -> Floats:
        """Return a copy of the test rows, which are all of unseen classes."""
        return task.data.features[task.data.test_unseen]

    def fitted(self, task: Task, model: Model | None = None) -> Model:
        """Teach a task to a model, or to a new one."""
        model = model or Model(self.guard(), self.settings)
        model.fit([Lesson(task)])
        return model

    @property
    def first(self) -> Model:
        """A model that has learned the first task."""
        return self._first_and_space[0]

    @cached_property
    def second(self) -> Model:
        """A model that has learned both tasks."""
        return self.fitted(self.task(1), self.first.clone(self.guard()))

    @cached_property
    def first_scores(self) -> Floats:
        """The first model's scores of its test rows against all its classes."""
        return self.scoring(self.first, self.task())(self.rows(self.task()))

    def scoring(
        self, model: Model, task: Task, labels: Ints | None = None, retrieval: bool = False, seed: int = 1
    ) -> Scoring:
        """Return a new scorer of some of a task's classes, or of all."""
        model = model.clone(self.guard(seed))
        source = model.labels.source(task)
        places = source.places if labels is None else source.places[labels]
        return model.scoring([Candidates(source.space, places)], retrieval=retrieval)

    @cached_property
    def _first_and_space(self) -> tuple[Model, bool]:
        """A method that cannot name unseen classes otherwise gets class vectors in the features' space."""
        try:
            model = self.fitted(task := _easy_task(0, 16, same_space=False))
            self.scoring(model, task)
        except Unsuitable:
            return self.fitted(_easy_task(0, 16, same_space=True)), True
        return model, False


def _easy_task(number: int, rows: int, same_space: bool) -> Task:
    """Each class's mean is linear in its vector, which is wider in the second task. Features are positive."""
    random, attributes = torch.Generator().manual_seed(number), 6 + number
    semantics = torch.nn.functional.normalize(torch.randn(SEEN + UNSEEN, attributes, generator=random))
    means = semantics @ torch.randn(attributes, WIDTH, generator=random)
    seen, unseen = torch.arange(SEEN).repeat(rows), SEEN + torch.arange(UNSEEN).repeat(_TEST_ROWS)
    noise = [0.3 * torch.randn(len(labels), WIDTH, generator=random) for labels in (seen, unseen)]
    labels = torch.cat([seen, unseen])
    features = (means[labels] + torch.cat(noise) + 0.5).relu()
    if same_space:
        semantics = torch.nn.functional.normalize((means + 0.5).relu())
    everything = np.arange(len(labels))
    data = Data(
        features.numpy(),
        labels.numpy(),
        semantics.numpy(),
        trainval=everything[: len(seen)],
        test_seen=everything[:0],
        test_unseen=everything[len(seen) :],
        class_names=[str(label) for label in range(SEEN + UNSEEN)],
        same_space=same_space,
    )
    return Task(f"task {number + 1}", data, digest=str(rows))


def require(condition: object, otherwise: str) -> None:
    """Fail a check, with this fault, unless the condition holds."""
    if not condition:
        raise ZslbenchError(otherwise)
