"""One pass through a sequence of tasks, tested after each under any number of protocols."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from time import perf_counter
from typing import NamedTuple

from zslbench.data.task import Task
from zslbench.evaluation.guard import Guard
from zslbench.evaluation.kinds import Result, assess
from zslbench.evaluation.metrics import retention
from zslbench.protocol import Protocol
from zslbench.support import progress
from zslbench.support.memory import recycled_memory

_FIT_SHARE = 0.9  # of a stage, for the estimate of the time left
_CALIBRATION = Protocol(name="calibration", kind="gzsl", metrics=("H",))


class Test(NamedTuple):
    protocol: Protocol
    calibrated: bool = False


@dataclass
class Outcome:
    """What one test found."""

    test: Test
    seconds: float = 0
    scores: list[list[dict[str, float]]] = field(default_factory=list)  # by stage, then task
    diagnostics: list[dict[str, float]] = field(default_factory=list)  # by stage
    final: list[Result] = field(default_factory=list)  # by task

    def mean(self) -> dict[str, float]:
        protocol = self.test.protocol
        mean = {metric: fmean(task[metric] for task in self.scores[-1]) for metric in protocol.metrics}
        if protocol.kind == "lifelong":
            mean |= retention([[task[protocol.main_metric] for task in stage] for stage in self.scores])
        return mean


class Evaluation:
    """Testing leaves training alone, so one training serves all the tests.

    To calibrate, a rehearsal of the method learns a validation stand-in of each task. A task's offset
    is chosen while that task is the current one, and kept.
    """

    def __init__(
        self, guard: Guard, tasks: Sequence[Task], tests: Sequence[Test], calibrate: bool = False
    ) -> None:
        self.guard, self.tasks, self.outcomes = guard, tasks, [Outcome(test) for test in tests]
        self.rehearsal = guard.blank() if calibrate else None
        self.stand_ins = [task.validation(0) for task in tasks] if calibrate else []

    @recycled_memory()
    def finish(self, between_stages: Callable[[], None] = lambda: None) -> list[Outcome]:
        """Learn the tasks that the guard has not learned yet."""
        left = self.tasks[len(self.guard.tasks) :]
        for task, start, stop in progress.shares(left, lambda task: len(task.data.trainval)):
            with progress.span(start, stop, task.name):
                self._stage(task)
            if len(self.guard.tasks) < len(self.tasks):
                between_stages()
        return self.outcomes

    def _stage(self, task: Task) -> None:
        guard, began, rehearsed = self.guard, perf_counter(), 0.4 * bool(self.rehearsal)
        if self.rehearsal:
            with progress.span(0, rehearsed, "(calibrating)"):
                self.rehearsal.learn(self.stand_ins[len(guard.tasks)])
                guard.offsets.append(assess(_CALIBRATION, self.rehearsal, len(guard.tasks)).best_offset)
        rehearsal_seconds = perf_counter() - began
        with progress.span(rehearsed, _FIT_SHARE):
            diagnostics = guard.learn(task)
        fit_seconds = perf_counter() - began - rehearsal_seconds
        for outcome in self.outcomes:
            (protocol, calibrated), began = outcome.test, perf_counter()
            if guard.lifelong or protocol.candidates == "all-tasks":  # otherwise earlier results still hold
                outcome.final = []
            with progress.span(_FIT_SHARE, _FIT_SHARE, "(testing)"):
                untested = range(len(outcome.final), len(guard.tasks))
                outcome.final += [assess(protocol, guard, position, calibrated) for position in untested]
            outcome.scores.append([result.scores for result in outcome.final])
            outcome.diagnostics.append(
                diagnostics | ({"seen_offset": guard.offsets[-1]} if calibrated else {})
            )
            outcome.seconds += calibrated * rehearsal_seconds + fit_seconds + perf_counter() - began
