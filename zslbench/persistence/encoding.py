"""Python values as a JSON tree and a list of arrays."""

import enum
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.errors import ZslbenchError
from zslbench.method import Cache, Method, Settings
from zslbench.persistence.trusted import address, find_class

Node = Any
"""None, a number or text as it is. Anything else is a dict with a "kind"."""

SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict)}
_NUMERIC = "biufc"  # numpy's kinds


class Encoder:
    """Turns values into nodes, and collects the arrays that the nodes refer to by number.

    A value that is met twice is stored once. Tensors keep their strides, and those that share memory
    share it again when they are read, so that training goes on with the same arithmetic.
    """

    def __init__(self, method: Method, *, resumable: bool = False) -> None:
        """Begin with no arrays.

        Args:
            method: The instance whose values are encoded.
            resumable: Whether to refuse a value that would not come back exactly as it is.
        """
        self.arrays: list[NDArray[Any]] = []
        self.met: dict[int, tuple[int, object]] = {}  # by id; holding each value keeps its id from reuse
        self._method, self._resumable = method, resumable
        self._declared = False
        self._blocks: dict[object, int] = {}

    def declared(self, state: object) -> Node:
        """Encode what a method's own `state` returned, which may hold plain data only.

        Raises:
            ZslbenchError: If it holds anything else.
        """
        path = f"{type(self._method).__name__}.state()"
        if type(state) not in MAPPINGS.values():
            raise ZslbenchError(f"{path} must return a dict, not a {type(state).__name__}.")
        self._declared = True
        try:
            return self._node(state, path)
        finally:
            self._declared = False

    def attributes(self, values: Mapping[str, object], path: str = "") -> dict[str, Node]:
        """Encode an object's attributes, which may be torch modules and plain objects too.

        Raises:
            ZslbenchError: If one cannot be stored without pickle. The message gives the path to it.
        """
        path = path or type(self._method).__name__
        return {name: self._node(value, f"{path}.{name}") for name, value in values.items()}

    def _node(self, value: Any, path: str) -> Node:
        if isinstance(value, np.generic) and value.dtype.kind in _NUMERIC:
            return {"kind": "array", "array": self._keep(np.asarray(value))}  # a scalar again when read
        if value is None or (isinstance(value, int | float | str) and not isinstance(value, enum.Enum)):
            return value
        if not self._declared and value is self._method:
            return {"kind": "method"}
        if not self._declared and value is self._method.settings:
            return {"kind": "settings"}
        if id(value) in self.met:
            return {"kind": "again", "number": self.met[id(value)][0]}
        number = len(self.met)
        self.met[id(value)] = number, value
        return {"number": number, **self._content(value, path)}

    def _content(self, value: Any, path: str) -> dict[str, Any]:
        cls = type(value)
        if isinstance(value, torch.Tensor):
            return self._tensor(value, path)
        if isinstance(value, np.ndarray) and value.dtype.kind in _NUMERIC:
            return self._array(value, path)
        if cls in SEQUENCES.values() or cls is torch.Size:
            items = [self._node(item, f"{path}[{index}]") for index, item in enumerate(value)]
            return {"kind": "tuple" if cls is torch.Size else cls.__name__, "items": items}
        if cls in MAPPINGS.values():
            pairs = [
                [self._node(key, path), self._node(item, f"{path}[{key!r}]")] for key, item in value.items()
            ]
            return {"kind": cls.__name__, "items": pairs}
        if self._declared:
            raise ZslbenchError(
                f"{path} is a {cls.__name__}. A state holds only tensors, arrays, numbers and text, in lists, "
                "tuples and dicts. For a torch module, give its state_dict()."
            )
        if cls in (torch.device, torch.dtype, Cache):
            return {"kind": cls.__name__, "name": "" if cls is Cache else str(value)}
        return self._object(value, path)

    def _object(self, value: Any, path: str) -> dict[str, Any]:
        cls, method = type(value), type(self._method)
        module, name = address(cls, method)
        has_attributes = isinstance(value, tuple) or hasattr(value, "__dict__")
        if find_class(module, name, method) is not cls or isinstance(value, Settings) or not has_attributes:
            raise ZslbenchError(
                f"{path} is a {name}, which cannot be saved without pickle. Keep only tensors, arrays, numbers, "
                "text, containers, torch modules and plain objects of your own on the method, or define its "
                "state() and restore()."
            )
        if isinstance(value, tuple):
            kind, values = "record", dict(zip(cls._fields, value, strict=True))
        else:
            kind, values = "object", vars(value)
        return {"kind": kind, "module": module, "class": name, "attributes": self.attributes(values, path)}

    def _array(self, array: NDArray[Any], path: str) -> dict[str, Any]:
        whole = id(array if array.base is None else array.base)
        if self._resumable and not self._declared and (whole in self._blocks or not array.flags.forc):
            raise ZslbenchError(f"{path} is a view of a numpy array, which cannot be restored as it is.")
        self._blocks.setdefault(whole, len(self._blocks))
        order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        return {"kind": "ndarray", "array": self._keep(array), "order": order}

    def _tensor(self, tensor: torch.Tensor, path: str) -> dict[str, Any]:
        sparse = tensor.layout != torch.strided
        tied = not self._declared and (not tensor.is_leaf or tensor._backward_hooks)
        if self._resumable and (sparse or tied):
            raise ZslbenchError(f"{path} is sparse, or tied to autograd, and cannot be restored as it is.")
        node: dict[str, Any] = {"kind": "tensor", "dtype": str(tensor.dtype)}
        values = tensor.detach().to_dense()
        if sparse:
            node["layout"] = str(tensor.layout)
        elif tensor.numel():
            memory = tensor.device, tensor.untyped_storage().data_ptr()
            node["view"] = {
                "block": self._blocks.setdefault(memory, len(self._blocks)),
                "offset": tensor.storage_offset(),
                "shape": list(tensor.shape),
                "stride": list(tensor.stride()),
            }
            values = unexpanded(values)
        values = values.float() if values.dtype == torch.bfloat16 else values
        node["array"] = self._keep(values.numpy(force=True))
        if tensor.is_cpu and self._method.device.type != "cpu":
            node["on_cpu"] = True
        if not self._declared:
            node["kind"] = "parameter" if isinstance(tensor, torch.nn.Parameter) else "tensor"
            node["trains"] = tensor.requires_grad and tensor.is_leaf
            node["gradient"] = self._node(tensor.grad if tensor.is_leaf else None, f"{path}.grad")
        return node

    def _keep(self, array: NDArray[Any]) -> int:
        self.arrays.append(array)
        return len(self.arrays) - 1


def unexpanded(tensor: torch.Tensor) -> torch.Tensor:
    """Return a view in which each dimension that only repeats one value, as after `expand`, has length 1."""
    return tensor[tuple(slice(0, 1) if step == 0 else slice(None) for step in tensor.stride())]
