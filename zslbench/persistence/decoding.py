"""Python values from the nodes and arrays that an Encoder made, now or in an earlier release."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.data.limits import check_array
from zslbench.errors import ZslbenchError
from zslbench.method import Cache, Classes, Method
from zslbench.persistence.encoding import MAPPINGS, SEQUENCES, Node, unexpanded
from zslbench.persistence.trusted import find_class

_DTYPES = {str(value): value for value in vars(torch).values() if isinstance(value, torch.dtype)}
_LAYOUTS = {str(value): value for value in vars(torch).values() if isinstance(value, torch.layout)}
_ALIGNMENT = 64  # bytes; a kernel's rounding can depend on where its operands begin


def descendants(tree: Any) -> Iterator[dict[str, Any]]:
    """Yield every node in a JSON tree that is not a plain number or text."""
    if isinstance(tree, list):
        for item in tree:
            yield from descendants(item)
    elif isinstance(tree, dict):
        yield tree
        children = [*tree.get("items", ()), *tree.get("attributes", {}).values(), tree.get("gradient")]
        yield from descendants(children)


class PlainDecoder:
    """Makes plain data of nodes, and looks up none of the classes that they name.

    An object becomes a dict of its attributes, and a torch module its `state_dict()`, together with
    any other attribute that holds a tensor.
    """

    def __init__(self, roots: list[Node], array: Callable[[int], NDArray[Any]], device: torch.device) -> None:
        """Prepare to decode any of these nodes, in any order.

        Args:
            roots: All that one Encoder made.
            array: Reads the array with a number.
            device: Where tensors go.
        """
        self._array, self._device = array, device
        self._made: dict[int, object] = {}
        self._blocks: dict[int, tuple[int, torch.UntypedStorage]] = {}
        self._numbered: dict[int, Node] = {}
        self._views: dict[int, list[Node]] = defaultdict(list)
        for node in descendants(roots):
            if "number" in node and node["kind"] != "again":
                self._numbered[node["number"]] = node
            if "view" in node:
                self._views[node["view"]["block"]].append(node)

    def values(self, nodes: Mapping[str, Node]) -> dict[str, Any]:
        """Decode each of some named nodes."""
        return {name: self.value(node) for name, node in nodes.items()}

    def value(self, node: Node) -> Any:
        """Decode one node. A value that was stored once is made once."""
        if not isinstance(node, dict):
            return node
        if "number" not in node:
            return self._make(node)
        number = node["number"]
        if number not in self._made:
            self._made[number] = self._make(self._numbered[number])
        return self._made[number]

    def _make(self, node: Node) -> Any:
        kind = node["kind"]
        if kind in ("tensor", "parameter"):
            return self._tensor(node)
        if kind == "array":
            return self._array(node["array"])
        if kind == "ndarray":
            return np.asarray(self._array(node["array"]), order=node["order"])
        if kind in SEQUENCES:
            return SEQUENCES[kind](map(self.value, node["items"]))
        if kind in MAPPINGS:
            return MAPPINGS[kind]((self.value(key), self.value(item)) for key, item in node["items"])
        if kind == "dtype":
            return _DTYPES[node["name"]]
        if kind in ("object", "record"):
            return self._object(node)
        return self._given(kind)

    def _given(self, kind: str) -> Any:
        """What a file refers to and does not hold."""
        return {"method": None, "settings": None, "device": self._device, "Cache": {}}[kind]

    def _object(self, node: Node) -> Any:
        made: dict[str, Any] = {}
        self._made[node["number"]] = made  # now, since an attribute may refer back to it
        attributes = self.values(node["attributes"])
        if "_modules" not in attributes:
            made.update(attributes)
            return made
        for name, tensor in (attributes["_parameters"] | attributes["_buffers"]).items():
            if tensor is not None and name not in attributes["_non_persistent_buffers_set"]:
                made[name] = tensor
        for name, value in node["attributes"].items():
            if not name.startswith("_") and any("array" in part for part in descendants(value)):
                made[name] = attributes[name]
        for prefix, child in attributes["_modules"].items():
            made.update({f"{prefix}.{name}": tensor for name, tensor in (child or {}).items()})
        return made

    def _tensor(self, node: Node) -> torch.Tensor:
        dtype = _DTYPES[node["dtype"]]
        stays = node.get("on_cpu") or (dtype == torch.float64 and self._device.type == "mps")
        device = torch.device("cpu") if stays else self._device
        values = torch.as_tensor(self._array(node["array"]))
        if "view" not in node:
            values = values.to(device, dtype)
            return values.to_sparse(layout=_LAYOUTS[node["layout"]]) if "layout" in node else values
        view = node["view"]
        start, memory = self._block(view["block"], device)
        tensor = torch.empty(0, dtype=dtype, device=device)
        try:
            tensor.set_(memory, view["offset"] - start // dtype.itemsize, view["shape"], view["stride"])
            unexpanded(tensor).copy_(values.view_as(unexpanded(tensor)))
        except RuntimeError as error:
            raise ValueError("a tensor does not have the shape that is declared for it") from error
        return tensor

    def _block(self, number: int, device: torch.device) -> tuple[int, torch.UntypedStorage]:
        """The part of a block of memory that its tensors span, and the byte at which that part began."""
        if number not in self._blocks:
            starts, stops = zip(*map(_span, self._views[number]), strict=True)
            start = min(starts) // _ALIGNMENT * _ALIGNMENT
            size = max(max(stops) - start, 0)
            check_array("A saved tensor", [size], 1)
            memory = torch.empty(size, dtype=torch.uint8, device=device).untyped_storage()
            self._blocks[number] = start, memory
        return self._blocks[number]


class ObjectDecoder(PlainDecoder):
    """Makes the objects that nodes describe, if their classes are trusted. It calls none of their code."""

    def __init__(self, roots: list[Node], array: Callable[[int], NDArray[Any]], method: Method) -> None:
        """Prepare to decode attributes for `method`. The other arguments are those of PlainDecoder."""
        super().__init__(roots, array, method.device)
        self._method = method

    def _given(self, kind: str) -> Any:
        method = self._method
        return {"method": method, "settings": method.settings, "device": method.device, "Cache": Cache()}[
            kind
        ]

    def _object(self, node: Node) -> Any:
        cls: Any = find_class(node["module"], node["class"], type(self._method))
        if cls is None:
            name = f"{node['module']}.{node['class']}".lstrip(".")
            raise ZslbenchError(f"It holds a {name}, which is not loaded from a file, or no longer exists.")
        if node["kind"] == "record":
            fields = self.values(node["attributes"])
            return tuple.__new__(cls, [fields[name] for name in cls._fields])
        self._made[node["number"]] = instance = object.__new__(cls)
        vars(instance).update(self.values(node["attributes"]))
        if cls is Classes:
            instance.__post_init__()  # those in a model of format 1 have no ids or space
        return instance

    def _tensor(self, node: Node) -> torch.Tensor:
        tensor, is_parameter = super()._tensor(node), node["kind"] == "parameter"
        if is_parameter:
            tensor = torch.nn.Parameter(tensor, requires_grad=False)
        # A model of format 1 does not say which weights train. As in a new network, all do.
        tensor.requires_grad = node.get("trains", is_parameter and tensor.is_floating_point())
        tensor.grad = self.value(node.get("gradient"))
        return tensor


def _span(node: Node) -> tuple[int, int]:
    """The first byte of a tensor in its block, and the one after its last."""
    view, size = node["view"], _DTYPES[node["dtype"]].itemsize
    last = sum((length - 1) * step for length, step in zip(view["shape"], view["stride"], strict=True))
    return view["offset"] * size, (view["offset"] + last + 1) * size
