"""Checks a whole request and lays it out as jobs, before anything trains."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from zslbench.data.finding import DatasetSpec, find_datasets
from zslbench.data.task import Task
from zslbench.discovery.lookup import MethodSpec, NamedMethod
from zslbench.discovery.registry import Registry
from zslbench.errors import Unsuitable, ZslbenchError
from zslbench.evaluation.cutting import cut, is_generalised, lessons_of, sequences, training_key
from zslbench.evaluation.validation import rehearsals
from zslbench.learning.episode import Episode
from zslbench.learning.learner import needs_same_space
from zslbench.protocol import Protocol, ProtocolSpec
from zslbench.results.store import Store
from zslbench.runs.imports import Imports
from zslbench.runs.job import Job, Test
from zslbench.runs.overlap import tuned_selection
from zslbench.runs.presets import Preset, check_known, find_presets, preset_for
from zslbench.runs.recording import data_identity
from zslbench.support.arguments import items, seed_list
from zslbench.support.config import read_config, results_folder
from zslbench.support.devices import find_device

MOST_SPLITS = 1000


@dataclass(frozen=True)
class Request:
    """The options of `zslbench run`. None means the configured default."""

    method: MethodSpec | Sequence[MethodSpec]
    protocol: ProtocolSpec | Sequence[ProtocolSpec]
    dataset: DatasetSpec | Sequence[DatasetSpec] | None = None
    seeds: int | str | Iterable[int] = 0
    preset: str | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    device: str | None = None
    results: str | Path | None = None
    save_model: bool | str | Path = False
    calibrate: bool = False
    splits: int | None = None


class _Outline(NamedTuple):
    """What planning needs of a protocol's episodes."""

    inductive_key: str
    transductive_key: str
    generalised: bool


class _Wanted(NamedTuple):
    """One run of a method, with what decides whether it can share a training."""

    tasks: tuple[Task, ...]
    seed: int
    lessons_key: str
    preset: str | Preset | None
    test: Test


class Plan:
    """What a request names, found and loaded. Names are checked before any data is read.

    Attributes:
        methods: Each method's spec, with the method.
        protocols: Each protocol's spec, with the protocol.
        tasks: The data sets, in order.
        skipped: A sentence on each combination that cannot run, as `jobs` finds them.

    Raises:
        ZslbenchError: If anything in the request is unknown or wrong.
    """

    def __init__(self, request: Request, registry: Registry) -> None:
        self.request, self.seeds, self.imports = request, seed_list(request.seeds), Imports(registry)
        if request.splits is not None and not 1 <= request.splits <= MOST_SPLITS:
            raise ZslbenchError(f"--splits takes a number from 1 to {MOST_SPLITS:,}.")
        imported = [(spec, self.imports.protocol(spec)) for spec in items(request.protocol)]
        distinct = {found.stamp.fingerprint: (spec, found.protocol) for spec, found in imported}
        self.protocols: list[tuple[ProtocolSpec, Protocol]] = list(distinct.values())
        self.methods = {spec: self.imports.method(spec).named for spec in items(request.method)}
        wanted = items(read_config().dataset if request.dataset is None else request.dataset)
        datasets = [dataset for spec in wanted for dataset in find_datasets(spec, registry)]
        for option, named in (("method", self.methods), ("protocol", self.protocols), ("dataset", datasets)):
            if not named:
                raise ZslbenchError(f"--{option} names nothing. `zslbench list` shows the choices.")
        check_known(list(self.methods.values()), request.settings)
        self.store, self.device = Store(results_folder(request.results)), find_device(request.device)
        self.presets(request.preset)

        with ThreadPoolExecutor(4) as pool:  # most of the time goes to decompression, which frees the GIL
            self.tasks = tuple(pool.map(Task.load, datasets))
        self._splits = {
            task: [task.with_class_split(n) for n in range(request.splits or 0)] for task in self.tasks
        }
        self.skipped: dict[str, None] = {}
        self._outlines: dict[tuple[int, tuple[Task, ...], int], _Outline | None] = {}
        self._identities: dict[tuple[Task, ...], str] = {}

    def presets(self, given: str | None) -> str | list[Preset] | None:
        """Return what a value of `--preset` names."""
        return find_presets(given, self.store, list(self.methods.values()))

    def sequences(self, protocol: Protocol, tasks: Sequence[Task]) -> list[tuple[Task, ...]]:
        """Return the data of each of a protocol's runs, for every class split."""
        found = sequences(protocol, tasks)
        if not self.request.splits:
            return found
        return [
            split
            for sequence in found
            for split in zip(*map(self._splits.__getitem__, sequence), strict=True)
        ]

    def episodes(self, protocol: Protocol, tasks: tuple[Task, ...], seed: int) -> list[Episode] | None:
        """Return a protocol's episodes, or note that it is skipped on this data and return None."""
        try:
            return cut(protocol, tasks, seed)
        except Unsuitable as reason:
            self.skipped[f"Skipped {reason}"] = None
            return None

    def suits(self, method: NamedMethod, tasks: tuple[Task, ...]) -> bool:
        """Return whether a method can run on this data, and note it as skipped if not."""
        for task in tasks:
            if method.cls.needs_same_space and not task.data.same_space:
                self.skipped[f"Skipped: {needs_same_space(method.name, task.name)}"] = None
                return False
        return True

    def jobs(self) -> list[Job]:
        """Return the request's jobs.

        Raises:
            ZslbenchError: If a setting is wrong, or nothing can run.
        """
        jobs = self.variant(self.tasks, self.request.preset, self.request.settings)
        self.check(jobs)
        return jobs

    def variant(self, tasks: Sequence[Task], preset: str | None, values: Mapping[str, object]) -> list[Job]:
        """Return the request's jobs for one order of its data sets, one preset and one choice of settings.

        Protocols under which a method's `fit` sees the same things share a job.
        """
        presets, jobs, save = self.presets(preset), [], self.request.save_model
        for spec, method in self.methods.items():
            shared: dict[object, list[_Wanted]] = {}
            for wanted in self._wanted(method, tasks, presets):
                shared.setdefault(
                    (wanted.tasks, wanted.seed, wanted.lessons_key, id(wanted.preset)), []
                ).append(wanted)
            for group in shared.values():
                sequence, seed, key, chosen, _ = group[0]
                if sequence not in self._identities:
                    self._identities[sequence] = data_identity(sequence)
                job = Job(
                    method_spec=spec,
                    preset=chosen,
                    values=dict(values),
                    tasks=sequence,
                    data_identity=self._identities[sequence],
                    lessons_key=key,
                    tests=tuple(wanted.test for wanted in group),
                    seed=seed,
                    device=self.device,
                    imports=self.imports,
                    store=self.store,
                    save_model=save if isinstance(save, bool) else Path(save),
                )
                jobs.append(job)
        return jobs

    def check(self, jobs: Sequence[Job]) -> None:
        """Raise ZslbenchError if these jobs, taken together, are not what the request can mean."""
        if not jobs:
            raise ZslbenchError("\n".join(["Nothing can run.", *self.skipped]))
        if self.request.calibrate and not any(test.calibrated for job in jobs for test in job.tests):
            raise ZslbenchError(
                "Calibration weighs seen classes against unseen ones, so it needs a gzsl protocol, or another "
                "in which they compete."
            )
        if isinstance(jobs[0].save_model, Path) and len(jobs) > 1:
            raise ZslbenchError(
                f"This trains {len(jobs)} models. Give --save-model no file, and each gets its own."
            )
        for job in jobs:
            _ = job.runs  # a wrong setting raises here

    def _wanted(
        self, method: NamedMethod, tasks: Sequence[Task], presets: str | list[Preset] | None
    ) -> Iterator[_Wanted]:
        for spec, protocol in self.protocols:
            for sequence in self.sequences(protocol, tasks):
                for seed in self.seeds if self.suits(method, sequence) else ():
                    if not (outline := self._outline(protocol, sequence, seed)):
                        continue
                    key = outline.transductive_key if method.cls.transductive else outline.inductive_key
                    preset, test = _judged(method, presets, Test(spec), protocol, sequence, seed)
                    yield _Wanted(sequence, seed, key, preset, test)
                    if self.request.calibrate and outline.generalised:
                        yield _Wanted(sequence, seed, key, preset, test._replace(calibrated=True))

    def _outline(self, protocol: Protocol, tasks: tuple[Task, ...], seed: int) -> _Outline | None:
        key = id(protocol), tasks, seed
        if key not in self._outlines:
            self._outlines[key] = None
            if episodes := self.episodes(protocol, tasks, seed):
                generalised = self.request.calibrate and is_generalised(episodes)
                if generalised:
                    rehearsals(lessons_of(episodes))  # too few rows stop the command here
                keys = training_key(episodes, transductive=False), training_key(episodes, transductive=True)
                self._outlines[key] = _Outline(*keys, generalised)
        return self._outlines[key]


def _judged(
    method: NamedMethod,
    presets: str | list[Preset] | None,
    test: Test,
    protocol: Protocol,
    tasks: tuple[Task, ...],
    seed: int,
) -> tuple[str | Preset | None, Test]:
    """A run's preset, and its test with the board that it belongs on."""
    test = test._replace(selection=method.cls.selection)
    if not isinstance(presets, list):
        return presets, test
    episodes = cut(protocol, tasks, seed)
    preset = preset_for(presets, method.name, lessons_of(episodes), protocol.name)
    if not preset.tuning or test.selection == "test":
        return preset, test
    selection, said = tuned_selection(preset.tuning, preset.sketch, episodes)
    return preset, test._replace(
        selection=selection, note=said and f"{method.name}'s preset '{preset.name}' {said}"
    )
