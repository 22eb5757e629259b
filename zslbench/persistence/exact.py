"""The codec for a method that will go on training, which needs more than its values back."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.errors import ZslbenchError
from zslbench.method import Method
from zslbench.persistence.codec import DTYPES, Decoder, Encoder


class ExactEncoder(Encoder):
    """Also keeps which tensors share memory, their strides, devices and gradients, and which ones train."""

    def __init__(self, method: Method) -> None:
        super().__init__(method)
        self._blocks: dict[object, int] = {}

    def _content(self, value: Any, path: str) -> dict[str, Any]:
        if isinstance(value, np.ndarray):
            whole = id(value if value.base is None else value.base)
            if whole in self._blocks or not value.flags.c_contiguous:
                raise ZslbenchError(f"{path} is a view of a numpy array, which cannot be restored as it is.")
            self._blocks[whole] = len(self.arrays)
        if not isinstance(value, torch.Tensor):
            return super()._content(value, path)
        if value.layout != torch.strided or not value.is_leaf or value._backward_hooks:
            raise ZslbenchError(f"{path} is sparse, or tied to autograd, and cannot be restored as it is.")
        storage = value.untyped_storage()
        if (block := (value.device, storage.data_ptr())) not in self._blocks:
            self._blocks[block] = len(self.arrays)
            self.arrays.append(value.new_empty(0, dtype=torch.uint8).set_(storage).cpu().numpy())
        return {
            "kind": "view",
            "array": self._blocks[block],
            "dtype": str(value.dtype),
            "layout": [value.storage_offset(), list(value.shape), value.stride()],
            "on_cpu": value.is_cpu,
            "parameter": isinstance(value, torch.nn.Parameter),
            "trains": value.requires_grad,
            "gradient": self._node(value.grad, f"{path}.grad"),
        }


class ExactDecoder(Decoder):
    def __init__(self, method: Method, array: Callable[[int], NDArray[Any]]) -> None:
        super().__init__(method, array)
        self._blocks: dict[int, torch.Tensor] = {}

    def _make(self, node: dict[str, Any]) -> Any:
        if node["kind"] != "view":
            return super()._make(node)
        device, number = "cpu" if node["on_cpu"] else self._method.device, node["array"]
        if number not in self._blocks:
            self._blocks[number] = torch.tensor(self._array(number), device=device)
        tensor = torch.empty(0, dtype=DTYPES[node["dtype"]], device=device)
        tensor.set_(self._blocks[number].untyped_storage(), *node["layout"])
        tensor = torch.nn.Parameter(tensor, False) if node["parameter"] else tensor
        tensor.requires_grad, tensor.grad = node["trains"], self._value(node["gradient"])
        return tensor
