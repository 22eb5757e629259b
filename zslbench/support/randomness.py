"""The global random streams of Python, numpy and torch."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch


def reseed(*key: int) -> None:
    """Start all streams at a point that depends on `key` alone."""
    seed = int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    if _has_accelerator():
        torch.manual_seed(seed)
    else:  # torch.manual_seed would take a millisecond to note, with a traceback, that it is to seed the cards later
        torch.default_generator.manual_seed(seed)


@cache
def _has_accelerator() -> bool:
    return bool(torch.accelerator.is_available())


@contextmanager
def streams_restored(device: torch.device) -> Iterator[None]:
    """Give the calling program its streams back afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
