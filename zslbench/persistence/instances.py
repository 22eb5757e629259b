"""One trained instance of a method in an HDF5 group."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import h5py
import numpy as np
import torch
from pydantic import BaseModel, ValidationError

from zslbench.data.limits import check_array
from zslbench.discovery.definition import CodeDigest, code_digest
from zslbench.errors import ZslbenchError, blamed, faults
from zslbench.method import Classes, Method, Settings, State, Stored
from zslbench.persistence.decoding import ObjectDecoder, PlainDecoder, descendants
from zslbench.persistence.encoding import Encoder, Node
from zslbench.persistence.leftovers import divide_subclass
from zslbench.persistence.lineage import Layer, declaring_class, layers

FORMAT_VERSION = 2  # version 1 is a bare tree of attributes


class _Part(BaseModel):
    """What is recorded of one Layer."""

    version: int = 0
    code: CodeDigest | None = None  # if it declares no version


class _Saved(BaseModel):
    """The JSON beside the arrays."""

    settings: dict[str, Any]
    parts: list[_Part]
    declared: Node = None  # what the method's own `state` returned
    attributes: dict[str, Node]  # all of them, or those that the declared state leaves out
    bypassed: bool = False  # the inherited `restore` could not rebuild this subclass, so all are stored

    @property
    def roots(self) -> list[Node]:
        return [self.declared, *self.attributes.values()]


def write_method(group: h5py.Group, method: Method, *, resumable: bool = False) -> None:
    """Store a trained instance: its settings, its state, and their version or a digest of its code.

    Args:
        group: An empty group of a file that is open for writing.
        method: The instance. It is left as it is.
        resumable: Whether to insist that training can go on from the file exactly as if unbroken.

    Raises:
        ZslbenchError: If the state cannot be stored, or not exactly when `resumable`. Nothing is written.
    """
    encoder = Encoder(method, resumable=resumable)
    with torch.random.fork_rng(devices=[]):
        state, attributes = _divide(method)
    saved = _Saved(
        settings=method.settings.model_dump(mode="json"),
        parts=[_part(layer) for layer in layers(type(method))],
        declared=None if state is None else encoder.declared(state),
        attributes=encoder.attributes(attributes),
        bypassed=state is None and declaring_class(type(method)) is not None,
    )
    group.attrs["format_version"] = FORMAT_VERSION
    group["state"] = np.frombuffer(json.dumps(saved.model_dump()).encode(), np.uint8)
    for number, array in enumerate(encoder.arrays):
        group[str(number)] = array


def read_method(
    group: h5py.Group, cls: type[Method], name: str, device: torch.device, tasks: Sequence[Classes]
) -> Method:
    """Load an instance that `write_method` stored, lifting its state to the present version.

    Args:
        group: The group that was written.
        cls: The method's class. The caller chooses it, never the file.
        name: The method's name, for messages.
        device: Where the instance is to run.
        tasks: The seen classes of each task that the instance learned, for its migrations.

    Returns:
        The instance, with its settings, ready to score and to go on learning.

    Raises:
        ZslbenchError: If the state is newer than the code or cannot be migrated, or if the method
            declares no version and its code has changed.
        LookupError, TypeError, ValueError: If the group is damaged.
    """
    if group.attrs["format_version"] > FORMAT_VERSION:
        raise ZslbenchError(f"{group.file.filename} has a newer format. Upgrade zslbench.")
    saved = _Saved.model_validate(_read_json(group))
    _check_code(saved, cls, name)
    return _instance(group, saved, cls, name, device, tasks)


def read_released_method(
    group: h5py.Group,
    cls: type[Method],
    name: str,
    settings: dict[str, Any],
    device: torch.device,
    tasks: Sequence[Classes],
) -> Method:
    """Load an instance from a model file of format 1, which holds its attributes and no version.

    A method that declares its state and a migration gets them as plain data, as version 0. Any other
    gets its attributes back as they were.

    Args:
        group: The file's group `instances/N`.
        cls: The method's class.
        name: The method's name, for messages.
        settings: Those in the file's manifest.
        device: Where the instance is to run.
        tasks: The seen classes of each task that the instance learned, for its migrations.

    Returns:
        The instance, with its settings.

    Raises:
        ZslbenchError: If the state cannot be migrated, or holds a class that is not trusted.
        LookupError, TypeError, ValueError: If the group is damaged.
    """
    # That format checked no code. So a method with no migration takes the attributes at its own word.
    parts = [_Part(version=0 if layer.defines("migrate") else layer.version or 0) for layer in layers(cls)]
    saved = _Saved(settings=settings, parts=parts, attributes=_read_json(group))
    return _instance(group, saved, cls, name, device, tasks)


def _divide(method: Method) -> tuple[State | None, dict[str, Any]]:
    """The declared state, if there is one, and the attributes that are to be stored as they are."""
    cls = type(method)
    if declaring_class(cls) is None:
        return None, Method.state(method)
    if cls is declaring_class(cls) or layers(cls)[-1].built_in:
        with blamed(f"{cls.__name__}.state() failed"):
            return cls.state(method), {}
    return divide_subclass(method)


def _part(layer: Layer) -> _Part:
    if layer.version is not None or layer.built_in:
        return _Part(version=layer.version or 0)
    return _Part(code=code_digest(layer.classes[0]))


def _check_code(saved: _Saved, cls: type[Method], name: str) -> None:
    present = layers(cls)
    if len(present) != len(saved.parts):
        raise ZslbenchError(
            f"Method '{name}' has other base classes than when this model was saved. Go back to the code "
            "that saved it, or train again."
        )
    for layer, part in zip(present, saved.parts, strict=True):
        if part.code and layer.version is None and not part.code.matches(code_digest(layer.classes[0])):
            raise ZslbenchError(
                f"The code of method '{name}' has changed since this model was saved, so its scores could be "
                "wrong. Train again, or go back to the code that saved it. If the change leaves the meaning "
                f"of what is saved as it was, add `state_version = 0` to {layer.classes[0].__name__}."
            )


def _instance(
    group: h5py.Group,
    saved: _Saved,
    cls: type[Method],
    name: str,
    device: torch.device,
    tasks: Sequence[Classes],
) -> Method:
    read = partial(_read_array, group)
    versions = list(zip(layers(cls), (part.version for part in saved.parts), strict=True))
    # The layers up to the one that declares the state migrate that; those above it, their attributes.
    declaring = declaring_class(cls)
    lower = next((n + 1 for n, (layer, _) in enumerate(versions) if declaring in layer.classes), 0)
    outdated = any(version < (layer.version or 0) for layer, version in versions[:lower])
    newly_declared = outdated and saved.declared is None
    if outdated and saved.bypassed:
        raise ZslbenchError(
            f"Method '{name}' was saved by its attributes, and its base class has changed what they mean. "
            "Train again. If it defines state() and restore(), its models will outlast such changes."
        )

    plain = PlainDecoder(saved.roots, read, device)
    state = plain.values(_learned(saved.attributes)) if newly_declared else plain.value(saved.declared)
    settings = dict(saved.settings)
    for layer, version in versions[:lower]:
        lifted = layer.lift(Stored(version, state, settings, tasks), name)
        state, settings = lifted.state, lifted.settings

    # Attributes may refer to the instance, so it exists before its settings are final.
    method = cls.__new__(cls)
    method.device = device
    migrates = any(version != (layer.version or 0) for layer, version in versions[lower:])
    method.settings = cls.settings if migrates else _settings(cls, settings, name)
    objects = ObjectDecoder(saved.roots, read, method)
    attributes = {} if newly_declared else objects.values(_learned(saved.attributes))
    for layer, version in versions[lower:]:
        lifted = layer.lift(Stored(version, attributes, settings, tasks), name)
        attributes, settings = lifted.state, lifted.settings
    if migrates:
        method.settings = _settings(cls, settings, name)

    if state is not None:
        with blamed(f"Method '{name}' failed while restoring its state"), torch.random.fork_rng(devices=[]):
            cls.__init__(method)
            blank = dict(vars(method))
            cls.restore(method, state)
        if newly_declared and lower < len(versions):
            attributes = _of_subclass(saved, objects, method, blank, versions[lower - 1][0])
    vars(method).update(attributes)
    return method


def _of_subclass(
    saved: _Saved, objects: ObjectDecoder, method: Method, blank: dict[str, Any], base: Layer
) -> dict[str, Any]:
    """Of attributes that were all stored as they were, those that the base class has not taken over."""
    bare = object.__new__(type(method))
    bare.settings, bare.device = method.settings, method.device
    base.classes[0].__init__(bare)  # type: ignore[misc]
    restored = {name for name, value in vars(method).items() if name not in blank or value is not blank[name]}
    found = {}
    for name, node in _learned(saved.attributes).items():
        modules = [part["module"] for part in descendants(node) if "module" in part]
        holds_users_class = any(not module.startswith(("torch.", "zslbench")) for module in modules)
        if holds_users_class:
            found[name] = objects.value(node)
        elif name not in restored and name not in vars(bare):
            with suppress(
                ZslbenchError
            ):  # the base class's own, under a name and a class that it has dropped
                found[name] = objects.value(node)
    return found


def _learned(attributes: dict[str, Node]) -> dict[str, Node]:
    return {name: node for name, node in attributes.items() if name not in ("settings", "device")}


def _settings(cls: type[Method], values: dict[str, Any], name: str) -> Settings:
    try:
        return type(cls.settings).model_validate(values)
    except ValidationError as error:
        raise ZslbenchError(
            f"Method '{name}' no longer takes the settings that were saved ({faults(error)}). Raise its "
            "state_version and change them in migrate(), or train again."
        ) from error


def _read_json(group: h5py.Group) -> Any:
    return json.loads(_read_array(group, "state").tobytes())


def _read_array(group: h5py.Group, key: str | int) -> Any:
    stored = group[str(key)]
    check_array(group.file.filename, stored.shape, stored.dtype.itemsize)
    return stored[()]
