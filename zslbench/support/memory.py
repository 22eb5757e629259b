"""Keeps the C allocator from handing each step's gradients back to the system."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_MIB = 1 << 20
_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_inside = ContextVar("recycling", default=False)
_claimed = False


def claim_process() -> None:
    """Declare that this process is zslbench's own, so that `recycled_memory` may tune its allocator.

    glibc cannot be put back once it has been tuned, so a program that only calls the Python API is
    left alone.
    """
    global _claimed
    _claimed = True


@contextmanager
def recycled_memory() -> Iterator[None]:
    """Reuse freed blocks inside this context, if the process has been claimed.

    glibc unmaps a large block when it is freed, so every step would fault its pages in again,
    which takes a quarter of a CADA-VAE step.
    """
    if _inside.get() or not _claimed:
        yield
        return
    _configure({_MMAP_MAX: 0, _TRIM_THRESHOLD: 512 * _MIB})
    token = _inside.set(True)
    try:
        yield
    finally:
        _inside.reset(token)
        # glibc's thresholds no longer adapt once set, so leave them where adapting would stop.
        _configure({_MMAP_MAX: 65536, _MMAP_THRESHOLD: 32 * _MIB, _TRIM_THRESHOLD: 64 * _MIB})


def _configure(options: dict[int, int]) -> None:
    if _libc:
        for option, value in options.items():
            _libc.mallopt(option, value)
