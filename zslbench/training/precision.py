"""Products in fewer bits, on hardware that is built for them. Weights, sums and optimisers stay in float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch

_mixed = ContextVar("mixed precision", default=False)


@contextmanager
def mixed_precision(wanted: bool) -> Iterator[None]:
    """Inside this context, allow or forbid fewer bits in `product` and in a card's products."""
    token = _mixed.set(wanted)
    try:
        yield
    finally:
        _mixed.reset(token)


def in_bfloat16() -> bool:
    """Whether large products on the CPU should now be made in bfloat16."""
    return _mixed.get() and _has_bfloat16()


@cache
def _has_bfloat16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def tensor_cores() -> Iterator[None]:
    """TF32 products under mixed precision, on the cards that have them."""
    products = torch.backends.cuda.matmul
    before = products.fp32_precision
    products.fp32_precision = "tf32" if _mixed.get() else before
    try:
        yield
    finally:
        products.fp32_precision = before
