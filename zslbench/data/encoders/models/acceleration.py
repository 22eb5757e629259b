"""Chooses the precision and the batch size that a device is fastest at."""

import torch
from torch import nn

from zslbench.data.encoders.models.fusion import can_fuse, fold_normalisations, fuse

_WORTH_BFLOAT16 = 3_000_000  # weights; a smaller model waits for its images to be decoded anyway
_CPU_BATCH = 4  # more are no faster, and their activations leave the cache
_BYTES_PER_PIXEL = 2000  # of activations: an upper bound for the common models


def fastest_precision(model: nn.Module, device: torch.device) -> str:
    """Choose bfloat16 where the device has instructions for it, and float32 elsewhere."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    large = sum(weight.numel() for weight in model.parameters()) >= _WORTH_BFLOAT16
    return "bfloat16" if native and large else "float32"


def batch_size(device: torch.device, side: int) -> int:
    """Choose how many images of this height and width to encode at once."""
    if device.type == "cpu":
        return _CPU_BATCH
    if device.type != "cuda":
        return 32
    free, _ = torch.cuda.mem_get_info(device)
    return max(1, min(128, free // (2 * _BYTES_PER_PIXEL * side**2)))


def accelerate(model: nn.Module, device: torch.device, precision: str) -> None:
    """Convert a float32 model, in place, to its fastest form in this precision."""
    dtype = getattr(torch, precision)
    fold_normalisations(model)  # before the weights are rounded
    model.to(device, dtype)
    if can_fuse(device, dtype):
        fuse(model)
