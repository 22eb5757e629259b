"""One trained instance of a method in an HDF5 group."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import h5py
import numpy as np
import torch

from zslbench.discovery.definition import code_digest
from zslbench.errors import ZslbenchError, blamed
from zslbench.method import Classes, Method, State
from zslbench.persistence.encoding import Encoder
from zslbench.persistence.leftovers import divide_subclass
from zslbench.persistence.lineage import Layer, declaring_class, layers
from zslbench.persistence.rebuilding import Rebuilding
from zslbench.persistence.saved import FORMAT_VERSION, Part, Saved, read_array, read_document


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
    saved = Saved(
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
    saved = Saved.model_validate(read_document(group))
    _check_code(saved, cls, name)
    return Rebuilding(saved, cls, name, tasks).instance(partial(read_array, group), device)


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
    parts = [Part(version=0 if layer.defines("migrate") else layer.version or 0) for layer in layers(cls)]
    saved = Saved(settings=settings, parts=parts, attributes=read_document(group))
    return Rebuilding(saved, cls, name, tasks).instance(partial(read_array, group), device)


def _divide(method: Method) -> tuple[State | None, dict[str, Any]]:
    """The declared state, if there is one, and the attributes that are to be stored as they are."""
    cls = type(method)
    if declaring_class(cls) is None:
        return None, Method.state(method)
    if cls is declaring_class(cls) or layers(cls)[-1].built_in:
        with blamed(f"{cls.__name__}.state() failed"):
            return cls.state(method), {}
    return divide_subclass(method)


def _part(layer: Layer) -> Part:
    if layer.version is not None or layer.built_in:
        return Part(version=layer.version or 0)
    return Part(code=code_digest(layer.classes[0]))


def _check_code(saved: Saved, cls: type[Method], name: str) -> None:
    present = layers(cls)
    if len(present) != len(saved.parts):
        raise ZslbenchError(
            f"Method '{name}' has other base classes than when this model was saved. Go back to the code "
            "that saved it, or train again."
        )
    for layer, part in zip(reversed(present), reversed(saved.parts), strict=True):
        if layer.version is not None:  # which answers for the code that it builds on, too
            return
        if part.code and not part.code.matches(code_digest(layer.classes[0])):
            raise ZslbenchError(
                f"The code of method '{name}' has changed since this model was saved, so its scores could be "
                "wrong. Train again, or go back to the code that saved it. If the change leaves the meaning "
                f"of what is saved as it was, add `state_version = 0` to {layer.classes[0].__name__}."
            )
