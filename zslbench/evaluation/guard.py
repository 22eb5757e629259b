"""The only code that calls a method: it decides what the method sees and checks what comes back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.data.rows import FileRows
from zslbench.data.task import Task
from zslbench.errors import ZslbenchError, blamed
from zslbench.evaluation.metrics import Floats, Ints
from zslbench.evaluation.state import snapshot, state_bytes
from zslbench.method import Classes, Method, Scorer, Settings, Train
from zslbench.support.randomness import reseed

_PROBE_ROWS = 32
_DRAWN_CLASSES, _DRAWN_ROWS = 5, 16


class Query(IntEnum):
    """What a scorer is asked for."""

    UNSEEN = 0
    ALL = 1
    RETRIEVAL = 2


@dataclass(frozen=True)
class _MappedTrain(Train):
    reader: Callable[[torch.Tensor | slice], torch.Tensor]

    def read(self, rows: torch.Tensor | slice) -> torch.Tensor:
        return self.reader(rows)


class Guard:
    """Takes one method through a sequence of tasks.

    The method gets copies of the data, or a private map of its training rows. Every call starts from
    random streams seeded for that call, and scorers are built on a snapshot, so that evaluation
    cannot reach training.
    """

    def __init__(
        self, name: str, method: type[Method], settings: Settings, device: torch.device, seed: int
    ) -> None:
        self.name, self.seed = name, seed
        self.tasks: list[Task] = []
        self._method, self._settings, self._device = method, settings, device
        self.instances: list[Method] = []
        self.offsets: list[float] = []  # on each task's seen scores, once calibrated
        self._scorers: dict[tuple[int, Query], Scorer] = {}

    def blank(self) -> "Guard":
        """The same method, settings and seed, with nothing learned."""
        return Guard(self.name, self._method, self._settings, self._device, self.seed)

    def new_instance(self) -> Method:
        self.instances.append(self._method.create(self._settings, self._device))
        return self.instances[-1]

    @property
    def lifelong(self) -> bool:
        return self._method.lifelong

    def learn(self, task: Task) -> dict[str, float]:
        """Fit the next task, and return the method's diagnostics."""
        position = len(self.tasks)
        self.tasks.append(task)
        train = self._train(position)
        with self._calling("fitting", position), torch.enable_grad():
            if self._method.lifelong and self.instances:
                self._scorers.clear()
            else:
                self.new_instance()
            method = self.instances[-1]
            method.fit(train)
            return {str(key): float(value) for key, value in method.diagnostics().items()}

    def scores(self, position: int, query: Query, features: Floats, calibrated: bool = False) -> Floats:
        """Score rows against the classes of the task at `position`."""
        labels = self.tasks[position].classes(with_seen=query == Query.ALL)
        if (position, query) not in self._scorers:
            self._scorers[position, query] = self._scorer(position, query, labels)
            self._check_rows_independent(position, query, features)
        rows = self._tensor(features.copy())
        with self._calling("scoring", position, query, 1), torch.no_grad():
            scores = _checked(self._scorers[position, query](rows), (len(features), len(labels)))
        if calibrated and query == Query.ALL and self.offsets[position]:
            scores = scores.astype(np.float64)
            scores[:, : len(self.tasks[position].seen)] -= self.offsets[position]
        return scores

    def samples(self) -> dict[str, tuple[Floats, Ints]]:
        """What the method offers to draw of the latest task, with the data set's labels."""
        if self._method.samples is Method.samples:
            return {}
        position, task = len(self.tasks) - 1, self.tasks[-1]
        trainval, drawn = task.data.trainval, task.seen[:: max(1, len(task.seen) // _DRAWN_CLASSES)]
        labels = task.data.labels[trainval]
        rows = np.concatenate([trainval[labels == label][:_DRAWN_ROWS] for label in drawn[:_DRAWN_CLASSES]])
        few = map(self._tensor, (task.data.features[rows], task.columns(rows, task.seen)))
        train = Train(next(few), next(few), self._classes(position, task.seen))
        with self._calling("giving its samples of", position, len(Query)), torch.no_grad():
            offered = snapshot(self.instances[-1]).samples(train)
            width = next((points.shape[-1] for points, _ in offered.values()), 0)
            return {
                str(kind): (_checked(points, (len(own), width)), task.seen[own.cpu().numpy()])
                for kind, (points, own) in offered.items()
            }

    def state_bytes(self) -> int:
        return sum(map(state_bytes, self.instances))

    def _train(self, position: int) -> Train:
        task = self.tasks[position]
        features, rows = task.data.features, task.data.trainval
        labels, classes = self._tensor(task.columns(rows, task.seen)), self._classes(position, task.seen)
        if not isinstance(features, FileRows):
            return Train(self._tensor(features[rows]), labels, classes)

        def read(own: torch.Tensor | slice) -> torch.Tensor:
            return self._tensor(features[rows[own if isinstance(own, slice) else own.cpu().numpy()]])

        return _MappedTrain(self._tensor(features.mapped(rows)), labels, classes, read)

    def _scorer(self, position: int, query: Query, labels: Ints) -> Scorer:
        classes = self._classes(position, labels)
        with self._calling("building its scorer for", position, query), torch.enable_grad():
            method = snapshot(self.instances[0 if self._method.lifelong else position])
            scorer = (method.retrieval_scorer if query == Query.RETRIEVAL else method.scorer)(classes)
            if not callable(scorer):
                raise ZslbenchError(f"scorer() must return a function, not {type(scorer).__name__}.")
            return scorer

    def _check_rows_independent(self, position: int, query: Query, features: Floats) -> None:
        """Score the same rows in two companies, with equal shapes and equal random streams."""
        count = min(_PROBE_ROWS, len(features) // 3)
        if not count:
            return

        def beside(others: Floats) -> Floats:
            return self.scores(position, query, np.concatenate([features[:count], others]))[:count]

        def alike(a: Floats, b: Floats) -> bool:
            return bool(np.allclose(a, b, rtol=1e-5, atol=1e-4 * float(np.median(abs(a - np.median(a))))))

        first, second = beside(features[count : 2 * count]), beside(features[-count:])
        # A scorer with a random generator of its own differs even from itself, which proves nothing.
        if not alike(first, second) and alike(second, beside(features[-count:])):
            raise ZslbenchError(
                f"Method '{self.name}' gives a row other scores when the rest of its batch changes, which "
                "lets test rows inform each other. Fit scalers in fit(), and put networks in eval() mode."
            )

    @contextmanager
    def _calling(self, action: str, position: int, *key: int) -> Iterator[None]:
        # A separate instance is seeded as if its task stood alone, so its results match such a run.
        reseed(self.seed, position if self._method.lifelong else 0, *key)
        with blamed(f"Method '{self.name}' failed while {action} {self.tasks[position].name}"):
            yield

    def _classes(self, position: int, labels: Ints) -> Classes:
        task = self.tasks[position]
        seen = np.isin(labels, task.seen)
        return Classes(self._tensor(task.data.semantics[labels]), self._tensor(seen), position)

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)


def _checked(result: object, shape: tuple[int, int]) -> Floats:
    if not isinstance(result, torch.Tensor | np.ndarray):
        raise ZslbenchError(f"its scorer must return a tensor, not {type(result).__name__}.")
    scores = torch.as_tensor(result).detach().cpu()
    if scores.shape != shape:
        raise ZslbenchError(f"its scores have shape {tuple(scores.shape)}, not (rows, classes) = {shape}.")
    if scores.is_complex() or not scores.isfinite().all():
        raise ZslbenchError(
            "its scores are not all finite real numbers. Look for a division by zero or diverged training."
        )
    return scores.to(torch.float32 if scores.dtype == torch.float32 else torch.float64, copy=True).numpy()
