"""The attributes of a subclass that the `state` it inherits knows nothing of."""

import copy
import json
from typing import Any

import numpy as np
import torch

from zslbench.errors import ZslbenchError
from zslbench.method import Method, State
from zslbench.persistence.decoding import descendants
from zslbench.persistence.encoding import Encoder


def divide_subclass(method: Method) -> tuple[State | None, dict[str, Any]]:
    """Find what the inherited `state` and `restore` do not bring back, by trying them on a new instance.

    Args:
        method: A trained instance of a subclass that defines no `state` of its own.

    Returns:
        The declared state; and the attributes that come back different or not at all, with those that share
        a part with them. If the trial fails, as it may when the subclass has replaced a network, there is no
        declared state, and all the attributes.
    """
    cls, attributes = type(method), Method.state(method)
    try:
        state, twin = cls.state(method), cls.create(method.settings, method.device)
        cls.restore(twin, copy.deepcopy(state))
    except Exception:
        return None, attributes
    left = {name for name in attributes if not _comes_back(name, method, twin)}
    parts = {name: _parts(method, name) for name in attributes}
    while tied := {
        name for name in attributes.keys() - left if any(parts[name] & parts[one] for one in left)
    }:
        left |= tied
    return state, {name: value for name, value in attributes.items() if name in left}


def _comes_back(name: str, method: Method, twin: Method) -> bool:
    if name not in vars(twin):
        return False
    try:
        (outline, arrays), (twin_outline, twin_arrays) = _outline(method, name), _outline(twin, name)
    except ZslbenchError:  # it cannot be stored, and __init__ or restore makes it anew
        return True
    return outline == twin_outline and all(
        np.array_equal(one, other, equal_nan=True) for one, other in zip(arrays, twin_arrays, strict=True)
    )


def _outline(method: Method, name: str) -> tuple[str, list[Any]]:
    """An attribute's structure and its arrays, whatever their places in memory."""
    encoder = Encoder(method)
    node = encoder.attributes({name: vars(method)[name]})[name]
    for part in descendants(node):
        part.pop("view", None)
    return json.dumps(node, sort_keys=True), encoder.arrays


def _parts(method: Method, name: str) -> set[int]:
    """The ids of all that can change in an attribute."""
    encoder = Encoder(method)
    try:
        encoder.attributes({name: vars(method)[name]})
    except ZslbenchError:
        return set()
    fixed = (tuple, frozenset, torch.dtype, torch.device)
    return {key for key, (_, value) in encoder.met.items() if not isinstance(value, fixed)}
