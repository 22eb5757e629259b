"""From what a file holds to an instance of today's class, through its migrations."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from numpy.typing import NDArray
from pydantic import ValidationError

from zslbench.errors import ZslbenchError, blamed, faults
from zslbench.method import Classes, Method, Settings, State, Stored
from zslbench.persistence.decoding import ObjectDecoder, PlainDecoder, descendants
from zslbench.persistence.lineage import Layer, declaring_class, layers
from zslbench.persistence.saved import Saved

Versions = list[tuple[Layer, int]]
"""Layers, each with the version that the file has of it."""


class Rebuilding:
    """The making of one instance.

    The layers up to the one that defines `state` migrate the declared state. Those above it, or all if
    none defines it, migrate the attributes that were stored as they were.
    """

    def __init__(self, saved: Saved, cls: type[Method], name: str, tasks: Sequence[Classes]) -> None:
        """Take the file's document, and the arguments of `read_method` with these names."""
        self._saved, self._cls, self._name, self._tasks = saved, cls, name, tasks
        self._settings = dict(saved.settings)
        versions = list(zip(layers(cls), (part.version for part in saved.parts), strict=True))
        declaring = declaring_class(cls)
        cut = next((place + 1 for place, (layer, _) in enumerate(versions) if declaring in layer.classes), 0)
        self._lower, self._upper = versions[:cut], versions[cut:]

    def instance(self, array: Callable[[int], NDArray[Any]], device: torch.device) -> Method:
        """Make the instance.

        Args:
            array: Reads the group's array with a number.
            device: Where the instance is to run.

        Raises:
            ZslbenchError: If a version is too new, or a migration or the method's `restore` fails.
        """
        saved, newly_declared = self._saved, self._is_newly_declared()
        plain = PlainDecoder(saved.roots, array, device)
        state = plain.values(saved.learned) if newly_declared else plain.value(saved.declared)
        state = self._lifted(state, self._lower)

        # Attributes may refer to the instance and its settings, so both exist before they are filled in.
        method = self._cls.__new__(self._cls)
        method.settings, method.device = self._cls.settings.model_copy(), device
        objects = ObjectDecoder(saved.roots, array, method)
        attributes = self._lifted({} if newly_declared else objects.values(saved.learned), self._upper)
        method.settings.__setstate__(self._checked_settings().__getstate__())

        if state is not None:
            restored = self._restore(method, state)
            if newly_declared and self._upper:
                attributes = self._of_subclass(method, objects, restored)
        vars(method).update(attributes)
        return method

    def _is_newly_declared(self) -> bool:
        """Whether the file holds attributes from which a migration is to make the declared state."""
        outdated = any(version < (layer.version or 0) for layer, version in self._lower)
        if outdated and self._saved.bypassed:
            raise ZslbenchError(
                f"Method '{self._name}' was saved by its attributes, and its base class has changed what they "
                "mean. Train again. If it defines state() and restore(), its models will outlast such changes."
            )
        return outdated and self._saved.declared is None

    def _lifted(self, state: Any, versions: Versions) -> Any:
        for layer, version in versions:
            lifted = layer.lift(Stored(version, state, self._settings, self._tasks), self._name)
            state, self._settings = lifted.state, lifted.settings
        return state

    def _checked_settings(self) -> Settings:
        try:
            return type(self._cls.settings).model_validate(self._settings)
        except ValidationError as error:
            raise ZslbenchError(
                f"Method '{self._name}' no longer takes the settings that were saved ({faults(error)}). Raise "
                "its state_version and change them in migrate(), or train again."
            ) from error

    def _restore(self, method: Method, state: State) -> set[str]:
        """Call `__init__` and `restore`, and return the names of the attributes that the second has set."""
        with blamed(f"Method '{self._name}' failed while restoring its state"), torch.random.fork_rng([]):
            self._cls.__init__(method)
            blank = dict(vars(method))
            self._cls.restore(method, state)
        return {name for name, value in vars(method).items() if name not in blank or value is not blank[name]}

    def _of_subclass(self, method: Method, objects: ObjectDecoder, restored: set[str]) -> dict[str, Any]:
        """Of attributes that were all stored as they were, those that the base class has not taken over."""
        bare = object.__new__(self._cls)
        bare.settings, bare.device = method.settings, method.device
        base = self._lower[-1][0].classes[0]
        base.__init__(bare)
        found = {}
        for name, node in self._saved.learned.items():
            modules = [part["module"] for part in descendants(node) if "module" in part]
            if any(not module.startswith(("torch.", "zslbench")) for module in modules):
                found[name] = objects.value(node)  # it holds a class of the user's
            elif name not in restored and name not in vars(bare):
                with suppress(ZslbenchError):  # the base class's own, under a name that it has dropped
                    found[name] = objects.value(node)
        return found
