"""`zslbench tune`: a search of each method's declared space, on validation folds."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple

import torch
from pydantic import BaseModel, ValidationError

from zslbench.data.splits import FOLDS
from zslbench.data.task import Task
from zslbench.discovery.lookup import MethodSpec, NamedMethod, find_method
from zslbench.discovery.registry import Registry
from zslbench.discovery.source import source_digest
from zslbench.errors import ZslbenchError
from zslbench.evaluation.guard import Guard
from zslbench.evaluation.stages import Evaluation, Test
from zslbench.method import Selection
from zslbench.protocol import Protocol
from zslbench.results.record import Tuning
from zslbench.results.store import Store
from zslbench.runs.plan import Request, look_up
from zslbench.runs.presets import Preset, check_preset_name, save_preset
from zslbench.runs.recording import identity
from zslbench.runs.settings import Resolved, own_presets, resolve, suggested_preset
from zslbench.runs.workers import Work, perform
from zslbench.support import progress
from zslbench.support.randomness import streams_restored
from zslbench.tuning.space import Space, Trial

MOST_TRIALS = 10_000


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
        if not (1 <= self.trials <= MOST_TRIALS and 1 <= self.folds <= FOLDS and self.seed >= 0):
            raise ZslbenchError(
                f"Tuning takes 1 to {MOST_TRIALS:,} trials, 1 to {FOLDS} folds and a seed from 0."
            )
        if self.select not in ("validation", "test"):
            raise ZslbenchError(f"Settings are selected on 'validation' or 'test', not on '{self.select}'.")


class Tuned(NamedTuple):
    preset: Preset
    tuning: Tuning
    path: Path
    trials: list[Trial]
    reused: int  # of the trials

    def flat(self) -> dict[str, object]:
        return (
            {"method": self.preset.method, "preset": self.preset.name, "path": str(self.path)}
            | {"settings": self.preset.values(), **self.tuning.model_dump(exclude={"marks"})}
            | {"untuned_score": self.trials[0].score, "reused_trials": self.reused}
            | {"failed_trials": sum(trial.score is None for trial in self.trials)}
        )


class _Journal(BaseModel):
    format_version: Literal[1] = 1
    trials: list[Trial] = []


@dataclass(frozen=True)
class _Search:
    """One method on one sequence of tasks."""

    method: MethodSpec
    protocol: Protocol
    tasks: tuple[Task, ...]
    base: str | None
    fixed: Mapping[str, object]
    budget: Budget
    device: torch.device
    registry: Registry
    store: Store

    def space(self, method: NamedMethod) -> Space:
        start = self._resolved(method, {}).settings
        return Space(method, start, set(self.fixed), len(self.tasks) > 1)

    def folds(self) -> list[Sequence[Task]]:
        if self.budget.select == "test":
            return [self.tasks]
        with_seen = self.protocol.generalised
        return [
            [task.validation(fold, with_seen) for task in self.tasks] for fold in range(self.budget.folds)
        ]

    def run(self) -> Tuned:
        """Each trial is saved as it ends, and a repeated search goes on from there."""
        method, budget = find_method(self.method, self.registry), self.budget
        space, folds = self.space(method), self.folds()
        parts = [method.name, source_digest(method.cls), space.fingerprint(), budget.select, len(folds)]
        name = Path("tuning", f"{identity(parts, [Test(self.protocol)], budget.seed, self.tasks)}.trials")
        journal = _Journal()
        with suppress(OSError, ValidationError):
            journal = _Journal.model_validate_json((self.store.folder / name).read_bytes())
        reused = min(len(journal.trials), budget.trials)
        for _, start, stop in progress.shares(range(reused, budget.trials), lambda _: 1):
            with progress.span(start, stop):
                journal.trials.append(self._trial(method, space, journal.trials, folds))
            self.store.write(name, journal.model_dump_json().encode())
        trials = journal.trials[: budget.trials]
        # Of equally good trials the first, which may be the method as it stands.
        best = max(trials, key=lambda trial: -1 if trial.score is None else trial.score)
        if best.score is None:
            (self.store.folder / name).unlink()
            raise ZslbenchError(f"Every trial of {method.name} failed. The first: {best.error}")
        return self._saved(method, best.values, best.score, trials, len(folds), reused)

    def _resolved(self, method: NamedMethod, values: Mapping[str, object]) -> Resolved:
        return resolve(method, self.base, suggested_preset(self.tasks), {**self.fixed, **values})

    def _trial(
        self, method: NamedMethod, space: Space, earlier: list[Trial], folds: list[Sequence[Task]]
    ) -> Trial:
        values, scores = space.suggest(earlier, self.budget.seed), []
        if repeated := next((trial for trial in earlier if trial.values == values), None):
            return repeated
        try:
            settings = self._resolved(method, values).settings
            for tasks, start, stop in progress.shares(folds, len):
                guard = Guard(method.name, method.cls, settings, self.device, self.budget.seed)
                with streams_restored(self.device), progress.span(start, stop):
                    (outcome,) = Evaluation(guard, tasks, [Test(self.protocol)]).finish()
                scores.append(outcome.mean()[self.protocol.main_metric])
        except ZslbenchError as error:  # such as a rate at which training diverges
            return Trial(values=values, error=str(error))
        return Trial(values=values, score=fmean(scores))

    def _saved(
        self,
        method: NamedMethod,
        values: dict[str, Any],
        score: float,
        trials: list[Trial],
        folds: int,
        reused: int,
    ) -> Tuned:
        budget, oracle = self.budget, self.budget.select == "test"
        resolved = self._resolved(method, values)
        selection: Selection = "test" if oracle else "revisited" if len(self.tasks) > 1 else "validation"
        preset = Preset(
            name=budget.name or {"test": "oracle", "revisited": "revisited"}.get(selection, "tuned"),
            method=method.name,
            base=resolved.preset,
            settings={key: value for key, value in resolved.overrides.items() if value is not None},
            unset=[key for key, value in resolved.overrides.items() if value is None],
        )
        tuning = Tuning(
            selection=selection,
            protocol=self.protocol.name,
            datasets=[task.name for task in self.tasks],
            marks=[task.training_mark() for task in self.tasks],
            trials=budget.trials,
            folds=0 if oracle else folds,
            seed=budget.seed,
            score=score,
        )
        return Tuned(preset, tuning, save_preset(self.store, preset, tuning), trials, reused)


def tune(
    request: Request, budget: Budget, registry: Registry, processes: int = 1
) -> tuple[list[Tuned], list[ZslbenchError]]:
    """The presets that were written, and the searches that failed."""
    chosen = look_up(request, registry)
    if len(chosen.protocols) > 1:
        raise ZslbenchError("Tuning needs one protocol, whose ranking metric it maximises.")
    if isinstance(base := chosen.preset(request.preset), list):
        raise ZslbenchError(f"Tuning starts from one of a method's own presets, not from '{request.preset}'.")
    if budget.name is not None:
        check_preset_name(budget.name, own_presets(list(chosen.methods.values())))
    (protocol,) = chosen.protocols
    whole = budget.revisit or budget.select == "test"
    works = dict[int, Work[Tuned]]()
    for spec, method in chosen.methods.items():
        for sequence in chosen.sequences(protocol):
            tasks, where = sequence if whole else sequence[:1], (chosen.device, registry, chosen.store)
            search = _Search(spec, protocol, tasks, base, request.settings, budget, *where)
            search.space(method)  # a mistake in this or in the folds stops the command here
            search.folds()
            size = sum(len(task.data.trainval) for task in tasks)
            works[len(works)] = Work(f"tuning {method.name}", size, search.run)
    chosen.store.prepare()
    failures: list[ZslbenchError] = []
    tuned = perform(works, processes, chosen.device, lambda _, error: failures.append(error))
    return list(tuned.values()), failures
