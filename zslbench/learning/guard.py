"""The only code that calls a method. It seeds each call, keeps testing from training, and checks the results."""

import copy
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.discovery.lookup import NamedMethod
from zslbench.errors import Unsuitable, ZslbenchError, blamed
from zslbench.learning.snapshots import fingerprint, snapshot
from zslbench.method import Classes, Method, Scorer, Settings, Train
from zslbench.metrics.ranks import Floats, Ints
from zslbench.support.randomness import reseed, streams_restored

_PROBE_ROWS = 32
_STREAMS = threading.RLock()  # held by whichever thread has seeded the global random streams

GuardedScorer = Callable[[Floats], Floats]
"""Rows, which it may overwrite, to their checked scores."""


class Query(IntEnum):
    """What a method is asked for. Each has random streams of its own."""

    UNSEEN = 0
    ALL = 1
    RETRIEVAL = 2
    SAMPLES = 3


class Guard:
    """Stands between a model and its method.

    Every call starts from random streams that are seeded for that call. Scorers are built on a copy of
    the method, so that testing cannot reach training.
    """

    def __init__(self, method: NamedMethod, device: torch.device, seed: int) -> None:
        self.method, self.device, self.seed = method, device, seed
        self._surroundings = method.surroundings.copy()
        self._scorers_built = 0  # since the last fit
        self._shared_copy: Method | None = None  # for the scorers of one stage, if they leave it as it is

    def renewed(self) -> Self:
        """Return a guard for another model of the same method, device and seed."""
        return type(self)(self.method, self.device, self.seed)

    def tensor(self, array: NDArray[Any], name: str) -> torch.Tensor:
        """Hand over an array that nobody else needs. `name` is what the method knows it as."""
        return torch.from_numpy(array).to(self.device)

    def create(self, settings: Settings) -> Method:
        """Return an instance that has learned nothing."""
        with self._calling("starting", 0):
            return self.method.cls.create(settings, self.device)

    def fit(
        self, instance: Method | None, settings: Settings, train: Train, task_name: str
    ) -> tuple[Method, dict[str, float]]:
        """Teach an instance, or a new one. Return it, and its diagnostics.

        Raises:
            ZslbenchError: With whatever the method raised.
        """
        self._scorers_built, self._shared_copy = 0, None
        with self._calling(f"fitting {task_name}", train.classes.task), torch.enable_grad():
            if instance is None:
                instance = self.method.cls.create(settings, self.device)
            instance.fit(train)
            return instance, {str(key): float(value) for key, value in instance.diagnostics().items()}

    def scorer(self, instance: Method, classes: Classes, query: Query, task_name: str) -> GuardedScorer:
        """Build the method's scorer. The first rows that it gets also test that it scores each row alone.

        Raises:
            ZslbenchError: With whatever the method raised. The scorer raises it too, and for scores of the
                wrong shape, that are not finite, or that depend on other rows.
        """
        count, position, probed = len(classes.seen), classes.task, False
        with (
            self._calling(f"building its scorer for {task_name}", position, query),
            torch.enable_grad(),
            self._copy_of(instance) as method,
        ):
            function = (
                method.retrieval_scorer(classes) if query == Query.RETRIEVAL else method.scorer(classes)
            )
            if not callable(function):
                raise ZslbenchError(f"scorer() must return a function, not {type(function).__name__}.")

        score = self._guarded(function, count, f"scoring {task_name}", (position, query, 1))

        def probe_and_score(features: Floats) -> Floats:
            nonlocal probed
            if not probed:
                self.check_rows_independent(score, features)
                probed = True
            return score(features)

        return probe_and_score

    def samples(self, instance: Method, train: Train, task_name: str) -> dict[str, tuple[Floats, Ints]]:
        """Return what the method offers to draw, given a few training rows: points and labels of each kind."""
        action = f"giving its samples of {task_name}"
        with self._calling(action, train.classes.task, Query.SAMPLES), torch.no_grad():
            offered = snapshot(instance).samples(train)
            width = next((points.shape[-1] for points, _ in offered.values()), 0)
            return {
                str(kind): (_checked(points, (len(labels), width)), labels.cpu().numpy())
                for kind, (points, labels) in offered.items()
            }

    def check_rows_independent(self, score: GuardedScorer, features: Floats) -> None:
        """Score the same rows in two companies, with equal shapes and equal random streams.

        Raises:
            ZslbenchError: If their scores differ.
        """
        count = min(_PROBE_ROWS, len(features) // 3)
        if not count:
            return

        def beside(others: Floats) -> Floats:
            return score(np.concatenate([features[:count], others]))[:count]

        first, second = beside(features[count : 2 * count]), beside(features[-count:])
        # A scorer with a random generator of its own differs even from itself, which proves nothing.
        if not _alike(first, second) and _alike(second, beside(features[-count:])):
            raise ZslbenchError(
                f"Method '{self.method.name}' gives a row other scores when the rest of its batch changes, "
                "which lets test rows inform each other. Fit scalers in fit(), and put networks in eval() mode."
            )

    def _guarded(self, function: Scorer, count: int, action: str, key: tuple[int, ...]) -> GuardedScorer:
        """A method's scorer of `count` classes, seeded by `key` and checked."""

        def score(features: Floats) -> Floats:
            rows = self.tensor(features, "the scored features")
            with self._calling(action, *key), torch.no_grad():
                return _checked(function(rows), (len(features), count))

        return score

    @contextmanager
    def _copy_of(self, instance: Method) -> Iterator[Method]:
        """A copy to build one scorer on.

        A lifelong method may need a scorer for every task at every stage, and a whole copy for each would
        make testing cubic in the tasks. So from a stage's third scorer on they share one copy, each with
        attributes of its own, if building that third one changed nothing in it.
        """
        self._scorers_built += 1
        if self._shared_copy is not None:
            yield copy.copy(self._shared_copy)
        elif self._scorers_built != 3 or not instance.lifelong:
            yield snapshot(instance)
        else:
            whole = snapshot(instance)
            before = fingerprint(whole)
            yield copy.copy(whole)
            if fingerprint(whole) == before:
                self._shared_copy = whole

    @contextmanager
    def _calling(self, action: str, position: int, *key: int) -> Iterator[None]:
        # A separate instance is seeded as if its task stood alone, so its results match such a run.
        reseed(self.seed, position if self.method.cls.lifelong else 0, *key)
        name = self.method.name
        try:
            with self._surroundings.entered(), blamed(f"Method '{name}' failed while {action}"):
                yield
        except Unsuitable as error:
            raise Unsuitable(str(error.__cause__)) from error.__cause__


class ServingGuard(Guard):
    """A guard inside someone else's program, which has threads and random streams of its own.

    Calls take turns at the global streams and put them back. A scorer that draws nothing from them, as nearly
    none does, leaves them alone after its first call.
    """

    def _guarded(self, function: Scorer, count: int, action: str, key: tuple[int, ...]) -> GuardedScorer:
        needs_seeding = True

        def watched(rows: torch.Tensor) -> torch.Tensor:
            nonlocal needs_seeding
            before = _positions_of_streams(self.device)
            scores = function(rows)
            needs_seeding = _positions_of_streams(self.device) != before
            return scores

        seeded = super()._guarded(watched, count, action, key)

        def score(features: Floats) -> Floats:
            if needs_seeding or self._surroundings.changes:
                return seeded(features)
            with blamed(f"Method '{self.method.name}' failed while {action}"), torch.no_grad():
                scores = function(self.tensor(features, "the scored features"))
                return _checked(scores, (len(features), count))

        return score

    @contextmanager
    def _calling(self, action: str, position: int, *key: int) -> Iterator[None]:
        with _STREAMS, streams_restored(self.device), super()._calling(action, position, *key):
            yield


def _positions_of_streams(device: torch.device) -> tuple[object, ...]:
    states = [torch.get_rng_state()]
    if device.type != "cpu":
        states.append(torch.get_device_module(device).get_rng_state(device))
    _, words, *rest = np.random.get_state()
    return random.getstate(), np.asarray(words).tobytes(), rest, [state.numpy().tobytes() for state in states]


def _alike(a: Floats, b: Floats) -> bool:
    if np.array_equal(a, b):
        return True
    return bool(np.allclose(a, b, rtol=1e-5, atol=1e-4 * float(np.median(abs(a - np.median(a))))))


def _checked(result: object, shape: tuple[int, int]) -> Floats:
    if not isinstance(result, torch.Tensor | np.ndarray):
        raise ZslbenchError(f"its scorer must return a tensor, not {type(result).__name__}.")
    scores = torch.as_tensor(result).detach().cpu()
    if scores.shape != shape:
        raise ZslbenchError(f"its scores have shape {tuple(scores.shape)}, not (rows, classes) = {shape}.")
    if not scores.is_complex():
        precision = torch.float32 if scores.dtype == torch.float32 else torch.float64
        values = scores.to(precision, copy=True).numpy()
        if np.isfinite(values).all():
            return values
    raise ZslbenchError(
        "its scores are not all finite real numbers. Look for a division by zero or diverged training."
    )
