"""`zslbench tune`: a search of each method's declared space, on validation folds."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple

import torch
from pydantic import BaseModel, ValidationError

from zslbench.data.splits import FOLDS
from zslbench.data.task import Task
from zslbench.discovery.lookup import MethodSpec, NamedMethod
from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError
from zslbench.evaluation.stages import Evaluation, Outcome
from zslbench.learning.guard import Guard
from zslbench.model import Model
from zslbench.protocol import ProtocolSpec
from zslbench.results.record import Selection, Tuning
from zslbench.results.store import Store
from zslbench.runs.execute import perform
from zslbench.runs.imports import Imports
from zslbench.runs.overlap import Sketch, lesson_mark
from zslbench.runs.plan import Plan, Request
from zslbench.runs.presets import (
    Preset,
    Resolved,
    check_preset_name,
    own_presets,
    resolve,
    save_preset,
    suggested_preset,
)
from zslbench.runs.recording import data_identity, identity
from zslbench.support import progress
from zslbench.support.randomness import streams_restored
from zslbench.tuning.space import Space, Trial
from zslbench.tuning.stand_ins import Folds, make_folds

MOST_TRIALS = 10_000
_PRESET_NAMES = {"validation": "tuned", "revisited": "revisited", "test": "oracle"}


@dataclass(frozen=True)
class Budget:
    """The options of `zslbench tune` that `run` lacks. They are the same for every method."""

    trials: int = 20
    folds: int = 3
    seed: int = 0
    select: Literal["validation", "test"] = "validation"
    revisit: bool = False
    name: str | None = None

    def __post_init__(self) -> None:
        """Refuse values outside the limits."""
        if not (1 <= self.trials <= MOST_TRIALS and 1 <= self.folds <= FOLDS and self.seed >= 0):
            raise ZslbenchError(
                f"Tuning takes 1 to {MOST_TRIALS:,} trials, 1 to {FOLDS} folds and a seed from 0."
            )
        if self.select not in ("validation", "test"):
            raise ZslbenchError(f"Settings are selected on 'validation' or 'test', not on '{self.select}'.")


class Tuned(NamedTuple):
    """What one search found."""

    preset: Preset
    tuning: Tuning
    path: Path
    trials: list[Trial]
    reused: int  # of the trials

    def flat(self) -> dict[str, object]:
        """Return it as one row of a frame, or of JSON."""
        return (
            {"method": self.preset.method, "preset": self.preset.name, "path": str(self.path)}
            | {"settings": self.preset.values(), **self.tuning.model_dump(exclude={"marks"})}
            | {"untuned_score": self.trials[0].score, "reused_trials": self.reused}
            | {"failed_trials": sum(trial.score is None for trial in self.trials)}
        )


class Searches(NamedTuple):
    """What a command's searches gave."""

    tuned: list[Tuned]
    skipped: list[str]
    failures: list[ZslbenchError]


class _Journal(BaseModel):
    format_version: Literal[1] = 1
    trials: list[Trial] = []


@dataclass(frozen=True)
class _Search:
    """One method on one sequence of data sets."""

    method_spec: MethodSpec
    protocol_spec: ProtocolSpec
    tasks: tuple[Task, ...]
    base: str | None
    fixed: Mapping[str, object]
    budget: Budget
    device: torch.device
    imports: Imports
    store: Store

    @property
    def method(self) -> NamedMethod:
        return self.imports.method(self.method_spec).named

    @property
    def label(self) -> str:
        return f"tuning {self.method.name}"

    @property
    def size(self) -> int:
        return sum(len(task.data.trainval) for task in self.tasks)

    def prepare(self) -> tuple[Folds, Space]:
        budget, protocol = self.budget, self.imports.protocol(self.protocol_spec).protocol
        count = None if budget.select == "test" else budget.folds
        folds = make_folds(protocol, self.tasks, budget.seed, count, budget.revisit)
        several_tasks = len(folds.folds[0].episodes) > 1
        return folds, Space(self.method, self._resolved({}).settings, set(self.fixed), several_tasks)

    def run(self) -> Tuned:
        """Each trial is saved as it ends, and a repeated search goes on from there."""
        self.imports.refresh(self.method_spec)
        (folds, space), budget = self.prepare(), self.budget
        protocol = self.imports.protocol(self.protocol_spec)
        key = identity(
            (self.method.name, self.imports.method(self.method_spec).source, space.fingerprint()),
            (protocol.stamp.fingerprint, protocol.source, data_identity(folds.folds[0].tasks)),
            (budget.select, len(folds.folds), budget.seed),
        )
        name, journal = Path("tuning", f"{key}.trials"), _Journal()
        with suppress(OSError, ValidationError):
            journal = _Journal.model_validate_json((self.store.folder / name).read_bytes())
        reused = min(len(journal.trials), budget.trials)
        for _, start, stop in progress.shares(range(reused, budget.trials), lambda _: 1):
            with progress.span(start, stop):
                journal.trials.append(self._trial(space, journal.trials, folds))
            self.store.write(name, journal.model_dump_json().encode())
        trials = journal.trials[: budget.trials]
        # Of equally good trials the first, which may be the method as it stands.
        best = max(trials, key=lambda trial: -inf if trial.score is None else trial.score)
        if best.score is None:
            (self.store.folder / name).unlink()
            raise ZslbenchError(f"Every trial of {self.method.name} failed. The first: {best.error}")
        preset, tuning = self._preset(best.values, best.score, folds)
        return Tuned(preset, tuning, save_preset(self.store, preset, tuning), trials, reused)

    def _resolved(self, values: Mapping[str, object]) -> Resolved:
        return resolve(self.method, self.base, suggested_preset(self.tasks), {**self.fixed, **values})

    def _trial(self, space: Space, earlier: Sequence[Trial], folds: Folds) -> Trial:
        values, scores = space.suggest(earlier, self.budget.seed), []
        if repeated := next((trial for trial in earlier if trial.values == values), None):
            return repeated
        protocol = self.imports.protocol(self.protocol_spec).protocol
        try:
            settings = self._resolved(values).settings
            for fold, start, stop in progress.shares(folds.folds, lambda _: 1):
                model = Model(Guard(self.method, self.device, self.budget.seed), settings)
                outcome = Outcome(protocol, fold.episodes)
                with streams_restored(self.device), progress.span(start, stop):
                    Evaluation(model, fold.tasks, [outcome]).finish()
                if protocol.main_metric not in (summary := outcome.summary()):
                    raise ZslbenchError(
                        f"{protocol.name} gives no {protocol.main_metric} on validation data."
                    )
                scores.append(summary[protocol.main_metric])
        except ZslbenchError as error:  # such as a rate at which training diverges
            return Trial(values=values, error=str(error))
        return Trial(values=values, score=fmean(scores))

    def _preset(self, values: dict[str, Any], score: float, folds: Folds) -> tuple[Preset, Tuning]:
        budget, resolved = self.budget, self._resolved(values)
        selection: Selection = "revisited" if len(folds.lessons) > 1 else "validation"
        selection = "test" if budget.select == "test" else selection
        tuning = Tuning(
            selection=selection,
            protocol=self.imports.protocol(self.protocol_spec).stamp.name,
            datasets=list(dict.fromkeys(lesson.task.name for lesson in folds.lessons)),
            marks=[lesson_mark(lesson) for lesson in folds.lessons],
            trials=budget.trials,
            folds=0 if selection == "test" else len(folds.folds),
            seed=budget.seed,
            score=score,
        )
        unasked = selection == "revisited" and not budget.revisit  # the first task alone was too small
        preset = Preset(
            name=budget.name or _PRESET_NAMES["validation" if unasked else selection],
            method=self.method.name,
            base=resolved.preset,
            settings={key: value for key, value in resolved.overrides.items() if value is not None},
            unset=[key for key, value in resolved.overrides.items() if value is None],
            tuning=tuning,
            sketch=Sketch.of(folds.material),
        )
        return preset, tuning


def tune(request: Request, budget: Budget, registry: Registry, processes: int = 1) -> Searches:
    """Search each method's settings on each data set, and write a preset for each.

    Raises:
        ZslbenchError: If the request is wrong. A search that fails is returned, and lets the others go on.
    """
    plan = Plan(request, registry)
    if len(plan.protocols) > 1:
        raise ZslbenchError("Tuning needs one protocol, whose ranking metric it maximises.")
    if isinstance(base := plan.presets(request.preset), list):
        raise ZslbenchError(f"Tuning starts from one of a method's own presets, not from '{request.preset}'.")
    if budget.name is not None:
        check_preset_name(budget.name, own_presets(list(plan.methods.values())))
    ((protocol_spec, protocol),) = plan.protocols
    suited = [
        tasks for tasks in plan.sequences(protocol, plan.tasks) if plan.episodes(protocol, tasks, budget.seed)
    ]
    searches = [
        _Search(
            spec, protocol_spec, tasks, base, request.settings, budget, plan.device, plan.imports, plan.store
        )
        for spec, method in plan.methods.items()
        for tasks in suited
        if plan.suits(method, tasks)
    ]
    if not searches:
        raise ZslbenchError("\n".join(["Nothing can be tuned.", *plan.skipped]))
    for search in searches:
        search.prepare()  # a mistake in the search space or in the folds stops the command here
    plan.store.prepare()
    failures: list[ZslbenchError] = []
    tuned = perform(
        dict(enumerate(searches)), processes, plan.device, lambda _, error: failures.append(error)
    )
    return Searches(list(tuned.values()), list(plan.skipped), failures)
