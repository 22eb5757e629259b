"""One training, and the record of each test of it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from zslbench.data.task import Task
from zslbench.discovery.lookup import MethodSpec, NamedMethod, find_method
from zslbench.discovery.registry import Registry
from zslbench.discovery.source import source_digest
from zslbench.evaluation.guard import Guard
from zslbench.evaluation.stages import Evaluation, Test
from zslbench.prediction.file import model_identity, save_model
from zslbench.results.ledger import Ledger, Planned
from zslbench.results.record import Record
from zslbench.results.store import Store
from zslbench.runs.checkpoint import Checkpoint
from zslbench.runs.details import details
from zslbench.runs.presets import Preset
from zslbench.runs.recording import identity, make_record
from zslbench.runs.settings import resolve, suggested_preset
from zslbench.support.randomness import streams_restored


@dataclass(frozen=True)
class Job:
    """It names its method and does not hold it, so that another process can run it."""

    method: MethodSpec
    name: str
    preset: str | Preset | None
    values: Mapping[str, object]
    tasks: tuple[Task, ...]
    tests: tuple[Test, ...]
    seed: int
    device: torch.device
    registry: Registry
    store: Store
    save_model: bool | Path = False  # true for a file in the results folder

    @property
    def label(self) -> str:
        return f"{self.name} seed {self.seed}"

    @property
    def rows(self) -> int:
        return sum(len(task.data.trainval) for task in self.tasks)


def load_jobs(jobs: Iterable[Job]) -> Iterator["LoadedJob"]:
    """Each method is imported once. A wrong setting of any job raises here."""
    known: dict[MethodSpec, tuple[NamedMethod, str]] = {}
    for job in jobs:
        if job.method not in known:
            method = find_method(job.method, job.registry)
            known[job.method] = method, source_digest(method.cls)
        yield LoadedJob(job, *known[job.method])


class LoadedJob:
    """A job with its method imported, which fixes the identity of its runs."""

    def __init__(self, job: Job, method: NamedMethod, source: str) -> None:
        self.job, self.method, self.source = job, method, source
        self.resolved = resolve(method, job.preset, suggested_preset(job.tasks), job.values)
        self._tuning, self._selection = None, method.cls.selection
        if isinstance(job.preset, Preset):
            self._tuning = job.preset.tuning
            self._selection = "test" if self._selection == "test" else job.preset.selection(job.tasks)
        self.planned = {test: self._planned(test) for test in job.tests}

    def finished(self) -> list[Record] | None:
        """A record for each test, if there is nothing left to do."""
        records, path = self.stored(), self._model_path()
        saved = path is None or model_identity(path) == self._model_identity()
        return self._listed(records) if saved and len(records) == len(self.job.tests) else None

    def run(self) -> list[Record]:
        """Train if a run or the model is missing, save those, and return a record for each test."""
        if finished := self.finished():
            return finished
        job, records, model = self.job, self.stored(), self._model_path()
        missing = [test for test in job.tests if test not in records]
        if not missing:  # trained again only for the model
            records = {key: record.model_copy(update={"reused": False}) for key, record in records.items()}
        calibrate = any(test.calibrated for test in (job.tests if model else missing))
        path = job.store.folder / "stages" / f"{self.planned[job.tests[0]].request}.h5"
        checkpoint = Checkpoint(path, self._identity(missing, calibrate, job.device.type))
        with streams_restored(job.device):
            evaluation = self._resumed(checkpoint, missing, calibrate)
            outcomes = evaluation.finish(partial(checkpoint.keep, evaluation))
            guard = evaluation.guard
            samples = guard.samples()
        for outcome in outcomes:
            records[outcome.test] = record = make_record(
                outcome,
                guard,
                id=self.planned[outcome.test].id,
                origin=self.method.origin,
                source=self.source,
                preset=self.resolved.preset,
                overrides=self.resolved.overrides,
                selection=self._selection,
                tuning=self._tuning,
            )
            job.store.save(record, details(outcome, job.tasks, samples))
            Ledger(job.store).clear(self.planned[outcome.test])
        path.unlink(missing_ok=True)
        if model:
            save_model(model, guard, self._model_identity(), self.method.origin, self.method.installed)
        return self._listed(records)

    def _resumed(self, checkpoint: Checkpoint, tests: list[Test], calibrate: bool) -> Evaluation:
        job = self.job
        guard = Guard(job.name, self.method.cls, self.resolved.settings, job.device, job.seed)
        if checkpoint.restore(evaluation := Evaluation(guard, job.tasks, tests, calibrate)):
            return evaluation
        return Evaluation(guard.blank(), job.tasks, tests, calibrate)

    def _planned(self, test: Test) -> Planned:
        job, resolved = self.job, self.resolved
        asked = [job.name, self.method.origin, resolved.preset, resolved.overrides]
        return Planned(
            id=self._identity([test]),
            request=identity(asked, [test], job.seed, job.tasks),
            method=job.name,
            preset=resolved.preset,
            overrides=resolved.overrides,
            calibrated=test.calibrated,
            protocol=test.protocol.name,
            datasets=[task.name for task in job.tasks],
            seed=job.seed,
        )

    def stored(self) -> dict[Test, Record]:
        stored = {test: (self.job.store.get(run.id), run.datasets) for test, run in self.planned.items()}
        return {test: record.reused_as(names) for test, (record, names) in stored.items() if record}

    def _listed(self, records: dict[Test, Record]) -> list[Record]:
        path = self._model_path()
        return [records[test].model_copy(update={"model": path and str(path)}) for test in self.job.tests]

    def _identity(self, tests: list[Test], *more: object) -> str:
        job, settings = self.job, self.resolved.settings.model_dump(mode="json")
        return identity([job.name, self.source, settings, self._selection, *more], tests, job.seed, job.tasks)

    def _model_identity(self) -> str:
        """A model also holds the names, which a digest leaves out."""
        tasks, calibrated = self.job.tasks, any(test.calibrated for test in self.job.tests)
        names = [
            (t.name, *t.data.class_names, *t.data.attribute_names, *t.data.about.values()) for t in tasks
        ]
        return self._identity([], names, calibrated)

    def _model_path(self) -> Path | None:
        job = self.job
        if job.save_model is not True:
            return job.save_model or None
        name = re.sub(r"\W+", "-", f"{job.name}-{job.tasks[-1].name}")[:80]
        return job.store.folder / "models" / f"{name}-{self._model_identity()[:8]}.h5"
