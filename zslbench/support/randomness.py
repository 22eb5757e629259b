"""The global random streams of Python, numpy and torch."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def reseed(*key: int) -> None:
    """Start all streams at a point that depends on `key` alone."""
    seed = int(np.random.SeedSequence([len(key), *key]).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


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
