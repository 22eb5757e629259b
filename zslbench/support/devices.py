"""Chooses and checks the torch device."""

import torch

from zslbench.errors import ZslbenchError
from zslbench.support.config import read_config


def find_device(name: str | None) -> torch.device:
    """None means the configured one."""
    name = str(name or read_config().device).strip().lower()
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.ones(1, device=device).cpu()
    except Exception as error:  # each back end fails in its own way
        reason = str(error).strip().splitlines()[0].split(". ")[0][:160].rstrip(".")
        present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
        raise ZslbenchError(
            f"The device '{name}' is not available ({reason}). Use --device auto or {' or '.join(present)}."
        ) from error
    return device
