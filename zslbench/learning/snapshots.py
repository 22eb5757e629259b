"""What a method holds: its size, and a copy that scoring cannot write through."""

import copy
import gc
import io
import logging
import random
import threading
import time
import zlib
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, GeneratorType, ModuleType

import numpy as np
import torch

from zslbench.method import Cache, Method

_NOT_STATE = (
    *(type, ModuleType, BuiltinFunctionType, GeneratorType, Cache, io.IOBase, logging.Logger),
    *(threading.Thread, type(threading.Lock()), type(threading.RLock())),
)


def state_bytes(method: Method) -> int:
    """Return the memory of every tensor and array that the method can reach, each counted once."""
    blocks: dict[object, int] = {}
    for item in _reachable(method):
        if isinstance(item, torch.Tensor) and item.layout == torch.strided:
            storage = item.untyped_storage()
            blocks[storage.data_ptr()] = storage.nbytes()
        elif isinstance(item, torch.Tensor):
            entries = item.detach().to_sparse_coo().coalesce()
            blocks[id(item)] = entries.values().nbytes + entries.indices().nbytes
        elif isinstance(item, np.ndarray):
            whole = item.base if isinstance(item.base, np.ndarray) else item
            blocks[whole.ctypes.data] = whole.nbytes
    return sum(blocks.values())


def snapshot(method: Method) -> Method:
    """Return a deep copy that shares what cannot be copied, such as open files."""
    memo: dict[int, object] = {}
    for item in _reachable(method):
        if isinstance(item, _NOT_STATE):
            memo[id(item)] = item
        elif isinstance(item, torch.Tensor) and not item.is_leaf:  # deepcopy refuses these
            memo[id(item)] = item.detach().clone()
    return copy.deepcopy(method, memo)


def fingerprint(method: Method) -> int:
    """Return a number that changes if anything that the method holds is changed in place."""
    parts = []
    for item in _reachable(method):
        if isinstance(item, torch.Tensor):
            plain = item.detach().to_dense().cpu().contiguous().reshape(-1)
            parts.append((id(item), zlib.crc32(plain.view(torch.uint8).numpy().data)))
        elif isinstance(item, np.ndarray):
            parts.append((id(item), zlib.crc32(item.tobytes())))
        elif isinstance(item, np.random.Generator | np.random.RandomState | torch.Generator | random.Random):
            parts.append((id(item), time.monotonic_ns()))  # any use changes it, out of sight
        elif not isinstance(item, _NOT_STATE):
            parts.append((id(item), hash(tuple(map(id, gc.get_referents(item))))))
    return hash(tuple(parts))


def _reachable(root: object) -> Iterator[object]:
    visited, stack = set(), [root]
    while stack:
        item = stack.pop()
        if id(item) in visited:
            continue
        visited.add(id(item))
        yield item
        if isinstance(item, FunctionType):  # what it closes over, but not its module's globals
            stack += [item.__closure__, item.__defaults__]
        elif not isinstance(item, (*_NOT_STATE, torch.Tensor)):
            stack += gc.get_referents(item)
