"""A trained method with its classes, as one versioned HDF5 file."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from pydantic import BaseModel

from zslbench.data.limits import check_array
from zslbench.data.storage import opened
from zslbench.data.task import Task
from zslbench.dataset import Data
from zslbench.discovery.lookup import MethodSpec, find_method
from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError, blamed
from zslbench.evaluation.guard import Guard
from zslbench.persistence.codec import Decoder, Encoder
from zslbench.support.files import atomically

FORMAT_VERSION = 1


class _SavedTask(BaseModel):
    name: str
    digest: str
    width: int
    seen: int  # how many of the classes, which come first
    class_names: list[str]
    attribute_names: list[str]
    feature_names: list[str]
    about: dict[str, str]
    offset: float = 0.0  # taken off the seen classes' scores


class _Manifest(BaseModel):
    method: str
    origin: str
    installed: bool  # whether `method` is a plugin's name
    settings: dict[str, Any]
    seed: int
    tasks: list[_SavedTask]


def model_identity(path: Path) -> str | None:
    """That of the training saved at `path`, if anything is there. Another kind of file is never replaced."""
    if not path.exists():
        return None
    with blamed("Cannot save the model"), opened(path, "model", FORMAT_VERSION) as file:
        return str(file.attrs["identity"])


def save_model(path: Path, guard: Guard, identity: str, origin: str, installed: bool) -> None:
    tasks = [
        _SavedTask(
            name=task.name,
            digest=task.digest,
            width=task.data.features.shape[1],
            seen=len(task.seen),
            class_names=[task.data.class_names[label] for label in task.classes(with_seen=True)],
            attribute_names=list(task.data.attribute_names),
            feature_names=list(task.data.feature_names),
            about=dict(task.data.about),
            offset=offset,
        )
        for task, offset in zip(guard.tasks, guard.offsets or [0.0] * len(guard.tasks), strict=True)
    ]
    settings = guard.instances[0].settings.model_dump(mode="json")
    manifest = _Manifest(
        method=guard.name, origin=origin, installed=installed, settings=settings, seed=guard.seed, tasks=tasks
    )
    with (
        blamed(f"The run is recorded, but {path} was not saved"),
        atomically(path) as unfinished,
        h5py.File(unfinished, "w") as file,
    ):
        file.attrs.update(kind="model", format_version=FORMAT_VERSION, identity=identity)
        file["manifest"] = as_bytes(manifest.model_dump_json())
        for position, task in enumerate(guard.tasks):
            file[f"semantics/{position}"] = task.data.semantics[task.classes(with_seen=True)]
        write_instances(file, "instances", guard, Encoder)


def write_instances(file: Any, group: str, guard: Guard, encoding: type[Encoder]) -> None:
    for position, instance in enumerate(guard.instances):
        encoder = encoding(instance)
        file[f"{group}/{position}/state"] = as_bytes(json.dumps(encoder.state()))
        for number, array in enumerate(encoder.arrays):
            file[f"{group}/{position}/{number}"] = array


def read_instances(file: Any, group: str, guard: Guard, decoding: type[Decoder]) -> None:
    """Give a guard that has its tasks the instances that learned them."""
    for position in range(1 if guard.lifelong else len(guard.tasks)):
        own = file[f"{group}/{position}"]
        decoder = decoding(guard.new_instance(), partial(read_array, own))
        decoder.restore(json.loads(read_array(own, "state").tobytes()))


def read_array(group: Any, key: str | int) -> Any:
    stored = group[str(key)]
    check_array(group.file.filename, stored.shape, stored.dtype.itemsize)
    return stored[()]


def load_model(path: Path, spec: MethodSpec | None, device: torch.device, registry: Registry) -> Guard:
    """A guard as it stood after training. Its tasks have their classes and no rows."""
    with opened(path, "model", FORMAT_VERSION) as file:
        manifest = _Manifest.model_validate_json(read_array(file, "manifest").tobytes())
        if spec is None:
            if not manifest.installed:  # a file must not get to choose what code runs
                raise ZslbenchError(
                    f"{path} was trained by code of your own. Add --method {manifest.origin}:{manifest.method}"
                )
            spec = registry.find("method", manifest.method).name
        method = find_method(spec, registry)
        if method.name != manifest.method:
            raise ZslbenchError(f"{path} was trained by {manifest.method}, not by {method.name}.")
        settings = type(method.cls.settings).model_validate(manifest.settings)
        guard = Guard(method.name, method.cls, settings, device, manifest.seed)
        guard.tasks = [
            _task(saved, read_array(file, f"semantics/{position}"))
            for position, saved in enumerate(manifest.tasks)
        ]
        guard.offsets = [saved.offset for saved in manifest.tasks]
        read_instances(file, "instances", guard, Decoder)
    return guard


def _task(saved: _SavedTask, semantics: Any) -> Task:
    none = np.empty(0, np.int64)
    data = Data(
        np.empty((0, saved.width), np.float32),
        none,
        semantics,
        none,
        none,
        none,
        saved.class_names,
        saved.attribute_names,
        saved.feature_names,
        about=saved.about,
    )
    seen, unseen = np.split(np.arange(len(semantics)), [saved.seen])
    return Task(saved.name, data, seen, unseen, saved.digest, "", ())


def as_bytes(text: str) -> Any:
    return np.frombuffer(text.encode(), np.uint8)
