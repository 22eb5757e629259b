"""Runs an image model in the way that the device is fastest at."""

from typing import Any

import torch
from torch import nn

_WORTH_BFLOAT16 = 3_000_000  # weights; a smaller model waits for its images to be decoded anyway


def choose_precision(wanted: str, model: nn.Module, device: torch.device) -> str:
    """Settle "auto": bfloat16 where the device has instructions for it, and float32 elsewhere."""
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    large = sum(weight.numel() for weight in model.parameters()) >= _WORTH_BFLOAT16
    return "bfloat16" if native and large else "float32"


def batch_size(device: torch.device) -> int:
    """How many images to encode at once."""
    return 8 if device.type == "cpu" else 64


def accelerate(model: nn.Module, device: torch.device, precision: str) -> Any:
    """Move a model to the device, in this precision."""
    return model.to(device, getattr(torch, precision))
