"""A method's attributes as a JSON tree and a list of arrays, with no pickle.

Decoding calls nothing that the file names. It makes blank instances of classes that are already
imported from torch.nn, zslbench or the method's own package, and fills in their attributes.
"""

import enum
import inspect
import sys
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.errors import ZslbenchError
from zslbench.method import Cache, Method, Settings
from zslbench.persistence.trusted import find_class

_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict)}
DTYPES = {str(value): value for value in vars(torch).values() if isinstance(value, torch.dtype)}
_OWN_MODULE = ""  # stands for the method's, whose name depends on where its file lies


def _find_class(module: str, name: str, method: type[Method]) -> type | None:
    """The class, if it may be made. Only Python classes with plain attributes, and named tuples, are."""
    if module.startswith("zslbench.training."):
        return find_class(module, name, method)
    module = module or method.__module__
    own = {cls.__module__.partition(".")[0] for cls in method.__mro__ if issubclass(cls, Method)}
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if not isinstance(found, type) or found.__module__ != module or hasattr(found, "__del__"):
        return None
    trusted = module.partition(".")[0] in own - {"zslbench"} or module.startswith(
        ("torch.nn.modules.", "zslbench.training.", "zslbench.method", "zslbench_plugins.")
    )
    plain = inspect.getattr_static(found, "__new__") is object.__new__ or hasattr(found, "_fields")
    return found if (trusted or issubclass(found, torch.nn.Module)) and plain else None


class Encoder:
    def __init__(self, method: Method) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._method = method
        self._numbers: dict[int, tuple[int, object]] = {}  # holding each object keeps its id its own

    def state(self) -> Any:
        return self._attributes(self._method, type(self._method).__name__)

    def _attributes(self, value: object, path: str) -> dict[str, Any]:
        return {key: self._node(item, f"{path}.{key}") for key, item in vars(value).items()}

    def _node(self, value: Any, path: str) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biufc":
            self.arrays.append(np.asarray(value))
            return {"kind": "array", "array": len(self.arrays) - 1}  # a scalar again when it is read
        if value is None or (isinstance(value, int | float | str) and not isinstance(value, enum.Enum)):
            return value
        for kind, given in (("method", self._method), ("settings", self._method.settings)):
            if value is given:
                return {"kind": kind}
        if id(value) in self._numbers:
            return {"kind": "again", "number": self._numbers[id(value)][0]}
        number = len(self._numbers)
        self._numbers[id(value)] = number, value
        return {"number": number, **self._content(value, path)}

    def _content(self, value: Any, path: str) -> dict[str, Any]:
        cls = type(value)
        if isinstance(value, torch.Tensor):
            dense = value.detach().cpu().to_dense()
            self.arrays.append((dense.float() if dense.dtype == torch.bfloat16 else dense).numpy())
            kind = "parameter" if isinstance(value, torch.nn.Parameter) else "tensor"
            return {"kind": kind, "array": len(self.arrays) - 1, "dtype": str(value.dtype)}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            self.arrays.append(value)
            return {"kind": "array", "array": len(self.arrays) - 1}
        if cls in (torch.device, torch.dtype, Cache):
            return {"kind": cls.__name__, "name": "" if cls is Cache else str(value)}
        if cls in _SEQUENCES.values() or cls is torch.Size:
            items = [self._node(item, f"{path}[{index}]") for index, item in enumerate(value)]
            return {"kind": "tuple" if cls is torch.Size else cls.__name__, "items": items}
        if cls in _MAPPINGS.values():
            pairs = [
                [self._node(key, path), self._node(item, f"{path}[{key!r}]")] for key, item in value.items()
            ]
            return {"kind": cls.__name__, "items": pairs}
        method = type(self._method)
        module = _OWN_MODULE if cls.__module__ == method.__module__ else cls.__module__
        if _find_class(module, cls.__name__, method) is not cls or isinstance(value, Settings):
            raise ZslbenchError(
                f"{path} is a {cls.__name__}, which cannot be saved without pickle. Keep only tensors, arrays, "
                "numbers, text, containers, torch modules and plain objects of your own on the method."
            )
        where = {"module": module, "class": cls.__name__}
        if isinstance(value, tuple):
            fields = {key: self._node(getattr(value, key), f"{path}.{key}") for key in cls._fields}
            return {"kind": "record", **where, "attributes": fields}
        return {"kind": "object", **where, "attributes": self._attributes(value, path)}


class Decoder:
    def __init__(self, method: Method, array: Callable[[int], NDArray[Any]]) -> None:
        self._method, self._array = method, array
        self._made: dict[int, object] = {}

    def restore(self, state: dict[str, Any]) -> None:
        values = self._values(state)
        vars(self._method).clear()  # of whatever `__init__` set and `fit` deleted
        vars(self._method).update(values)

    def _values(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {key: self._value(node) for key, node in nodes.items()}

    def _value(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if node["kind"] == "again":
            return self._made[node["number"]]
        self._made[node.get("number", -1)] = value = self._make(node)
        return value

    def _make(self, node: dict[str, Any]) -> Any:
        kind, method = node["kind"], self._method
        given = {"method": method, "settings": method.settings, "device": method.device, "Cache": Cache()}
        if kind in given:
            return given[kind]
        if kind == "dtype":
            return DTYPES[node["name"]]
        if kind == "array":
            return self._array(node["array"])
        if kind in ("tensor", "parameter"):
            tensor = torch.as_tensor(self._array(node["array"])).to(method.device, DTYPES[node["dtype"]])
            return torch.nn.Parameter(tensor, requires_grad=False) if kind == "parameter" else tensor
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](map(self._value, node["items"]))
        if kind in _MAPPINGS:
            return _MAPPINGS[kind]((self._value(key), self._value(item)) for key, item in node["items"])
        cls: Any = _find_class(node["module"], node["class"], type(method))
        if cls is None:
            raise ZslbenchError(
                f"It holds a {node['module']}.{node['class']}, which is not loaded from a file."
            )
        if kind == "record":
            return tuple.__new__(cls, map(self._values(node["attributes"]).__getitem__, cls._fields))
        self._made[node["number"]] = instance = object.__new__(cls)
        vars(instance).update(self._values(node["attributes"]))
        return instance
