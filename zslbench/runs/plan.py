"""Checks a whole request and lays it out as jobs, before anything trains."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from zslbench.data.finding import DatasetSpec, find_datasets
from zslbench.data.task import Task
from zslbench.discovery.lookup import MethodSpec, NamedMethod, ProtocolSpec, find_method, find_protocol
from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError, listing
from zslbench.evaluation.stages import Test
from zslbench.protocol import Protocol
from zslbench.results.store import Store
from zslbench.runs.job import Job
from zslbench.runs.presets import Preset, find_presets, preset_for
from zslbench.runs.settings import check_known, own_presets
from zslbench.support.arguments import items, seed_list
from zslbench.support.config import read_config, results_folder
from zslbench.support.devices import find_device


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


@dataclass(frozen=True)
class Chosen:
    """What a request names, found and loaded."""

    methods: dict[MethodSpec, NamedMethod]
    protocols: list[Protocol]
    tasks: tuple[Task, ...]
    device: torch.device
    registry: Registry
    store: Store

    def sequences(self, protocol: Protocol) -> list[tuple[Task, ...]]:
        check_fit(protocol, self.tasks)
        return [self.tasks] if protocol.kind == "lifelong" else [(task,) for task in self.tasks]

    def preset(self, given: str | None) -> str | list[Preset] | None:
        own = own_presets(list(self.methods.values()))
        return given if given is None or given in own else find_presets(str(given), self.store, own)


def plan(request: Request, registry: Registry) -> list[Job]:
    request = replace(request, seeds=seed_list(request.seeds))
    return lay_out(request, look_up(request, registry))


def look_up(request: Request, registry: Registry) -> Chosen:
    """Names are checked before any data is read."""
    methods = {spec: find_method(spec, registry) for spec in items(request.method)}
    protocols = list(dict.fromkeys(find_protocol(spec, registry) for spec in items(request.protocol)))
    wanted: list[DatasetSpec] = items(read_config().dataset if request.dataset is None else request.dataset)
    datasets = [dataset for spec in wanted for dataset in find_datasets(spec, registry)]
    for option, named in (("method", methods), ("protocol", protocols), ("dataset", datasets)):
        if not named:
            raise ZslbenchError(f"--{option} names nothing. `zslbench list` shows the choices.")
    check_known(list(methods.values()), request.settings)
    if request.calibrate and not any(protocol.generalised for protocol in protocols):
        raise ZslbenchError(
            "Calibration weighs seen classes against unseen ones, so it needs a gzsl protocol."
        )
    store = Store(results_folder(request.results))
    chosen = Chosen(methods, protocols, (), find_device(request.device), registry, store)
    chosen.preset(request.preset)
    with ThreadPoolExecutor(4) as pool:  # most of the time goes to decompression, which frees the GIL
        return replace(chosen, tasks=tuple(pool.map(Task.load, datasets)))


def lay_out(request: Request, chosen: Chosen) -> list[Job]:
    tested: dict[tuple[Task, ...], list[Test]] = {}
    for protocol in chosen.protocols:
        for sequence in chosen.sequences(protocol):
            tested.setdefault(sequence, []).append(Test(protocol))
            if request.calibrate and protocol.generalised:
                tested[sequence].append(Test(protocol, calibrated=True))
    for task in chosen.tasks if request.calibrate else ():
        task.validation(0)
    presets, values, seeds = chosen.preset(request.preset), dict(request.settings), seed_list(request.seeds)
    save = request.save_model if isinstance(request.save_model, bool) else Path(request.save_model)
    jobs, where = [], (chosen.device, chosen.registry, chosen.store, save)
    for spec, method in chosen.methods.items():
        for sequence, tests in tested.items():
            preset = preset_for(presets, method.name, sequence) if isinstance(presets, list) else presets
            jobs += [
                Job(spec, method.name, preset, values, sequence, tuple(tests), seed, *where) for seed in seeds
            ]
    if isinstance(save, Path) and len(jobs) > 1:
        raise ZslbenchError(
            f"This trains {len(jobs)} models. Give --save-model no file, and each gets its own."
        )
    return jobs


def check_fit(protocol: Protocol, tasks: Sequence[Task]) -> None:
    if protocol.generalised and (bare := [task.name for task in tasks if not len(task.data.test_seen)]):
        raise ZslbenchError(
            f"{protocol.name} needs test rows of seen classes, and {listing(bare)} has none. "
            "Use the zsl or retrieval protocol."
        )
    if protocol.kind != "lifelong":
        return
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
