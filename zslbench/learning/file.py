"""A model as one versioned HDF5 file, with no pickle in it."""

import io
import json
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import torch
from pydantic import BaseModel

from zslbench.data.limits import check_array
from zslbench.discovery.lookup import MethodSpec, NamedMethod, find_method
from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError, blamed
from zslbench.learning.guard import Guard, ServingGuard
from zslbench.learning.handover import handed_classes
from zslbench.learning.labels import LabelSpace, Source, Space, Taught
from zslbench.learning.learner import Learner
from zslbench.learning.survey import Survey, Trials
from zslbench.method import Classes, Method
from zslbench.persistence import read_method, read_released_method, write_method
from zslbench.support.hdf5 import created, opened

FORMAT_VERSION = 2
_SPACE_ARRAYS = ("semantics", "ids", "counts", "novel", "background")
NOT_COUNTED = {"rows": "not counted"}
"""In the `about` of a space from format 1, where each taught class has the count 1."""


class _Header(BaseModel):
    """What the manifests of all versions have."""

    method: str
    origin: str
    installed: bool  # whether `method` is a plugin's name
    seed: int
    settings: dict[str, Any]


class _Space(BaseModel):
    key: str
    attribute_names: list[str]
    about: dict[str, str]
    same_space: bool
    logit_scale: float
    offset: float


class _Classes(BaseModel):
    """A source or a taught task."""

    name: str
    space: int
    places: list[int]
    digest: str = ""


class _Manifest(_Header):
    width: int
    feature_names: list[str]
    class_names: list[str]
    named: list[bool]
    spaces: list[_Space]
    sources: list[_Classes]
    taught: list[_Classes]


class _TaskOfVersion1(BaseModel):
    name: str
    digest: str
    width: int
    seen: int  # how many of the classes, which come first
    class_names: list[str]
    attribute_names: list[str]
    feature_names: list[str]
    about: dict[str, str]
    offset: float = 0.0


class _ManifestOfVersion1(_Header):
    tasks: list[_TaskOfVersion1]


class Knowledge(NamedTuple):
    """All of a model but its method's state. It can be read without that method's code."""

    method: str
    settings: dict[str, Any]
    labels: LabelSpace
    width: int
    feature_names: list[str]
    survey: Survey
    trials: Trials


def saved_identity(path: Path) -> str | None:
    """Return the identity of the run whose model is at `path`, or None if there is no such file.

    Raises:
        ZslbenchError: If another kind of file is there, which must never be replaced.
    """
    if not path.exists():
        return None
    with blamed("Cannot save the model"), opened(path, "model", FORMAT_VERSION) as file:
        return str(file.attrs["identity"])


def save(path: Path, model: Learner, identity: str) -> None:
    """Write a model file atomically, in place of no other kind of file. A link and the permissions stay."""
    saved_identity(path)
    try:
        mode = path.stat().st_mode if path.exists() else None
        with created(path.resolve(), "model", FORMAT_VERSION) as file:
            file.attrs["identity"] = identity
            write(file, model)
        if mode is not None:
            path.chmod(mode)
    except OSError as error:
        raise ZslbenchError(f"Cannot write {path}: {error.strerror}.") from error


def load(path: Path, spec: MethodSpec | None, device: torch.device) -> Learner:
    """Read a model file of any version. `spec` names a method that is not installed."""
    with opened(path, "model", FORMAT_VERSION) as file:
        header = _Header.model_validate_json(read_array(file, "manifest").tobytes())
        guard = ServingGuard(_method_of(path, header, spec), device, header.seed)
        with blamed(f"Cannot load {path}", only=ZslbenchError):
            return _read_version_1(file, guard) if file.attrs["format_version"] == 1 else read(file, guard)


def load_knowledge(path: Path) -> Knowledge:
    """Read a model file of any version, but for its method's state."""
    with opened(path, "model", FORMAT_VERSION) as file:
        return _knowledge_of_version_1(file) if file.attrs["format_version"] == 1 else _knowledge(file)


def to_bytes(model: Learner) -> bytes:
    """Return a model as an HDF5 file in memory."""
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        write(file, model)
    return content.getvalue()


def from_bytes(content: bytes, spec: MethodSpec, device: torch.device) -> Learner:
    """Read what `to_bytes` gave."""
    with h5py.File(io.BytesIO(content), "r") as file:
        header = _Header.model_validate_json(read_array(file, "manifest").tobytes())
        return read(file, ServingGuard(find_method(spec, Registry.discover()), device, header.seed))


def write(group: Any, model: Learner, resumable: bool = False) -> None:
    """Write a model into an open HDF5 group."""
    method, labels = model.guard.method, model.labels

    def classes(entry: Source | Taught) -> _Classes:
        space, digest = labels.spaces.index(entry.space), getattr(entry, "digest", "")
        return _Classes(name=entry.name, space=space, places=entry.places.tolist(), digest=digest)

    manifest = _Manifest(
        method=method.name,
        origin=method.origin,
        installed=method.installed,
        seed=model.guard.seed,
        settings=model.settings.model_dump(mode="json"),
        width=model.width,
        feature_names=model.feature_names,
        class_names=labels.names,
        named=labels.named,
        spaces=[_Space.model_validate(space, from_attributes=True) for space in labels.spaces],
        sources=[classes(source) for source in labels.sources],
        taught=[classes(task) for task in labels.taught],
    )
    group["manifest"] = as_bytes(json.dumps(manifest.model_dump()))
    for number, space in enumerate(labels.spaces):
        for key in _SPACE_ARRAYS:
            group[f"spaces/{number}/{key}"] = getattr(space, key)
    for name, arrays in (("survey", model.survey), ("trials", model.trials)):
        for key, array in vars(arrays).items():
            group[f"{name}/{key}"] = array
    instances = group.create_group("instances")
    for slot, instance in model.instances.items():
        write_method(instances.create_group(str(slot)), instance, resumable=resumable)


def read(group: Any, guard: Guard) -> Learner:
    """Read what `write` wrote."""
    known, cls, name = _knowledge(group), guard.method.cls, guard.method.name
    instances = {
        int(slot): read_method(stored, cls, name, guard.device, _learned(guard, known.labels, int(slot)))
        for slot, stored in group["instances"].items()
    }
    return _assembled(guard, known, instances)


def read_array(group: Any, key: str) -> Any:
    """Read an array whole, once its size is known to be within the limit."""
    stored = group[key]
    check_array(key, stored.shape, stored.dtype.itemsize)
    return stored[()]


def as_bytes(text: str) -> Any:
    """Return text as an array that HDF5 can store."""
    return np.frombuffer(text.encode(), np.uint8)


def _knowledge(group: Any) -> Knowledge:
    manifest = _Manifest.model_validate(json.loads(read_array(group, "manifest").tobytes()))
    spaces = [
        Space(**dict(space), **{key: read_array(group, f"spaces/{number}/{key}") for key in _SPACE_ARRAYS})
        for number, space in enumerate(manifest.spaces)
    ]
    labels = LabelSpace(
        manifest.class_names,
        manifest.named,
        spaces,
        [Source(s.name, s.digest, spaces[s.space], np.array(s.places, np.int64)) for s in manifest.sources],
        [Taught(t.name, spaces[t.space], np.array(t.places, np.int64)) for t in manifest.taught],
    )
    survey = Survey(**{key: read_array(group, f"survey/{key}") for key in vars(Survey())})
    trials = Trials(**{key: read_array(group, f"trials/{key}") for key in vars(Trials())})
    return Knowledge(
        manifest.method, manifest.settings, labels, manifest.width, manifest.feature_names, survey, trials
    )


def _knowledge_of_version_1(file: Any) -> Knowledge:
    """There each task had classes and a space of its own, and rows were not counted."""
    manifest = _ManifestOfVersion1.model_validate_json(read_array(file, "manifest").tobytes())
    labels = LabelSpace()
    for position, task in enumerate(manifest.tasks):
        places = np.arange(len(task.class_names))
        space = Space(
            key=task.name,
            semantics=read_array(file, f"semantics/{position}"),
            ids=labels.identify(task.class_names),
            counts=(places < task.seen).astype(np.int64),
            novel=np.zeros(len(places), bool),
            attribute_names=task.attribute_names,
            about=task.about | NOT_COUNTED,
            offset=task.offset,
        )
        labels.spaces.append(space)
        labels.sources.append(Source(task.name, task.digest, space, places))
        labels.taught.append(Taught(task.name, space, places[: task.seen]))
    first = manifest.tasks[0]
    return Knowledge(
        manifest.method, manifest.settings, labels, first.width, first.feature_names, Survey(), Trials()
    )


def _read_version_1(file: Any, guard: Guard) -> Learner:
    known, cls, name = _knowledge_of_version_1(file), guard.method.cls, guard.method.name
    instances = {
        int(slot): read_released_method(
            stored, cls, name, dict(known.settings), guard.device, _learned(guard, known.labels, int(slot))
        )
        for slot, stored in file["instances"].items()
    }
    return _assembled(guard, known, instances)


def _assembled(guard: Guard, known: Knowledge, instances: dict[int, Method]) -> Learner:
    if instances:  # their migrations have brought their settings up to date
        settings = next(iter(instances.values())).settings
    else:
        settings = type(guard.method.cls.settings).model_validate(known.settings)
    model = Learner(guard, settings)
    model.labels, model.instances = known.labels, instances
    model.width, model.feature_names = known.width, known.feature_names
    model.survey, model.trials = known.survey, known.trials
    return model


def _method_of(path: Path, header: _Header, spec: MethodSpec | None) -> NamedMethod:
    if spec is None and not header.installed:  # a file must not get to choose what code runs
        raise ZslbenchError(
            f"{path} was trained by code of your own. Add --method {header.origin}:{header.method} "
            "with that file's path."
        )
    registry = Registry.discover()
    method = find_method(registry.find("method", header.method).name if spec is None else spec, registry)
    if method.name != header.method:
        raise ZslbenchError(f"{path} was trained by {header.method}, not by {method.name}.")
    return method


def _learned(guard: Guard, labels: LabelSpace, slot: int) -> list[Classes]:
    """The classes of each task that one instance learned."""
    return [
        handed_classes(guard, labels, task.space, task.places, position)
        for position, task in enumerate(labels.taught)
        if guard.method.cls.lifelong or task.space is labels.spaces[slot]
    ]
